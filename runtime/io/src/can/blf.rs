//! Vector's binary log: objects, packed into containers that zlib compresses.

use std::fs::File;
use std::io::{self, BufReader, Read};

use flate2::{Decompress, FlushDecompress, Status};
use jiff::{civil, tz::Offset};
use onset::Time;

use super::{EXTENDED, Frame, Kind, Log};
use crate::bytes::little;
use crate::csv::Next;
use crate::{Error, Result};

/// Vector's tools write containers of 128 KiB.
const LARGEST: usize = 64 << 20;
/// What every object begins with: `LOBJ`, its header's size and version, its size and its type.
const BASE: usize = 16;
const CONTAINER: u64 = 10;

pub(crate) struct Blf {
    name: String,
    file: BufReader<File>,
    start: Time,
    /// The size that the header states, if the log was closed, less what has been read.
    missing: i64,
    packed: Vec<u8>,
    inflater: Decompress,
    /// Unpacked objects, from `at` on. One may go on in the next container.
    objects: Vec<u8>,
    at: usize,
    has_ended: bool,
}

impl Blf {
    pub fn open(name: &str, file: File) -> Result<Self> {
        let mut log = Self {
            name: name.into(),
            file: BufReader::new(file),
            start: 0,
            missing: 0,
            packed: Vec::new(),
            inflater: Decompress::new(true),
            objects: Vec::new(),
            at: 0,
            has_ended: false,
        };
        if !log.read_packed(8)?
            || !log.read_packed((little(&log.packed, 4, 4) as usize).saturating_sub(8))?
        {
            return Err(Error::new(name, "the file ends within its header"));
        }
        log.missing += little(&log.packed, 16, 8).min(i64::MAX as u64) as i64;
        // A Windows SYSTEMTIME, which names no zone.
        let [year, month, _, day, hour, minute, second, milli] =
            std::array::from_fn(|field| little(&log.packed, 40 + 2 * field, 2) as i16);
        let [month, day, hour, minute, second] =
            [month, day, hour, minute, second].map(|field| field as i8);
        let nano = i32::from(milli).saturating_mul(1_000_000);
        let date = civil::DateTime::new(year, month, day, hour, minute, second, nano);
        let stamp = date.and_then(|date| Offset::UTC.to_timestamp(date));
        log.start = stamp.ok().and_then(|stamp| stamp.as_nanosecond().try_into().ok()).unwrap_or(0);
        Ok(log)
    }

    /// Appends `count` bytes to `packed`, and returns false if the file had fewer.
    fn read_packed(&mut self, count: usize) -> Result<bool> {
        if count > LARGEST {
            return Err(Error::new(&self.name, "a block is larger than 64 MiB"));
        }
        let read = (&mut self.file).take(count as u64).read_to_end(&mut self.packed);
        let read = read.map_err(|error: io::Error| Error::new(&self.name, error))?;
        self.missing -= read as i64;
        Ok(read == count)
    }

    /// Appends the next container's objects. Of one that is cut off, it appends what there is.
    fn unpack(&mut self) -> Result<()> {
        self.objects.drain(..std::mem::take(&mut self.at));
        self.packed.clear();
        // Zeros in place of a container are what a power cut leaves.
        if !self.read_packed(BASE)? || self.packed[..4] == [0; 4] {
            self.missing = self.missing.max(self.packed.len() as i64);
            self.has_ended = true;
            return Ok(());
        }
        let size = little(&self.packed, 8, 4) as usize;
        if !self.packed.starts_with(b"LOBJ") || size < BASE {
            return Err(self.damaged());
        }
        let is_whole = self.read_packed(size - BASE)?;
        self.has_ended = !self.read_packed(size % 4)? || !is_whole;
        let whole = &self.packed[..size.min(self.packed.len())];
        let mut content = whole.get(32..).unwrap_or_default();
        // No whole zlib stream ends in zeros.
        let is_whole = is_whole && !(little(whole, 16, 2) == 2 && content.ends_with(&[0; 8]));
        if !is_whole {
            content = &content[..content.iter().rposition(|&byte| byte != 0).unwrap_or(0)];
            (self.has_ended, self.missing) = (true, i64::MAX);
        }
        match (little(whole, 12, 4), little(whole, 16, 2)) {
            (CONTAINER, 0) => self.objects.extend_from_slice(content),
            (CONTAINER, 2) => {
                self.objects.reserve((little(whole, 24, 4) as usize).min(LARGEST) + 1);
                self.inflater.reset(true);
                let status =
                    self.inflater.decompress_vec(content, &mut self.objects, FlushDecompress::None);
                if is_whole && !matches!(status, Ok(Status::StreamEnd)) {
                    return Err(self.damaged());
                }
            }
            (CONTAINER, _) => return Err(Error::new(&self.name, "its compression is not zlib")),
            // Old logs have no containers.
            _ => self.objects.extend_from_slice(whole),
        }
        Ok(())
    }

    fn damaged(&self) -> Error {
        Error::new(&self.name, "a block is damaged")
    }
}

impl Log for Blf {
    #[inline]
    fn next(&mut self, frame: &mut Frame) -> Result<Next> {
        loop {
            let rest = &self.objects[self.at..];
            // How an object is padded depends on its type.
            let padding = rest.windows(4).take(8).position(|word| word == b"LOBJ");
            let object = &rest[padding.unwrap_or(0)..];
            let size = little(object, 8, 4) as usize;
            if object.len() >= BASE && (padding.is_none() || !(BASE..LARGEST).contains(&size)) {
                return Err(self.damaged());
            } else if object.len() >= BASE && object.len() >= size {
                self.at += padding.unwrap_or(0) + size;
                if parse(&object[..size], self.start, frame).is_some() {
                    return Ok(Next::Row);
                }
            } else if !self.has_ended {
                self.unpack()?;
            } else if padding.is_some() || self.missing > 3 {
                (self.at, self.missing) = (self.objects.len(), 0);
                return Err(Error::cut_off(&self.name));
            } else {
                return Ok(Next::End);
            }
        }
    }
}

/// `None` for an object that is no CAN frame.
#[inline]
fn parse(object: &[u8], start: Time, frame: &mut Frame) -> Option<()> {
    let body = object.get(little(object, 4, 2) as usize..)?;
    let step = if little(object, 16, 4) == 1 { 10_000 } else { 1 };
    frame.time = start.saturating_add((little(object, 24, 8) as Time).saturating_mul(step));
    let field = |at: usize, size: usize| little(body, at, size) as usize;
    let (channel, is_remote, data, length) = match little(object, 12, 4) {
        1 | 86 => (field(0, 2), field(2, 1) & 0x80 != 0, 8, field(3, 1).min(8)),
        100 => (field(0, 2), field(2, 1) & 0x80 != 0, 20, field(14, 1)),
        101 => (field(0, 1), field(12, 4) & 0x10 != 0, 40, field(2, 1)),
        2 | 73 | 104 => {
            frame.kind = Kind::Error;
            return Some(());
        }
        _ => return None,
    };
    let id = field(4, 4) as u32;
    (frame.interface, frame.kind) =
        (channel as u16, if is_remote { Kind::Remote } else { Kind::Data });
    frame.set_id(id & !EXTENDED, id & EXTENDED != 0);
    frame.set_data(body.get(data..body.len().min(data + length))?);
    Some(())
}
