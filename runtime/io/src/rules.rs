//! What a recipe says about reading files. The bundle keeps it, so `run` takes the same files.

use std::path::Path;

use onset::{Manifest, Time};
use serde::{Deserialize, Serialize};

use crate::Pattern;

/// The unit of a numeric time column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    /// Seconds.
    S,
    /// Milliseconds.
    Ms,
    /// Microseconds.
    Us,
    /// Nanoseconds.
    Ns,
}

impl TimeUnit {
    /// The unit that a header calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "s" | "sec" | "secs" | "second" | "seconds" => Some(Self::S),
            "ms" | "msec" | "millis" | "milliseconds" => Some(Self::Ms),
            "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => Some(Self::Us),
            "ns" | "nsec" | "nanos" | "nanoseconds" => Some(Self::Ns),
            _ => None,
        }
    }

    /// The unit's length.
    pub fn length(self) -> Time {
        Time::pow(10, self.decimals() as u32)
    }

    /// The decimal places of the unit that a nanosecond takes.
    #[inline]
    pub(crate) fn decimals(self) -> usize {
        match self {
            Self::S => 9,
            Self::Ms => 6,
            Self::Us => 3,
            Self::Ns => 0,
        }
    }
}

/// How to read one of a recording's files. The default reads a CSV with a header and a time column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileRule {
    /// The files that the rule is for.
    #[serde(default)]
    pub pattern: Pattern,
    /// Put before each column's name to make the channel's.
    #[serde(default)]
    pub prefix: String,
    /// The columns' names, for a file with no header.
    pub columns: Option<Vec<String>>,
    /// The time column's name, if it is not a usual one.
    pub time: Option<String>,
    /// The time column's unit, if the header states none.
    pub time_unit: Option<TimeUnit>,
    /// A `strftime` format, for dates that are not ISO 8601.
    pub time_format: Option<String>,
    /// Rows a second, for a file with no time column. The first row is at time zero.
    pub rate: Option<f64>,
}

/// The rules for all of a recording's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    /// One rule for each file.
    pub files: Vec<FileRule>,
}

impl Reading {
    /// The rules that a bundle was trained with.
    pub fn of(manifest: &Manifest) -> serde_json::Result<Self> {
        Option::deserialize(&manifest.reading).map(Option::unwrap_or_default)
    }

    /// The rule for the `position`th of `count` inputs: the one whose pattern fits its name, or else
    /// the one at its position if there are as many inputs as rules.
    pub fn rule_for(&self, path: &Path, position: usize, count: usize) -> FileRule {
        let mut fitting = self.files.iter().filter(|rule| rule.pattern.fits_end_of(path));
        let by_name = fitting.next().filter(|_| fitting.next().is_none());
        let by_position = self.files.get(position).filter(|_| count == self.files.len());
        by_name.or(by_position).cloned().unwrap_or_default()
    }
}
