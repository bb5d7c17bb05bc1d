//! Why a bundle is refused, or a store cannot be changed.

use std::io;
use std::path::PathBuf;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Each prints as one line that says what to do, and has an [exit code](Error::kind) of its own.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each is described by its message")]
pub enum Error {
    #[error(
        "the bundle is not signed; sign it with `onset-train sign`, or for a test add --allow-unsigned"
    )]
    Unsigned,
    #[error(
        "the bundle is signed by the key {0}, which this board does not trust; if that key is yours, add it with `onset trust`"
    )]
    Untrusted(String),
    #[error("the bundle is altered or damaged ({0}); copy it again from where it was made")]
    Altered(String),
    #[error(
        "the bundle, {new}, is not newer than the active {active}; use `onset rollback`, or add --allow-older"
    )]
    Older { new: String, active: String },
    #[error("{0} has format {1}, which is newer than this program; upgrade Onset first")]
    NewerFormat(&'static str, u64),
    #[error(
        "the bundle is for {boards}, and this board is {board}; get the one that was signed for it"
    )]
    OtherHardware { boards: String, board: String },
    #[error(
        "the bundle needs what this vehicle lacks ({0}); map it in the vehicle's profile, or get this vehicle's bundle"
    )]
    Channels(String),
    #[error(
        "the bundle does not run here as it did in training ({0}); keep the active one, and report this"
    )]
    Golden(String),
    #[error(
        "a step takes {took_ms:.3} ms on this board, and {budget_ms:.3} are allowed; raise the power mode, or get a smaller model"
    )]
    TooSlow { took_ms: f64, budget_ms: f64 },
    #[error("there is no earlier bundle to go back to; install one")]
    NothingEarlier,
    #[error("{}: {cause}; {}", path.display(), remedy(cause))]
    Disk { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Other(String),
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space, and try again"
        }
        io::ErrorKind::ReadOnlyFilesystem => "mount it for writing, and try again",
        io::ErrorKind::PermissionDenied => "run this with sudo",
        _ => "`onset doctor` checks the store",
    }
}

impl Error {
    /// The exit code, and the word that JSON output has for it.
    pub fn kind(&self) -> (u8, &'static str) {
        match self {
            Self::Other(_) => (1, "other"),
            Self::Unsigned => (10, "unsigned"),
            Self::Untrusted(_) => (11, "untrusted"),
            Self::Altered(_) => (12, "altered"),
            Self::Older { .. } => (13, "older"),
            Self::NewerFormat(..) => (14, "newer_format"),
            Self::OtherHardware { .. } => (15, "other_hardware"),
            Self::Channels(_) => (16, "channels"),
            Self::Golden(_) => (17, "golden"),
            Self::TooSlow { .. } => (18, "too_slow"),
            Self::NothingEarlier => (19, "nothing_earlier"),
            Self::Disk { .. } => (20, "disk"),
        }
    }
}

impl From<onset::Error> for Error {
    fn from(error: onset::Error) -> Self {
        match error {
            onset::Error::File { cause, .. } if !matches!(*cause, onset::Error::Io(_)) => {
                (*cause).into()
            }
            onset::Error::Damaged(cause) | onset::Error::Invalid(cause) => Self::Altered(cause),
            onset::Error::NewerFormat(format) => Self::NewerFormat("the bundle", format),
            onset::Error::Golden { .. } => Self::Golden(error.to_string()),
            error => Self::Other(error.to_string()),
        }
    }
}
