//! Writes an indexed MCAP file of JSON messages (<https://mcap.dev/spec>). Its chunks are not
//! compressed: the `mcap` crate's writer would bring two compressors into the program.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use mcap::MAGIC;
use mcap::records::op;

/// A chunk is written once it is this large or this old, which is what a power cut can cost.
const CHUNK_BYTES: usize = 256 << 10;
const CHUNK_AGE: Duration = Duration::from_secs(5);

/// A record's content, made field by field.
#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u16(self, number: u16) -> Self {
        self.raw(&number.to_le_bytes())
    }

    fn u32(self, number: u32) -> Self {
        self.raw(&number.to_le_bytes())
    }

    fn u64(self, number: u64) -> Self {
        self.raw(&number.to_le_bytes())
    }

    /// A string, a map or an array, after its length in bytes.
    fn sized(self, bytes: impl AsRef<[u8]>) -> Self {
        self.u32(bytes.as_ref().len() as u32).raw(bytes.as_ref())
    }

    fn append_to(self, out: &mut Vec<u8>, opcode: u8) {
        out.push(opcode);
        out.extend((self.0.len() as u64).to_le_bytes());
        out.extend(self.0);
    }
}

fn fields() -> Fields {
    Fields::default()
}

/// The earliest and the latest of some times.
#[derive(Clone, Copy, Default)]
struct Span(Option<(u64, u64)>);

impl Span {
    fn cover(&mut self, time: u64) {
        let (first, last) = self.0.unwrap_or((time, time));
        self.0 = Some((first.min(time), last.max(time)));
    }

    fn after(self, fields: Fields) -> Fields {
        let (first, last) = self.0.unwrap_or_default();
        fields.u64(first).u64(last)
    }
}

#[derive(Default)]
struct Chunk {
    records: Vec<u8>,
    /// For each channel, its messages' times and places.
    indexes: Vec<Vec<u8>>,
    span: Span,
}

pub(super) struct Writer {
    file: File,
    length: u64,
    chunk: Chunk,
    chunk_began: Instant,
    chunk_count: u32,
    /// The summary's schemas, channels and chunk indexes.
    summary: [Vec<u8>; 3],
    /// Each channel's number of messages. Channels and their schemas are numbered from one.
    counts: Vec<u64>,
    span: Span,
}

impl Writer {
    pub fn new(mut file: File) -> io::Result<Self> {
        let mut start = MAGIC.to_vec();
        let library = concat!("onset ", env!("CARGO_PKG_VERSION"));
        fields().sized("").sized(library).append_to(&mut start, op::HEADER);
        file.write_all(&start)?;
        let (chunk, chunk_count, summary, counts, span) = Default::default();
        let (length, chunk_began) = (start.len() as u64, Instant::now());
        Ok(Self { file, length, chunk, chunk_began, chunk_count, summary, counts, span })
    }

    pub fn is_empty(&self) -> bool {
        self.span.0.is_none()
    }

    pub fn add_channel(&mut self, topic: &str, schema_name: &str, schema: &str) -> u16 {
        self.counts.push(0);
        let id = self.counts.len() as u16;
        let schema = || fields().u16(id).sized(schema_name).sized("jsonschema").sized(schema);
        let channel = || fields().u16(id).u16(id).sized(topic).sized("json").sized("");
        schema().append_to(&mut self.chunk.records, op::SCHEMA);
        schema().append_to(&mut self.summary[0], op::SCHEMA);
        channel().append_to(&mut self.chunk.records, op::CHANNEL);
        channel().append_to(&mut self.summary[1], op::CHANNEL);
        id
    }

    pub fn write(&mut self, channel: u16, time: u64, message: &str) -> io::Result<()> {
        let (chunk, at) = (&mut self.chunk, usize::from(channel) - 1);
        chunk.indexes.resize_with(self.counts.len(), Vec::new);
        let count = &mut self.counts[at];
        let entry = [time, chunk.records.len() as u64].map(u64::to_le_bytes);
        chunk.indexes[at].extend(entry.as_flattened());
        let header = Fields(Vec::with_capacity(22 + message.len())).u16(channel).u32(*count as u32);
        header
            .u64(time)
            .u64(time)
            .raw(message.as_bytes())
            .append_to(&mut chunk.records, op::MESSAGE);
        *count += 1;
        chunk.span.cover(time);
        self.span.cover(time);
        self.write_if_due()
    }

    pub fn write_if_due(&mut self) -> io::Result<()> {
        let is_old = self.chunk.span.0.is_some() && self.chunk_began.elapsed() >= CHUNK_AGE;
        if is_old || self.chunk.records.len() >= CHUNK_BYTES { self.end_chunk() } else { Ok(()) }
    }

    fn end_chunk(&mut self) -> io::Result<()> {
        let Chunk { records, indexes, span } = std::mem::take(&mut self.chunk);
        let (size, mut crc, mut out) = (records.len() as u64, flate2::Crc::new(), Vec::new());
        crc.update(&records);
        let header = span.after(fields()).u64(size).u32(crc.sum()).sized("").u64(size);
        header.raw(&records).append_to(&mut out, op::CHUNK);

        let (chunk_length, mut places) = (out.len() as u64, fields());
        for (channel, index) in (1..).zip(indexes).filter(|(_, index)| !index.is_empty()) {
            places = places.u16(channel).u64(self.length + out.len() as u64);
            fields().u16(channel).sized(index).append_to(&mut out, op::MESSAGE_INDEX);
        }
        let index = span.after(fields()).u64(self.length).u64(chunk_length).sized(places.0);
        let index = index.u64(out.len() as u64 - chunk_length).sized("").u64(size).u64(size);
        index.append_to(&mut self.summary[2], op::CHUNK_INDEX);

        self.length += out.len() as u64;
        (self.chunk_count, self.chunk_began) = (self.chunk_count + 1, Instant::now());
        self.file.write_all(&out)
    }

    /// Writes the index. A checksum of zero means that there is none.
    pub fn finish(mut self) -> io::Result<()> {
        if !self.chunk.records.is_empty() {
            self.end_chunk()?;
        }
        let mut out = Vec::new();
        fields().u32(0).append_to(&mut out, op::DATA_END);
        let summary_start = self.length + out.len() as u64;
        out.extend(self.summary.concat());

        let channels = self.counts.len() as u16;
        let counts = (1..).zip(&self.counts).fold(fields(), |map, (id, &n)| map.u16(id).u64(n));
        let totals = fields().u64(self.counts.iter().sum()).u16(channels).u32(channels.into());
        let totals = self.span.after(totals.u32(0).u32(0).u32(self.chunk_count));
        totals.sized(counts.0).append_to(&mut out, op::STATISTICS);
        fields().u64(summary_start).u64(0).u32(0).append_to(&mut out, op::FOOTER);
        out.extend(MAGIC);
        self.file.write_all(&out)?;
        self.file.sync_all()
    }
}
