//! What a bundle is stamped with when it is signed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;

/// A bundle's name and place among its releases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// What the model is called.
    pub name: String,
    /// Rises with each release. It stands in for a date, since a board's clock may be wrong.
    pub number: u64,
    /// The boards that it is for. With none, it is for any.
    pub boards: Vec<String>,
}

impl Release {
    pub(super) fn validate(&self) -> Result<()> {
        for name in self.boards.iter().chain([&self.name]) {
            require!(
                is_plain(name),
                "the name {name:?} may have only letters, digits, '.', '-' and '_', and 80 of them"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.number)
    }
}

/// Whether `name` is safe as a file's name and in a message.
pub(super) fn is_plain(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    (1..=80).contains(&name.len()) && name.bytes().all(is_allowed) && !name.starts_with(['.', '-'])
}
