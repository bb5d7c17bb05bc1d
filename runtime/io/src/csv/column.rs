//! A column's name and unit.

use unicode_normalization::UnicodeNormalization;

/// A column, as its header describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// The name, without the unit.
    pub name: String,
    /// The unit, from `speed (km/h)`, `speed [km/h]` or a row of units.
    pub unit: Option<String>,
}

impl Column {
    /// The column with this header.
    pub fn parse(cell: &str) -> Self {
        // NumPy writes its header as a comment.
        let cell = cell.trim_start_matches('#').split_whitespace().collect::<Vec<_>>().join(" ");
        let bracketed = |(open, close): (char, char)| {
            let (name, unit) = cell.strip_suffix(close)?.rsplit_once(open)?;
            // `accel[0]` is an index.
            let is_unit =
                !name.trim().is_empty() && !unit.bytes().all(|byte| byte.is_ascii_digit());
            is_unit.then(|| Self { name: name.trim().into(), unit: Some(unit.trim().into()) })
        };
        let with_unit = [('(', ')'), ('[', ']')].into_iter().find_map(bracketed);
        with_unit.unwrap_or(Self { name: cell, unit: None })
    }

    /// Whether this is the column that someone would call `name`.
    pub fn is(&self, name: &str) -> bool {
        key(&self.name) == key(name)
    }
}

/// The form in which names are compared: `Yaw Rate`, `yaw-rate` and `yaw_rate` are one name.
pub fn key(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '_' || c == '-');
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if joined.is_ascii() { joined } else { joined.nfc().collect() }.to_lowercase()
}
