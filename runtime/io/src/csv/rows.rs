//! Splits bytes into rows of cells, in fixed storage, resuming wherever the bytes ran out.

use csv_core::ReadRecordResult;
use fearless_simd::{Simd, prelude::*, u8x64};
use onset::{Kernel, with_isa};

use super::short::{self, CELLS};

/// The longest row.
pub(super) const MAX_ROW_BYTES: usize = 1 << 20;
/// The most cells in a row.
const MAX_CELLS: usize = 16_384;

/// What came of asking for a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// There is one.
    Row,
    /// More bytes are needed.
    Pending,
    /// There are no more.
    End,
}

pub(super) struct Rows {
    kernel: Kernel,
    parser: csv_core::Reader,
    delimiter: u8,
    /// The bytes between two cells: one if the row was copied whole, and none if it was parsed.
    between: usize,
    /// Whether the parser has taken a part of the row.
    is_parsing: bool,
    /// Whether runs of the delimiter count as one, as spaces do.
    merges: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How much of `bytes` and `ends` the row in progress fills.
    filled: (usize, usize),
    cells: usize,
    line: u64,
    /// The line on which the row before ended.
    previous_line: u64,
}

impl Rows {
    pub fn new(delimiter: u8) -> Self {
        Self {
            kernel: Kernel::best(),
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter,
            between: 0,
            is_parsing: false,
            merges: delimiter == b' ',
            // Room for any plain row, and for the loads past its end. Others make it grow.
            bytes: vec![0; MAX_CELLS + 64],
            ends: vec![0; MAX_CELLS],
            filled: (0, 0),
            cells: 0,
            line: 1,
            previous_line: 0,
        }
    }

    /// Takes bytes from the front of `input` up to a row's end. Empty input means there is no more.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Next, &'static str> {
        if !self.is_parsing {
            self.previous_line = self.line;
            if !self.merges && with_isa!(self.kernel, isa => self.read_plain(isa, input)) {
                return Ok(Next::Row);
            }
        }
        let (bytes, ends) = (&mut self.bytes[self.filled.0..], &mut self.ends[self.filled.1..]);
        let (result, read, wrote, ended) = self.parser.read_record(input, bytes, ends);
        // The parser has already counted the newline that ends this row.
        self.line = self.parser.line() - u64::from(input[..read].ends_with(b"\n"));
        *input = &input[read..];
        self.filled = (self.filled.0 + wrote, self.filled.1 + ended);
        (self.between, self.is_parsing) = (0, result != ReadRecordResult::Record);
        match result {
            ReadRecordResult::InputEmpty => Ok(Next::Pending),
            ReadRecordResult::End => Ok(Next::End),
            ReadRecordResult::OutputFull if self.bytes.len() < MAX_ROW_BYTES => {
                self.bytes.resize(MAX_ROW_BYTES, 0);
                Ok(Next::Pending)
            }
            ReadRecordResult::OutputFull => {
                Err("the row is longer than 1 MiB, or a quote is not closed")
            }
            ReadRecordResult::OutputEndsFull => Err("the row has more than 16384 cells"),
            ReadRecordResult::Record => {
                self.cells = std::mem::take(&mut self.filled).1;
                if self.merges {
                    self.drop_empty_cells();
                }
                Ok(Next::Row)
            }
        }
    }

    /// Takes a whole row that has no quote, which most have not, several times faster than the parser.
    #[inline(always)]
    fn read_plain<S: Simd>(&mut self, simd: S, input: &mut &[u8]) -> bool {
        let (ends, mut cells, mut start) = (&mut self.ends[..MAX_CELLS], 0, 0);
        let length = loop {
            // Quotes after the input's end leave a row that goes on to the parser.
            let mut padded = [b'"'; 64];
            let block = input[start..].first_chunk().unwrap_or_else(|| {
                padded[..input.len() - start].copy_from_slice(&input[start..]);
                &padded
            });
            let block = u8x64::load_array_ref(simd, block);
            block.store_slice(&mut self.bytes[start..][..64]);
            let stops = block.simd_eq(b'\n') | block.simd_eq(b'\r') | block.simd_eq(b'"');
            let stops = stops.to_bitmask();
            let mut found =
                block.simd_eq(self.delimiter).to_bitmask() & stops.wrapping_sub(1) & !stops;
            while found != 0 {
                ends[cells % MAX_CELLS] = start + found.trailing_zeros() as usize;
                (cells, found) = (cells + 1, found & (found - 1));
            }
            start += stops.trailing_zeros() as usize;
            if stops != 0 || start >= MAX_CELLS {
                break start;
            }
        };
        let ending = match input[length..] {
            _ if length == 0 || length >= MAX_CELLS => return false,
            [b'\n', ..] => 1,
            [b'\r', b'\n', ..] => 2,
            _ => return false,
        };
        ends[cells] = length;
        (self.cells, self.between, self.line) = (cells + 1, 1, self.parser.line());
        self.parser.set_line(self.line + 1);
        *input = &input[length + ending..];
        true
    }

    fn drop_empty_cells(&mut self) {
        let (mut kept, mut start) = (0, 0);
        for cell in 0..self.cells {
            let end = self.ends[cell];
            self.ends[kept] = end;
            kept += usize::from(end > start);
            start = end;
        }
        self.cells = kept;
    }

    /// The line on which the last row ended.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The most delimiters that a cell of this row holds after a line break.
    #[inline]
    pub fn swallowed(&self, delimiter: u8) -> usize {
        let after_break = |cell: &[u8]| {
            cell.iter()
                .skip_while(|&&byte| byte != b'\n')
                .filter(|&&byte| byte == delimiter)
                .count()
        };
        if self.line > self.previous_line + 1 {
            self.cells().map(after_break).max().unwrap_or(0)
        } else {
            0
        }
    }

    pub fn len(&self) -> usize {
        self.cells
    }

    /// A cell without its padding; empty past the row's end.
    #[inline]
    pub fn cell(&self, index: usize) -> &[u8] {
        if index >= self.cells {
            return &[];
        }
        let start = if index == 0 { 0 } else { self.ends[index - 1] + self.between };
        self.bytes[start..self.ends[index]].trim_ascii()
    }

    /// The numbers of the cells at `indices`, with NaN for each that is not a [short] one with no padding.
    #[inline]
    pub fn short_numbers(&self, indices: &[usize; CELLS], mark: u8) -> [f64; CELLS] {
        with_isa!(self.kernel, isa => {
            let (ends, mut cells) = (&self.ends[..self.cells], [(&[0; 9], 0); CELLS]);
            for (cell, &index) in cells.iter_mut().zip(indices) {
                let start = ends.get(index.wrapping_sub(1)).map_or(0, |end| end + self.between);
                if let Some(end) = ends.get(index)
                    && let Some(bytes) = self.bytes.get(start..).and_then(<[u8]>::first_chunk)
                {
                    *cell = (bytes, end - start);
                }
            }
            short::parse(isa, &cells, mark)
        })
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cells).map(|index| self.cell(index))
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.cells().all(<[u8]>::is_empty)
    }
}
