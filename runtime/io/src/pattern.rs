//! File names with blanks, such as `{terrain}/imu_{run}.csv`.

use std::path::Path;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// A path in which `{name}` and `*` stand for part of a file's or folder's name, and `**/` for any
/// folders. `{a,b}` is either text. Files whose blanks are filled alike belong to one recording. Case is ignored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    whole: Regex,
    end: Regex,
}

impl Pattern {
    /// What fills each blank of `relative`, with the blank's name, if it fits the whole pattern.
    pub fn blanks<'a>(&'a self, relative: &'a str) -> Option<Vec<(Option<&'a str>, &'a str)>> {
        let found = self.whole.captures(relative)?;
        let pairs = self.whole.capture_names().zip(found.iter()).skip(1);
        Some(pairs.filter_map(|(name, text)| Some((name, text?.as_str()))).collect())
    }

    /// Whether `path` ends in something that fits, leaving out the pattern's folders if need be.
    pub fn fits_end_of(&self, path: &Path) -> bool {
        self.end.is_match(&path.to_string_lossy())
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

fn expression(mut pattern: &str) -> String {
    let mut expression = String::new();
    while let Some(first) = pattern.chars().next() {
        let named = pattern.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (part, rest) = match (named, pattern.strip_prefix("**/")) {
            (Some((choices, rest)), _) if choices.contains(',') => {
                let choices: Vec<_> = choices.split(',').map(regex_lite::escape).collect();
                (format!("(?:{})", choices.join("|")), rest)
            }
            (Some((name, rest)), _) => (format!("(?<{name}>[^/]+?)"), rest),
            (_, Some(rest)) => ("(?:(.+)/)?".into(), rest),
            _ if first == '*' => ("([^/]*?)".into(), &pattern[1..]),
            _ => (regex_lite::escape(&first.to_string()), &pattern[first.len_utf8()..]),
        };
        expression += &part;
        pattern = rest;
    }
    expression
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let compile = |expression: String| {
            Regex::new(&expression)
                .map_err(|_| format!("each {{blank}} of {text:?} needs its own plain name"))
        };
        let whole = compile(format!("(?i)^{}$", expression(&text)))?;
        let file = text.rsplit('/').next().unwrap_or_default();
        let end = compile(format!("(?i)(?:^|/){}$", expression(file)))?;
        Ok(Self { text, whole, end })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
}

impl Default for Pattern {
    fn default() -> Self {
        Self::try_from("**/*.csv".to_owned()).expect("a valid pattern")
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_are_filled_from_the_path() {
        let pattern = Pattern::try_from("{terrain}/imu (raw)_*.csv".to_owned()).unwrap();
        let blanks = pattern.blanks("ICE/imu (raw)_03.CSV").unwrap();
        assert_eq!(blanks, [(Some("terrain"), "ICE"), (None, "03")]);
        assert_eq!(pattern.blanks("a/ICE/imu (raw)_03.csv"), None);
        assert!(pattern.fits_end_of(Path::new("imu (raw)_03.csv")));
        assert_eq!(Pattern::default().blanks("a/b/c.csv").unwrap(), [(None, "a/b"), (None, "c")]);
        assert!(Pattern::try_from("{a}{a}".to_owned()).is_err());
    }
}
