//! The lines of ffmpeg's log that tell of its pictures.

use onset::{MAX_TIME, Time};

/// What a line of the `showinfo` filter says.
#[derive(Debug, PartialEq)]
pub(crate) enum Report {
    Rate(f64),
    Picture { time: Option<Time>, size: [usize; 2] },
}

impl Report {
    pub fn parse(line: &str) -> Option<Self> {
        let (_, text) = line.strip_prefix("[Parsed_showinfo")?.split_once("[info] ")?;
        let field = |name: &str| text.split_once(name)?.1.split_whitespace().next();
        if text.starts_with("config in") {
            let (count, seconds) = field("frame_rate:")?.split_once('/')?;
            return Some(Self::Rate(count.parse::<f64>().ok()? / seconds.parse::<f64>().ok()?));
        }
        let (width, height) = field(" s:").filter(|_| text.starts_with("n:"))?.split_once('x')?;
        let time = field(" pts:")?.parse().ok().and_then(|micros: Time| micros.checked_mul(1000));
        let time = time.filter(|time| time.unsigned_abs() < MAX_TIME as u64 / 4);
        Some(Self::Picture { time, size: [width.parse().ok()?, height.parse().ok()?] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_filters_own_lines_are_reports() {
        let text = "n:1234 pts:41133333 pts_time:41.1 pos: 48 fmt:yuv420p sar:1/1 s:342x256 i:P";
        let expected = Report::Picture { time: Some(41_133_333_000), size: [342, 256] };
        assert_eq!(
            Report::parse(&format!("[Parsed_showinfo_1 @ 0x5] [info] {text}")),
            Some(expected)
        );
        assert_eq!(
            Report::parse(&format!("[info] title: [Parsed_showinfo_1] [info] {text}")),
            None
        );
    }
}
