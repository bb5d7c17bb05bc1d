//! The records of an MCAP file, in the order of writing or by its index.
//!
//! The `mcap` crate's own readers allocate what a length field states, and parse kinds of record
//! that are not needed here and can make it panic.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::os::unix::fs::FileExt;

use mcap::records::{ChunkIndex, Record, op};
use mcap::sans_io::{IndexedReadEvent, IndexedReader, IndexedReaderOptions};
use mcap::{MAGIC, McapError, McapResult, Summary};

use crate::bytes::little;

/// The largest message or chunk.
const LARGEST: u64 = 512 << 20;
/// The most that zstd or LZ4 can shrink anything.
const BEST_RATIO: u64 = 1 << 15;
/// A record's opcode and length.
const HEAD: usize = 9;
/// The footer's record, and the magic after it.
const TAIL: usize = HEAD + 20 + MAGIC.len();

/// The records of a bag that define or hold its messages.
pub(super) struct Records {
    file: BufReader<File>,
    /// Records that come before the file's next: a chunk's, or the summary's.
    inner: Option<Box<dyn Read + Send>>,
    /// Gives the messages in order of time. A recorder that was not shut down has written no index.
    index: Option<Box<IndexedReader>>,
    body: Vec<u8>,
    has_ended: bool,
}

impl Records {
    pub fn open(mut file: File) -> McapResult<Self> {
        let (summary, index) = indexed(&file).unzip();
        let mut magic = [0; MAGIC.len()];
        file.read_exact(&mut magic)?;
        if magic != *MAGIC {
            return Err(McapError::BadMagic);
        }
        let inner = summary.map(|summary| Box::new(Cursor::new(summary)) as _);
        Ok(Self { file: BufReader::new(file), inner, index, body: Vec::new(), has_ended: false })
    }

