//! Finds the time column and its unit, and reads its cells.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::{Timestamp, civil, tz::Offset};
use onset::{MAX_TIME, SECOND, Time};

use super::feed::{NAME, VALUE};
use super::number::is_number;
use super::{Column, Sheet, key};
use crate::error::quoted;
use crate::{Error, FileRule, Result, TimeUnit};

/// Usual names of a time column, the likeliest first. Each may end in a unit, as in `time_ms`.
const NAMES: [&str; 7] =
    ["timestamp", "time_stamp", "time", "stamp", "datetime", "date_time", "elapsed"];
/// Names that are as often something else, such as a temperature.
const LAST_RESORTS: [&str; 2] = ["t", "date"];

/// The fastest rows that are believed: 100 kHz.
const SHORTEST_STEP: Time = 10_000;

/// The time column's position, and the unit that its name ends in.
pub(crate) fn find_column(
    columns: &[Column],
    rule: &FileRule,
) -> Option<(usize, Option<TimeUnit>)> {
    let keys: Vec<String> = columns.iter().map(|column| key(&column.name)).collect();
    let suffix = |key: &str| TimeUnit::named(key.rsplit('_').next()?);
    let stem_is = |key: &str, name: &str| {
        key == name
            || (suffix(key).is_some() && key.rsplit_once('_').is_some_and(|(stem, _)| stem == name))
    };
    let stated =
        rule.time.as_ref().and_then(|name| columns.iter().position(|column| column.is(name)));
    let among = |names: &[&str]| {
        names.iter().find_map(|name| keys.iter().position(|key| stem_is(key, name)))
    };
    let unit_alone = || keys.iter().position(|key| key.len() > 2 && TimeUnit::named(key).is_some());
    let column =
        stated.or_else(|| among(&NAMES)).or_else(unit_alone).or_else(|| among(&LAST_RESORTS))?;
    Some((column, suffix(&keys[column])))
}

/// Where a table's times come from.
#[derive(Clone, Debug)]
pub(super) enum Clock {
    Rate(f64),
    Column { column: usize, unit: TimeUnit, format: Option<String> },
}

impl Clock {
    pub fn of(sheet: &Sheet, rule: &FileRule) -> Result<Self> {
        let fail = |cause: String| Error::new(sheet.name(), cause);
        let found = find_column(sheet.columns(), rule);
        let timed = found.map(|(column, suffix)| Self::of_column(sheet, rule, column, suffix));
        let Some(rate) = rule.rate else {
            return timed.ok_or_else(|| {
                fail("the recipe must name a time column or state a rate".into())
            })?;
        };
        match timed.filter(|_| sheet.has_header()) {
            Some(timed) if rule.columns.is_some() => timed,
            Some(Ok(timed)) if timed.is_sound(sheet, rule) => Ok(timed),
            _ if rate > 1e-3 && rate <= 1e5 => Ok(Self::Rate(rate)),
            _ => Err(fail(format!("a rate of {rate} is outside 0.001 to 100000"))),
        }
    }

    /// Whether the column is surely a time, and rises in most of the first rows and falls in none.
    fn is_sound(&self, sheet: &Sheet, rule: &FileRule) -> bool {
        let Self::Column { column, unit, format } = self else { return false };
        let time = |cell: &str| parse_time(cell.as_bytes(), *unit, format.as_deref()).ok();
        let times: Vec<Time> =
            sheet.sample(*column).map(time).collect::<Option<_>>().unwrap_or_default();
        let rises = times.windows(2).filter(|pair| pair[0] < pair[1]).count();
        let named = &sheet.columns()[*column];
        let is_doubtful = LAST_RESORTS.iter().any(|name| named.is(name))
            && named.unit.is_none()
            && rule.time.is_none();
        !is_doubtful && times.is_sorted() && 2 * rises >= times.len().max(1)
    }

