//! Why an input cannot be read.

use std::fmt::Display;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// How much of the input an error costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All that follows.
    Rest,
    /// All of it, since it lacks a model's channels or has them in a form that does not fit.
    Channels,
    /// One row, which only a live source may lose.
    Row,
    /// What was being written when the logger stopped.
    Cut,
}

/// One line that names the file, the line in it where there is one, and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {}", self.0.place, self.0.cause)]
pub struct Error(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    place: String,
    cause: String,
    reach: Reach,
}

impl Error {
    /// An error about a file, or about a place in one.
    #[cold]
    pub fn new(place: impl Display, cause: impl Display) -> Self {
        let (place, cause) = (place.to_string(), cause.to_string());
        Self(Box::new(Facts { place, cause, reach: Reach::Rest }))
    }

    /// An error after which the next row can still be read.
    pub(crate) fn of_one_row(place: impl Display, cause: impl Display) -> Self {
        Self::new(place, cause).reaching(Reach::Row)
    }

    /// The end of a file that stops within a block.
    pub(crate) fn cut_off(place: impl Display) -> Self {
        Self::new(place, "the file ends within a block").reaching(Reach::Cut)
    }

    pub(crate) fn reaching(mut self, reach: Reach) -> Self {
        self.0.reach = reach;
        self
    }

    pub(crate) fn reach(&self) -> Reach {
        self.0.reach
    }

    /// Whether the next row can still be read.
    pub fn is_of_one_row(&self) -> bool {
        matches!(self.reach(), Reach::Row | Reach::Cut)
    }

    /// Whether the input can be read, but not as the channels that were asked for.
    pub fn is_of_channels(&self) -> bool {
        self.reach() == Reach::Channels
    }
}

/// A cell as it appears in a message: quoted, escaped and cut short.
pub(crate) fn quoted(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(&cell[..cell.len().min(60)]);
    format!("{text:?}{}", if cell.len() > 60 { "…" } else { "" })
}
