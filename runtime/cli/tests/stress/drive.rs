//! The shipped drive, lap after lap.

use std::io::{self, Write};
use std::sync::LazyLock;

/// Whole histories, so that each lap's frames have the same places in them, and the same rounding.
pub const LAP_FRAMES: u64 = 17 * onset::HISTORY as u64;
const LAP_ROWS: u64 = 4 * LAP_FRAMES;
/// Three hours before seconds since 1970 need a 32nd bit.
pub const START_S: u64 = (1 << 31) - 3 * 3600;

pub const MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../models");

/// The header and then the rows, without their times.
pub static LINES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let text = std::fs::read_to_string(format!("{MODELS}/simulated-drive.csv")).unwrap();
    text.lines().map(|line| line.split_once(',').unwrap().1.into()).collect()
});

/// Writes these laps as CSV, as fast as they are taken. The first has the header.
pub fn write(out: &mut impl Write, laps: std::ops::Range<u64>) -> io::Result<()> {
    let mut text = Vec::new();
    for lap in laps {
        if lap == 0 {
            writeln!(text, "time (s),{}", LINES[0])?;
        }
        for (row, cells) in (lap * LAP_ROWS..(lap + 1) * LAP_ROWS).zip(&LINES[1..]) {
            writeln!(text, "{}.{:02},{cells}", START_S + row / 20, row % 20 * 5)?;
        }
        out.write_all(&text)?;
        text.clear();
    }
    Ok(())
}
