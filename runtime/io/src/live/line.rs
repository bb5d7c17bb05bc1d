//! Cuts a sensor's line into cells, or into names and values.

pub(super) fn is_delimited(line: &[u8]) -> bool {
    memchr::memchr3(b',', b';', b'\t', line).is_some()
}

pub(super) fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let is_delimited = is_delimited(line);
    let delimiters: &[u8] = if is_delimited { b",;\t" } else { b" " };
    let line = line.strip_suffix(b",").unwrap_or(line);
    line.split(move |byte| delimiters.contains(byte))
        .map(<[u8]>::trim_ascii)
        .filter(move |cell| is_delimited || !cell.is_empty())
}

/// What `text` starts with, within its quotes or up to any of `ends`, and what follows that.
fn token<'a>(text: &'a [u8], ends: &[u8]) -> (&'a [u8], &'a [u8]) {
    if let [quote @ (b'"' | b'\''), inner @ ..] = text {
        let mut is_escaped = false;
        let is_end = |byte: &u8| {
            let was_escaped = is_escaped;
            is_escaped = *byte == b'\\' && !was_escaped;
            byte == quote && !was_escaped
        };
        return inner
            .iter()
            .position(is_end)
            .map_or((&[], &[]), |end| (&inner[..end], &inner[end + 1..]));
    }
    let (word, rest) =
        text.split_at(text.iter().position(|byte| ends.contains(byte)).unwrap_or(text.len()));
    (word.trim_ascii(), rest)
}

/// What follows the list or the object that `text` starts with.
fn after_nested(mut text: &[u8]) -> &[u8] {
    let mut depth = 0;
    while let [first, rest @ ..] = text {
        depth += i32::from(b"[{".contains(first)) - i32::from(b"]}".contains(first));
        text = if b"\"'".contains(first) { token(text, b"").1 } else { rest };
        if depth == 0 {
            break;
        }
    }
    text
}

/// The names and values of `a:1,b:2`, `a = 1 b = 2` or a JSON object, but for nested ones. A value
/// that may have a decimal comma is `None`.
pub(super) fn pairs(mut line: &[u8]) -> impl Iterator<Item = Option<(&[u8], &[u8])>> + Clone {
    std::iter::from_fn(move || {
        loop {
            let start = line.iter().position(|byte| !b",;\t {}".contains(byte))?;
            let (name, rest) = token(&line[start..], b":=,;\t}");
            line = rest.trim_ascii_start();
            let [b':' | b'=', rest @ ..] = line else { continue };
            line = rest.trim_ascii_start();
            let is_spaced = line.len() < rest.len();
            match token(line, b",;\t }") {
                _ if matches!(line, [b'{' | b'[', ..]) => line = after_nested(line),
                // The name was a heading, as in `IMU: x=1`.
                (value, _) if is_spaced && value.contains(&b'=') && line.starts_with(value) => {}
                (value, rest) => {
                    line = rest;
                    let is_whole = number(value).is_some() && !value.contains(&b'.');
                    let is_cut = is_whole && matches!(rest, [b',', b'0'..=b'9', ..]);
                    return Some((!is_cut).then_some((name, value)));
                }
            }
        }
    })
}

pub(super) fn number(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok()
}

/// A named value, which may also be true or false.
pub(super) fn value(cell: &[u8]) -> Option<f64> {
    let truth = || [&b"false"[..], b"true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    number(cell).or_else(|| Some(truth()? as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<Vec<(&str, f64)>> {
        let pairs = pairs(line.as_bytes()).collect::<Option<Vec<_>>>()?.into_iter();
        Some(
            pairs
                .filter_map(|(name, cell)| Some((str::from_utf8(name).ok()?, value(cell)?)))
                .collect(),
        )
    }

    #[test]
    fn words_among_the_values_move_no_name() {
        for line in [
            "a:1.5,b:1",
            "a = 1.5 b = 1",
            "a: 1.5 m/s, at=10:00:00, c:, b:true",
            r#"{"a":1.5,"error":"","id":"imu \"1\", 2","at":"2026-03-01 10:00:00","b":true}"#,
            "{'a': 1.5, 'b': True}",
            "IMU data: a=1.5 b=1.0,173",
            r#"{"a":1.5,"q":[1,0],"in":{"a":7,"text":"]}"},"b":1}"#,
        ] {
            assert_eq!(read(line), Some(vec![("a", 1.5), ("b", 1.0)]), "{line}");
        }
        assert_eq!(read(r#"{"speed (km/h)": 36}"#), Some(vec![("speed (km/h)", 36.0)]));
    }

    #[test]
    fn a_decimal_comma_garbles_the_line() {
        for line in ["a=0,15;b=0,25", "a=0,15 b=1"] {
            assert_eq!(read(line), None, "{line}");
        }
    }
}
