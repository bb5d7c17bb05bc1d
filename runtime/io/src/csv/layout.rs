//! Finds a sheet's delimiter and header from its first rows.

use super::Column;
use super::feed::{LABEL, VALUE};
use super::number::is_number;
use super::rows::{Next, Rows};
use crate::TimeUnit;

/// A space is tried last, and only if no other fits, since names may contain spaces.
const DELIMITERS: [&[u8]; 2] = [b"\t;,|", b" "];

/// What columns of words are called, besides that of labels.
const REMARKS: [&str; 8] =
    ["activity", "action", "class", "event", "note", "notes", "comment", "comments"];

/// How to know a sheet's header.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    /// Whether a row could be the header. The widest such row is.
    pub fits: &'a dyn Fn(&[Column]) -> bool,
    /// The columns of a sheet that has no header.
    pub otherwise: Option<&'a [String]>,
    /// What to say if there is neither.
    pub expected: &'a str,
}

pub(super) struct Layout {
    pub delimiter: u8,
    pub columns: Vec<Column>,
    /// The header's cells as they were written, to know a repeat of it.
    pub header: Vec<String>,
    /// Rows before the data: titles, the header and units.
    pub skip: usize,
    /// The first rows of data.
    pub sample: Vec<Vec<String>>,
}

/// The numbers of cells beyond which a row's numbers may not be in their columns.
pub(super) struct Widths {
    pub fewest: usize,
    pub most: usize,
}

impl Layout {
    /// The layout of a sheet that begins with `start`, which ends at a row's end.
    pub fn find(start: &[u8], header: Header) -> Option<Self> {
        let with_header = DELIMITERS.into_iter().find_map(|delimiters| {
            let layouts = delimiters
                .iter()
                .filter(|&&delimiter| delimiter == b',' || start.contains(&delimiter))
                .filter_map(|&delimiter| Self::headed(start, delimiter, header));
            layouts.max_by_key(|layout| width(&layout.header))
        });
        let mut all = DELIMITERS.concat().into_iter();
        with_header
            .or_else(|| all.find_map(|delimiter| Self::bare(start, delimiter, header.otherwise?)))
    }

    /// Whether a pipe has given enough to judge its time's unit by: two rows, or of a long table two times.
    pub fn has_begun(&self) -> bool {
        let is_long = self.columns.iter().any(|column| VALUE.iter().any(|name| column.is(name)));
        let differs = |row: &Vec<String>| row.first() != self.sample[0].first();
        self.sample.len() >= 2 && (!is_long || self.sample.iter().any(differs))
    }

    pub fn widths(&self) -> Widths {
        let (columns, rows) = (self.columns.len(), self.sample.len());
        let cells = |at: usize| self.sample.iter().filter_map(move |row| row.get(at));
        let is_text = |at: usize| {
            LABEL.iter().chain(&REMARKS).any(|name| self.columns[at].is(name))
                || cells(at).any(|cell| cell.starts_with(char::is_alphabetic) && !is_number(cell))
        };
        let numbers = |at: usize| cells(at).filter(|cell| is_number(cell)).count();
        // The faulty rows may be among these.
        let is_full =
            |&at: &usize| numbers(at) >= (rows - rows.div_ceil(50)).max(2) && !is_text(at);
        let mut lengths: Vec<_> = self.sample.iter().map(Vec::len).collect();
        lengths.sort_unstable();
        let usual = lengths.get(rows / 2).map_or(columns, |&usual| usual.max(columns));
        // With spaces between cells, rows that are all short show a name with a space in it.
        let is_shifted = self.delimiter == b' '
            && lengths.last().is_some_and(|&longest| longest < columns)
            && !is_text(columns - 1);
        let fewest = (0..columns).rfind(is_full).map_or(0, |at| at + 1);
        let ends_in_text = is_text(columns - 1) && 2 * numbers(columns - 1) < rows;
        Widths {
            fewest: if is_shifted { columns } else { fewest },
            most: if ends_in_text { usual } else { usize::MAX },
        }
    }

    fn headed(start: &[u8], delimiter: u8, header: Header) -> Option<Self> {
        let mut rows = split(start, delimiter);
        let columns = |row: &[String]| {
            // Between spaces, a unit is a cell of its own.
            let names = row.chunk_by(|_, next| delimiter == b' ' && next.starts_with(['(', '[']));
            names.map(|cells| Column::parse(&cells.join(" "))).collect::<Vec<_>>()
        };
        let fitting = (0..rows.len()).rev().filter(|&row| {
            (row == 0 || !is_data(&rows[row])) && (header.fits)(&columns(&rows[row]))
        });
        let at = fitting.max_by_key(|&row| width(&rows[row]))?;
        let mut sample = rows.split_off(at + 1);
        let (mut columns, header, mut skip) = (columns(&rows[at]), rows.pop()?, at + 1);
        let bare = |cell: &String| cell.trim_matches(['(', ')', '[', ']']).to_owned();
        let is_units = |row: &Vec<String>| {
            let is_unit = |cell: &String| {
                TimeUnit::named(&bare(cell)).is_some()
                    || cell == "-"
                    || cell.starts_with(['(', '['])
            };
            let is_data =
                |cell: &String| is_number(cell) || cell.starts_with(|c: char| c.is_ascii_digit());
            row.iter().any(is_unit) && !row.iter().any(is_data) && width(row) > 1
        };
        if sample.first().is_some_and(is_units) {
            for (column, unit) in columns.iter_mut().zip(sample.remove(0).iter().map(bare)) {
                column.unit =
                    column.unit.take().or((!unit.is_empty() && unit != "-").then_some(unit));
            }
            skip += 1;
        }
        sample.retain(|row| {
            width(row) > 0 && *row != header && !is_comment(row.iter().map(String::as_bytes))
        });
        Some(Self { delimiter, columns, header, skip, sample })
    }

    fn bare(start: &[u8], delimiter: u8, names: &[String]) -> Option<Self> {
        let mut sample = split(start, delimiter);
        sample.retain(|row| width(row) > 0 && !is_comment(row.iter().map(String::as_bytes)));
        let columns = names.iter().map(|name| Column::parse(name)).collect();
        let layout = Self { delimiter, columns, header: Vec::new(), skip: 0, sample };
        (layout.sample.first()?.len() == names.len()).then_some(layout)
    }
}

/// Whether a row is a comment, and not one that begins with a spreadsheet's `#REF!` or a name like `#3`.
#[inline]
pub(super) fn is_comment<'a>(mut cells: impl Iterator<Item = &'a [u8]>) -> bool {
    match cells.next() {
        Some([b'#'] | [b'#', b' ' | b'#', ..]) => true,
        Some([b'#', ..]) => cells.all(<[u8]>::is_empty),
        _ => false,
    }
}

/// Whether most of a row's cells are numbers, which spares comparing their names.
fn is_data(row: &[String]) -> bool {
    2 * row.iter().filter(|cell| is_number(cell)).count() > row.len()
}

fn width(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// Enough rows to pass any title and to measure the rate.
fn split(mut start: &[u8], delimiter: u8) -> Vec<Vec<String>> {
    let (mut rows, mut split) = (Rows::new(delimiter), Vec::new());
    while split.len() < 200 {
        match rows.read(&mut start) {
            Ok(Next::Row) => {
                split.push(rows.cells().map(|cell| String::from_utf8_lossy(cell).into()).collect())
            }
            Ok(Next::Pending) => {}
            Ok(Next::End) | Err(_) => break,
        }
    }
    split
}
