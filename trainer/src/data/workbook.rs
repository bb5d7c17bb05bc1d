//! A spreadsheet's first sheet as CSV, so that labels need not be exported first.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use calamine::{Data, Reader};
use onset_io::Stream;

pub const EXTENSIONS: [&str; 2] = ["xlsx", "ods"];

pub fn is_one(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// The rows of a workbook, or of a CSV file.
pub fn open(path: &Path) -> Result<Stream> {
    if !is_one(path) {
        return Ok(Stream::open(path)?);
    }
    let name = || path.display().to_string();
    let sheet = calamine::open_workbook_auto(path).with_context(name)?.worksheet_range_at(0);
    let sheet =
        sheet.with_context(|| format!("{}: it has no sheet", name()))?.with_context(name)?;
    // Blank lines for the rows above, so that a message's line is the row.
    let mut text = "\n".repeat(sheet.start().map_or(0, |start| start.0 as usize));
    for row in sheet.rows() {
        let cells: Vec<_> = row
            .iter()
            .map(|cell| format!("\"{}\"", shown(cell).replace('"', "\"\"").replace('\n', " ")))
            .collect();
        text += &(cells.join(",") + "\n");
    }
    Ok(Stream::of_reader(name(), Cursor::new(text)))
}

fn shown(cell: &Data) -> String {
    let Data::DateTime(moment) = cell else { return cell.to_string() };
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let time = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
    // A time of day, or a duration, is kept as a fraction of day zero.
    if moment.as_f64() < 1.0 { time } else { format!("{year:04}-{month:02}-{day:02} {time}") }
}
