//! Why an input cannot be read.

use std::fmt::Display;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// One line that names the file, the line in it where there is one, and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    place: String,
    cause: String,
    of_one_row: bool,
}

impl Error {
    /// An error about a file, or about a place in one.
    pub fn new(place: impl Display, cause: impl Display) -> Self {
        Self { place: place.to_string(), cause: cause.to_string(), of_one_row: false }
    }

    /// An error after which the next row can still be read.
    pub(crate) fn of_one_row(place: impl Display, cause: impl Display) -> Self {
        Self { of_one_row: true, ..Self::new(place, cause) }
    }

    /// Whether the next row can still be read.
    pub fn is_of_one_row(&self) -> bool {
        self.of_one_row
    }
}

/// A cell as it appears in a message: quoted, escaped and cut short.
pub(crate) fn quoted(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(&cell[..cell.len().min(60)]);
    format!("{text:?}{}", if cell.len() > 60 { "…" } else { "" })
}