    /// Takes one step, and passes on the record that it finds, if any. There are none after an error.
    pub fn step<T>(&mut self, each: impl FnOnce(Record) -> T) -> McapResult<Option<T>> {
        let stepped = self.try_step(each);
        self.has_ended |= stepped.is_err();
        stepped
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn try_step<T>(&mut self, each: impl FnOnce(Record) -> T) -> McapResult<Option<T>> {
        let Self { file, inner, index, body, has_ended } = self;
        let head = match (inner.as_mut(), index) {
            (Some(inner), _) => head(inner)?,
            (None, None) => Some(head(file)?.ok_or(McapError::UnexpectedEof)?),
            (None, Some(index)) => {
                match index.next_event().transpose()? {
                    None => *has_ended = true,
                    Some(IndexedReadEvent::ReadChunkRequest { offset, length }) => {
                        body.resize(length, 0);
                        file.get_ref().read_exact_at(body, offset)?;
                        index.insert_chunk_record_data(offset, body)?;
                    }
                    Some(IndexedReadEvent::Message { header, data }) => {
                        return Ok(Some(each(Record::Message { header, data: data.into() })));
                    }
                }
                return Ok(None);
            }
        };
        match (head, inner.as_mut()) {
            (None, _) => *inner = None,
            (Some((op::FOOTER, _)), None) => *has_ended = true,
            (Some((op::CHUNK, length)), None) => *inner = Some(chunk(&mut file.take(length))?),
            (Some((opcode, length)), inner) => {
                read_body(inner.map_or(file as &mut dyn Read, |inner| inner), length, body)?;
                if [op::SCHEMA, op::CHANNEL, op::MESSAGE].contains(&opcode) {
                    return Ok(Some(each(mcap::parse_record(opcode, body)?)));
                }
            }
        }
        Ok(None)
    }
}

/// The next record's opcode and length, or `None` at the end.
fn head(records: &mut impl Read) -> io::Result<Option<(u8, u64)>> {
    let mut head = [0; HEAD];
    if records.read(&mut head[..1])? == 0 {
        return Ok(None);
    }
    records.read_exact(&mut head[1..])?;
    Ok(Some((head[0], little(&head, 1, 8))))
}

/// Replaces `body` by the next `length` bytes. It grows only as they come.
fn read_body(records: impl Read, length: u64, body: &mut Vec<u8>) -> io::Result<()> {
    if length > LARGEST {
        return Err(too_large());
    }
    body.clear();
    let is_whole = records.take(length).read_to_end(body)? as u64 == length;
    is_whole.then_some(()).ok_or(ErrorKind::UnexpectedEof.into())
}

fn too_large() -> io::Error {
    io::Error::other("a block is damaged, or larger than 512 MiB")
}

/// The records in a chunk. Of one that is cut off, it gives what there is.
fn chunk(record: &mut impl Read) -> McapResult<Box<dyn Read + Send>> {
    // Two times, the size and checksum of the records, and the length of the compression's name.
    let (mut fixed, mut name, mut size, mut packed) = ([0; 32], Vec::new(), [0; 8], Vec::new());
    record.read_exact(&mut fixed)?;
    read_body(&mut *record, little(&fixed, 28, 4), &mut name)?;
    record.read_exact(&mut size)?;
    if record.take(LARGEST + 1).read_to_end(&mut packed)? as u64 > LARGEST {
        return Err(too_large().into());
    }
    let packed = Cursor::new(packed).take(u64::from_le_bytes(size));
    Ok(match &name[..] {
        b"" => Box::new(packed),
        b"zstd" => Box::new(BufReader::new(zstd::Decoder::with_buffer(packed)?)),
        b"lz4" => Box::new(BufReader::new(lz4::Decoder::new(packed)?)),
        _ => return Err(McapError::UnsupportedCompression(crate::error::quoted(&name))),
    })
}

/// The summary's records and a reader by its index, if it defines topics and its index fits the file.
fn indexed(file: &File) -> Option<(Vec<u8>, Box<IndexedReader>)> {
    let (end, mut tail) = (file.metadata().ok()?.len().checked_sub(TAIL as u64)?, [0; TAIL]);
    file.read_exact_at(&mut tail, end).ok()?;
    let start = little(&tail, HEAD, 8);
    let is_closed = tail[0] == op::FOOTER && tail.ends_with(MAGIC) && start > 0;
    let length = end.checked_sub(start).filter(|&length| is_closed && length <= LARGEST)?;
    let mut records = vec![0; length as usize];
    file.read_exact_at(&mut records, start).ok()?;

    let (mut summary, mut has_topics, mut rest) = (Summary::default(), false, &records[..]);
    while let Some((opcode, length)) = head(&mut rest).ok()? {
        let body = rest.split_off(..length as usize)?;
        has_topics |= opcode == op::CHANNEL;
        if [op::SCHEMA, op::CHANNEL, op::CHUNK_INDEX].contains(&opcode)
            && let Record::ChunkIndex(index) = mcap::parse_record(opcode, body).ok()?
        {
            summary.chunk_indexes.push(index);
        }
    }
    if !has_topics || !fits(&mut summary.chunk_indexes, start) {
        return None;
    }
    let options = IndexedReaderOptions::new().with_record_length_limit(LARGEST as usize);
    Some((records, Box::new(IndexedReader::new_with_options(&summary, options).ok()?)))
}

/// Whether there are chunks, which lie apart before `end` and could unpack to what they state.
fn fits(chunks: &mut [ChunkIndex], end: u64) -> bool {
    chunks.sort_by_key(|chunk| chunk.chunk_start_offset);
    let last = chunks.iter().try_fold(0, |free, chunk| {
        let is_possible = chunk.uncompressed_size / BEST_RATIO <= chunk.compressed_size;
        let after = chunk.compressed_data_offset().ok()?.checked_add(chunk.compressed_size);
        after.filter(|_| is_possible && chunk.chunk_start_offset >= free)
    });
    last.is_some_and(|last| (1..=end).contains(&last))
}