    fn of_column(
        sheet: &Sheet,
        rule: &FileRule,
        column: usize,
        suffix: Option<TimeUnit>,
    ) -> Result<Self> {
        let fail = |cause: String| Error::new(sheet.name(), cause);
        let Column { name, unit } = &sheet.columns()[column];
        let cells: Vec<&str> = sheet.sample(column).filter(|cell| is_number(cell)).collect();
        let values: Vec<f64> =
            cells.iter().filter_map(|cell| cell.replace(',', ".").parse().ok()).collect();
        let stated = match unit.as_deref().map(|unit| (unit, TimeUnit::named(unit))) {
            Some((unit, None)) if !cells.is_empty() => {
                return Err(fail(format!("the time unit {unit:?} is not one of s, ms, us and ns")));
            }
            stated => stated.and_then(|stated| stated.1),
        };
        let unit = stated.or(suffix).or(rule.time_unit).or_else(|| evident_unit(&values)).ok_or_else(|| {
            let start = cells[..cells.len().min(3)].join(", ");
            fail(format!(
                "the unit of {name:?} ({start}, …) is unclear; put it in the header, as in \"{name} (ms)\", \
                 or set time_unit in the recipe"
            ))
        })?;
        let format = rule.time_format.clone();
        let times: Vec<Time> = sheet
            .sample(column)
            .filter_map(|cell| parse_time(cell.as_bytes(), unit, format.as_deref()).ok())
            .collect();
        let repeats = times.windows(2).filter(|pair| pair[0] == pair[1]).count();
        let is_long = sheet.find(&NAME).and(sheet.find(&VALUE)).is_some();
        if !is_long
            && times.len() >= 20
            && 2 * repeats > times.len()
            && times.iter().all(|time| time % SECOND == 0)
        {
            return Err(fail(format!(
                "{name:?} has only whole seconds, which many rows share; add their fractions, or state a rate in the recipe"
            )));
        }
        Ok(Self::Column { column, unit, format })
    }
}

/// The unit of unlabelled times, where only one is believable: seconds with fractions, or a count
/// since 1970 that falls in this century.
pub(crate) fn evident_unit(values: &[f64]) -> Option<TimeUnit> {
    let mut steps: Vec<f64> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    steps.retain(|&step| step > 0.0);
    steps.sort_by(f64::total_cmp);
    let step = steps.get(steps.len() / 2);
    let believable = |unit: TimeUnit, longest: Time| {
        let step = step.map(|step| (step * unit.length() as f64) as Time);
        step.is_none_or(|step| (SHORTEST_STEP..longest).contains(&step))
    };
    let is_date = |unit: TimeUnit| {
        let first =
            values.first().map_or(0.0, |first| first * unit.length() as f64 / SECOND as f64);
        // Weeks since a boot, in a thousandth of the unit, look like a date with slow rows.
        let longest = if matches!(unit, TimeUnit::Ms | TimeUnit::Us) { 2 } else { 10 };
        (9.5e8..4.1e9).contains(&first) && believable(unit, longest * SECOND)
    };
    let date = [TimeUnit::S, TimeUnit::Ms, TimeUnit::Us, TimeUnit::Ns]
        .into_iter()
        .find(|&unit| is_date(unit));
    // Rows that all share a whole number tell nothing.
    let is_telling = step.is_some() || values.len() < 2 || values[0].fract() != 0.0;
    date.or_else(|| (is_telling && believable(TimeUnit::S, SECOND)).then_some(TimeUnit::S))
}

/// Reads a number in `unit`, an ISO 8601 date, a time of day, or a date in `format`. A date with no
/// offset is taken as UTC.
#[inline(always)]
pub fn parse_time(
    cell: &[u8],
    unit: TimeUnit,
    format: Option<&str>,
) -> std::result::Result<Time, String> {
    match format.is_none().then(|| decimal(cell, unit)) {
        Some(Some(time)) if time.abs() <= i128::from(MAX_TIME) => Ok(time as Time),
        _ => any_time(cell, unit, format),
    }
}

fn any_time(
    cell: &[u8],
    unit: TimeUnit,
    format: Option<&str>,
) -> std::result::Result<Time, String> {
    let time = format.and_then(|format| formatted(cell, format)).or_else(|| decimal(cell, unit));
    match time.or_else(|| unusual(str::from_utf8(cell).ok()?, unit)) {
        Some(time) if time.abs() <= i128::from(MAX_TIME) => Ok(time as Time),
        Some(_) => {
            Err(format!("{} is more than 285 years from zero; check its unit", quoted(cell)))
        }
        None => Err(format!(
            "{} is not a number or an ISO 8601 date; set time_format for others",
            quoted(cell)
        )),
    }
}

