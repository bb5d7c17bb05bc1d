//! The linked blocks that describe an MDF 4 file.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::bytes::little;

/// A block's id, its length and its number of links.
const HEADER: u64 = 24;
/// The most of a block's own fields that is read. Records are read apart.
const FIELDS: u64 = 1 << 12;
/// The most links and blocks that are followed.
const MOST: u64 = 1 << 21;
/// How many times over the file may be read. Blocks may be shared, but this ends a circle of them.
const REREADS: u64 = 16;

pub(super) struct Block {
    pub id: [u8; 2],
    links: Vec<u64>,
    pub fields: Vec<u8>,
    /// Where the fields start in the file, and where the block says that they end.
    pub start: u64,
    pub end: u64,
}

impl Block {
    /// Zero links to nothing.
    pub fn link(&self, position: usize) -> u64 {
        self.links.get(position).copied().unwrap_or(0)
    }

    pub fn links(&self) -> &[u64] {
        &self.links
    }

    pub fn field(&self, at: usize, size: usize) -> u64 {
        little(&self.fields, at, size)
    }
}

pub(super) struct Blocks {
    pub file: Arc<File>,
    pub length: u64,
    followed: Cell<u64>,
    /// The bytes of all the blocks that were reached, each as often as it was.
    reached: Cell<u64>,
}

pub(super) fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

impl Blocks {
    pub fn new(file: File) -> io::Result<Self> {
        let (length, followed, reached) = (file.metadata()?.len(), Cell::new(0), Cell::new(0));
        Ok(Self { length, file: Arc::new(file), followed, reached })
    }

    /// The block at `address`. One past the file's end is `UnexpectedEof`.
    pub fn at(&self, address: u64) -> io::Result<Block> {
        let mut header = [0; HEADER as usize];
        self.file.read_exact_at(&mut header, address.min(self.length))?;
        let (length, links) = (little(&header, 8, 8), little(&header, 16, 8));
        self.followed.set(self.followed.get().saturating_add(links).saturating_add(1));
        if !header.starts_with(b"##") || self.followed.get() > MOST {
            return Err(invalid("a block is damaged, or there are over two million links"));
        }
        let (start, end) = (address + HEADER + 8 * links, address.saturating_add(length));
        let (length, after_links) = (self.length, start.min(self.length));
        self.reached.set(self.reached.get() + end.clamp(after_links, length) - address);
        if self.reached.get() / REREADS > length {
            return Err(invalid("its blocks link in a circle, or overlap"));
        } else if start > length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let fields = end.min(length).saturating_sub(start).min(FIELDS);
        let mut bytes = vec![0; (8 * links + fields) as usize];
        self.file.read_exact_at(&mut bytes, address + HEADER)?;
        let fields = bytes.split_off(8 * links as usize);
        let links = bytes.as_chunks().0.iter().map(|link| u64::from_le_bytes(*link)).collect();
        Ok(Block { id: [header[2], header[3]], links, fields, start, end })
    }

    /// The blocks from `first` on, each of which links first to the next.
    pub fn chain(&self, first: u64) -> impl Iterator<Item = io::Result<Block>> {
        let mut next = first;
        std::iter::from_fn(move || {
            let block =
                Some(next).filter(|&address| address != 0).map(|address| self.at(address))?;
            next = block.as_ref().map_or(0, |block| block.link(0));
            Some(block)
        })
    }

    pub fn text(&self, address: u64) -> io::Result<String> {
        let Some(block) = self.chain(address).next() else { return Ok(String::new()) };
        let fields = block?.fields;
        Ok(String::from_utf8_lossy(fields.split(|&byte| byte == 0).next().unwrap_or_default())
            .into())
    }
}
