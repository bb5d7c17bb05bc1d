//! The bytes of a list of data blocks, plain or compressed, as one stream.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use flate2::{Decompress, FlushDecompress};

use super::block::{Blocks, invalid};

/// The standard allows 4 MiB in a compressed block.
const LARGEST: u64 = 256 << 20;
/// The most that deflate can shrink anything.
const BEST_RATIO: usize = 1032;
const CHUNK: u64 = 1 << 16;

struct Part {
    bytes: Range<u64>,
    /// If it is compressed, its length after, and the columns that it was transposed by.
    packing: Option<(u64, usize)>,
}

pub(super) struct Data {
    file: Arc<File>,
    parts: VecDeque<Part>,
    buffer: Vec<u8>,
    at: usize,
    /// The bytes that have been taken.
    pub position: u64,
    /// Whether the file ends before its blocks do.
    pub is_cut: bool,
}

impl Data {
    pub fn open(blocks: &Blocks, address: u64) -> io::Result<Self> {
        let file = blocks.file.clone();
        let mut data = Self {
            file,
            parts: VecDeque::new(),
            buffer: Vec::new(),
            at: 0,
            position: 0,
            is_cut: false,
        };
        match data.list(blocks, address, 0) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => data.is_cut = true,
            listed => listed?,
        }
        Ok(data)
    }

    fn list(&mut self, blocks: &Blocks, address: u64, depth: usize) -> io::Result<()> {
        let Some(block) = blocks.chain(address).next().transpose()? else { return Ok(()) };
        let (start, packing) = match &block.id {
            b"HL" if depth == 0 => return self.list(blocks, block.link(0), 1),
            b"DL" if depth < 2 => {
                for list in blocks.chain(address) {
                    list?
                        .links()
                        .iter()
                        .skip(1)
                        .try_for_each(|&part| self.list(blocks, part, 2))?;
                }
                return Ok(());
            }
            b"DT" | b"SD" => (block.start, None),
            b"DZ" if block.field(2, 1) < 2 && block.field(8, 8) <= LARGEST => {
                let columns = block.field(2, 1) * block.field(4, 4);
                (block.start + 24, Some((block.field(8, 8), columns as usize)))
            }
            _ => {
                return Err(invalid(
                    "its data is not in plain or deflated blocks of MDF 4.0 or 4.1",
                ));
            }
        };
        self.is_cut |= block.end > blocks.length;
        self.parts.push_back(Part { bytes: start..block.end.min(blocks.length), packing });
        Ok(())
    }

    /// Where the last block starts.
    pub fn last_start(&self) -> Option<u64> {
        self.parts.back().map(|part| part.bytes.start)
    }

    /// Lets the last block run to `end`, since a logger that was not shut down never wrote its length.
    pub fn extend_to(&mut self, end: u64) {
        let last = self.parts.back_mut().filter(|part| part.packing.is_none());
        last.into_iter().for_each(|part| part.bytes.end = end);
    }

    /// Whether bytes are left that are fewer than were asked for.
    pub fn has_remnant(&self) -> bool {
        self.buffer[self.at..].iter().any(|&byte| byte != 0)
    }

    /// The next `count` bytes, or `None` if there are fewer.
    #[inline]
    pub fn take(&mut self, count: usize) -> io::Result<Option<&[u8]>> {
        while self.buffer.len() - self.at < count {
            if !self.read_more(count)? {
                return Ok(None);
            }
        }
        (self.at, self.position) = (self.at + count, self.position + count as u64);
        Ok(Some(&self.buffer[self.at - count..self.at]))
    }

    fn read_more(&mut self, wanted: usize) -> io::Result<bool> {
        if wanted as u64 > LARGEST {
            return Err(invalid("a record is larger than 256 MiB"));
        }
        let Some(Part { bytes, packing }) = self.parts.pop_front() else { return Ok(false) };
        self.buffer.drain(..std::mem::take(&mut self.at));
        let (held, length) = (self.buffer.len(), bytes.end.saturating_sub(bytes.start));
        let count = length.min(if packing.is_some() { LARGEST } else { CHUNK });
        self.buffer.resize(held + count as usize, 0);
        self.file.read_exact_at(&mut self.buffer[held..], bytes.start)?;
        match packing {
            Some((length, columns)) => self.inflate(held, length as usize, columns)?,
            None if count < length => {
                self.parts.push_front(Part { bytes: bytes.start + count..bytes.end, packing })
            }
            None => {}
        }
        Ok(true)
    }

    /// Replaces the buffer's bytes from `held` on by what they unpack to.
    fn inflate(&mut self, held: usize, length: usize, columns: usize) -> io::Result<()> {
        let mut plain = Vec::with_capacity(length.min(BEST_RATIO * (self.buffer.len() - held)));
        let inflated = Decompress::new(true).decompress_vec(
            &self.buffer[held..],
            &mut plain,
            FlushDecompress::None,
        );
        self.buffer.truncate(held);
        let is_last_of_cut = self.is_cut && self.parts.is_empty();
        if (inflated.is_err() || plain.len() != length) && !is_last_of_cut {
            return Err(invalid("a block is damaged"));
        }
        if columns > 0 && plain.len() == length {
            let rows = length / columns;
            let row = |row: usize| plain[row..rows * columns].iter().step_by(rows);
            (0..rows).for_each(|at| self.buffer.extend(row(at)));
            self.buffer.extend(&plain[rows * columns..]);
        } else if columns == 0 {
            plain.as_slice().read_to_end(&mut self.buffer)?;
        }
        Ok(())
    }
}