/// Exact, where a float would blur a date's microseconds across a frame's edge.
#[inline(always)]
pub(crate) fn decimal(cell: &[u8], unit: TimeUnit) -> Option<i128> {
    const POWERS: [u32; 10] =
        [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
    let digits = cell.strip_prefix(b"-").unwrap_or(cell);
    let (whole, rest) = leading_digits(digits);
    let fraction = match rest {
        _ if !(1..=19).contains(&(digits.len() - rest.len())) => return None,
        [b'.' | b',', fraction @ ..] | fraction @ [] => fraction,
        _ => return None,
    };
    let (kept, finer) = fraction.split_at(fraction.len().min(unit.decimals()));
    let (part, rest) = leading_digits(kept);
    let rounding = u64::from(finer.first().is_some_and(|&digit| digit >= b'5'));
    let part = part * u64::from(POWERS[unit.decimals() - kept.len()]) + rounding;
    let time = i128::from(whole) * i128::from(POWERS[unit.decimals()]) + i128::from(part);
    let is_number = rest.is_empty() && finer.iter().all(u8::is_ascii_digit);
    is_number.then_some(if digits.len() < cell.len() { -time } else { time })
}

/// The number that `text` starts with, unless that has over 19 digits, and what follows it.
#[inline(always)]
fn leading_digits(mut text: &[u8]) -> (u64, &[u8]) {
    let mut number = 0u64;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        (number, text) = (number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')), rest);
    }
    (number, text)
}

fn formatted(cell: &[u8], format: &str) -> Option<i128> {
    let parts = BrokenDownTime::parse(format, cell).ok()?;
    let dated = parts.to_timestamp().or_else(|_| Offset::UTC.to_timestamp(parts.to_datetime()?));
    dated.map(Timestamp::as_nanosecond).ok().or_else(|| Some(since_midnight(parts.to_time().ok()?)))
}

fn unusual(cell: &str, unit: TimeUnit) -> Option<i128> {
    if let Ok(value) = cell.parse::<f64>() {
        return value
            .is_finite()
            .then(|| (value * unit.length() as f64).round().clamp(-1e30, 1e30) as i128);
    }
    // Asking first spares the error that a failed parse allocates.
    if cell.as_bytes().get(2) == Some(&b':') {
        return cell.parse().ok().filter(|_| cell.len() >= 8).map(since_midnight);
    }
    let has_offset = cell.get(10..)?.contains(['Z', 'z', '+', '-']);
    let dated =
        if has_offset { cell.parse() } else { Offset::UTC.to_timestamp(cell.parse().ok()?) };
    dated.ok().map(Timestamp::as_nanosecond)
}

fn since_midnight(time: civil::Time) -> i128 {
    time.duration_since(civil::Time::midnight()).as_nanos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact_to_the_nearest_nanosecond() {
        let cases = [
            ("1700000000.123456", TimeUnit::S, Some(1_700_000_000_123_456_000)),
            ("1700000000123456789", TimeUnit::Ns, Some(1_700_000_000_123_456_789)),
            ("-0,0000000015", TimeUnit::S, Some(-2)),
            ("0.99999999949", TimeUnit::S, Some(999_999_999)),
            ("12.", TimeUnit::Ms, Some(12_000_000)),
            ("1.2345", TimeUnit::Us, Some(1235)),
            ("7.5", TimeUnit::Ns, Some(8)),
        ];
        for (cell, unit, time) in cases {
            assert_eq!(decimal(cell.as_bytes(), unit), time, "{cell}");
        }
        for cell in
            ["", "-", ".5", "1.2.3", "1e3", "1.5e3", "1.0000000001e3", "18446744073709551617"]
        {
            assert_eq!(decimal(cell.as_bytes(), TimeUnit::S), None, "{cell}");
        }
    }
}
