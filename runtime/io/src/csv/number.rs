//! Numbers with decimal points or commas.

use crate::error::quoted;

const MISSING: [&str; 7] = ["", "-", "na", "n/a", "#n/a", "null", "none"];

/// Which decimal mark a sheet uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decimal {
    Point,
    Comma,
    /// The first rows show none. A comma will decide, unless it may group thousands.
    Unknown,
}

impl Decimal {
    pub fn of<'a>(cells: impl Iterator<Item = &'a String> + Clone, delimiter: u8) -> Self {
        let mut cells = cells.map(String::as_bytes);
        let commas = cells.clone().filter(|cell| parse_with_comma(cell).is_some());
        let mut points =
            cells.by_ref().filter(|cell| cell.contains(&b'.') && parse(cell).is_some());
        let mut commas = commas.peekable();
        if commas.peek().is_some()
            && (delimiter == b';' || commas.any(|cell| !may_be_grouped(cell, b',')))
        {
            Self::Comma
        } else if points.next().is_some() {
            Self::Point
        } else {
            Self::Unknown
        }
    }

    /// The cell's value, or `None` if it has none. True and false are 1 and 0.
    #[inline]
    pub fn number(&mut self, cell: &[u8]) -> Result<Option<f64>, String> {
        match parse(cell) {
            Some(value) if *self != Self::Comma || !cell.contains(&b'.') => Ok(Some(value)),
            Some(_) => {
                Err(format!("{} has a point, but other numbers have decimal commas", quoted(cell)))
            }
            None => self.unusual(cell),
        }
    }

    fn unusual(&mut self, cell: &[u8]) -> Result<Option<f64>, String> {
        if let Some(magnitude) = cell
            .strip_prefix("−".as_bytes())
            .filter(|rest| rest.first().is_some_and(u8::is_ascii_digit))
        {
            return Ok(self.number(magnitude)?.map(|value| -value));
        }
        if let Some(value) = parse_with_comma(cell) {
            if *self == Self::Point || (*self == Self::Unknown && may_be_grouped(cell, b',')) {
                return Err(format!(
                    "the comma in {} is ambiguous; save plain numbers",
                    quoted(cell)
                ));
            }
            *self = Self::Comma;
            return Ok(Some(value));
        }
        let is_any =
            |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()));
        match () {
            () if is_any(&MISSING) => Ok(None),
            () if is_any(&["true", "on", "yes"]) => Ok(Some(1.0)),
            () if is_any(&["false", "off", "no"]) => Ok(Some(0.0)),
            () => Err(format!("{} is not a number", quoted(cell))),
        }
    }
}

#[inline(always)]
pub(super) fn parse(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok()
}

fn parse_with_comma(cell: &[u8]) -> Option<f64> {
    let comma = cell.iter().position(|&byte| byte == b',')?;
    let mut copy = [0; 64];
    let copy = copy.get_mut(..cell.len())?;
    copy.copy_from_slice(cell);
    copy[comma] = b'.';
    parse(copy)
}

/// Whether the cell reads like `12,345`, with this `mark`.
#[inline]
pub(super) fn may_be_grouped(cell: &[u8], mark: u8) -> bool {
    let digits = cell.strip_prefix(b"-").unwrap_or(cell);
    (5..=7).contains(&digits.len()) && digits[digits.len() - 4] == mark && digits[0] != b'0'
}

/// Whether the cell is a number with either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    parse(cell.as_bytes()).or_else(|| parse_with_comma(cell.as_bytes())).is_some()
}
