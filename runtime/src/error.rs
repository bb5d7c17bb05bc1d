//! Why a bundle cannot be used.

use std::path::PathBuf;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a bundle cannot be used. Each prints as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another error, with the file it is about.
    #[error("{}: {cause}", path.display())]
    File {
        /// The bundle's path.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The bytes are not the ones that the trainer wrote.
    #[error("damaged or not a bundle: {0}")]
    Damaged(String),
    /// A later release wrote the bundle.
    #[error("the bundle has format {0}, which is newer than this program; upgrade Onset")]
    NewerFormat(u64),
    /// The parts are intact but do not describe a model that can run.
    #[error("invalid model: {0}")]
    Invalid(String),
    /// The model gives other results here than it did in training.
    #[error("the golden vectors fail on the {kernel} kernel, from frame {frame}")]
    Golden {
        /// The kernel's name.
        kernel: &'static str,
        /// The first frame that differs.
        frame: usize,
    },
}

impl Error {
    /// Names the file that this error is about.
    pub fn in_file(self, path: impl Into<PathBuf>) -> Self {
        Self::File { path: path.into(), cause: Box::new(self) }
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
