//! Where a channel group's records hold the parts of a CAN frame, by ASAM's bus logging standard.

use std::io;

use onset::{SECOND, Time};

use super::block::{Block, Blocks, invalid};
use crate::bytes::{Coding, little, mask};
use crate::can::{EXTENDED, Frame, Kind};

const VARIABLE_LENGTH: u64 = 1;
const MASTERS: [u64; 2] = [2, 3];
const VIRTUALS: [u64; 2] = [3, 6];
const MOST_CHANNELS: usize = 1 << 16;

/// A number in a record.
#[derive(Clone)]
struct Field {
    at: usize,
    shift: u32,
    bits: u32,
    coding: Coding,
    /// It takes no bits, and its raw value is the record's number.
    is_virtual: bool,
    /// Offset and factor, or else pairs of a raw value and what it stands for.
    linear: [f64; 2],
    table: Vec<f64>,
}

impl Field {
    fn of(blocks: &Blocks, channel: &Block) -> io::Result<Self> {
        let (shift, bits) = (channel.field(3, 1) as u32, channel.field(8, 4) as u32);
        let coding = match channel.field(2, 1) {
            _ if u64::from(shift) + u64::from(bits) > 64 || shift > 7 => None,
            0 => Some(Coding::Unsigned),
            2 => Some(Coding::Signed),
            4 => Some(Coding::Float),
            _ => None,
        };
        let mut field = Self {
            at: channel.field(4, 4) as usize,
            shift,
            bits,
            coding: coding
                .ok_or_else(|| invalid("a frame's fields are not little-endian numbers"))?,
            is_virtual: VIRTUALS.contains(&channel.field(0, 1)),
            linear: [0.0, 1.0],
            table: Vec::new(),
        };
        if let Some(conversion) = blocks.chain(channel.link(4)).next().transpose()? {
            let value = |at: usize| f64::from_bits(conversion.field(24 + 8 * at, 8));
            match conversion.field(0, 1) {
                1 => field.linear = [value(0), value(1)],
                4 | 5 => {
                    let held = conversion.fields.len().saturating_sub(24) / 8;
                    field.table =
                        (0..held.min(conversion.field(6, 2) as usize)).map(value).collect();
                }
                2 | 3 => return Err(invalid("a frame's fields are converted by a formula")),
                // The others give names to values.
                _ => {}
            }
        }
        Ok(field)
    }

    #[inline]
    fn read(&self, record: &[u8], number: u64) -> f64 {
        let raw = match self.is_virtual {
            true => number as f64,
            false => self
                .coding
                .number((little(record, self.at, 8) >> self.shift) & mask(self.bits), self.bits),
        };
        match self.table.as_chunks().0.iter().find(|[key, _]| *key == raw) {
            Some([_, value]) => *value,
            None => self.linear[0] + self.linear[1] * raw,
        }
    }
}

/// Where a frame's bytes are.
#[derive(Clone, Copy)]
pub(super) enum Payload {
    /// In the record, at this place and of at most this length.
    Within(usize, usize),
    /// In the blocks or the channel group at this address, at the offset that the record has here.
    Apart { address: u64, offset_at: usize, offset_size: usize },
}

pub(super) struct Layout {
    kind: Kind,
    time: Field,
    /// The bus channel, the identifier, whether that is extended, the length, and its code.
    parts: [Option<Field>; 5],
    pub payload: Payload,
}

/// Appends the channels among the blocks from `first` on.
fn add_chain(blocks: &Blocks, first: u64, channels: &mut Vec<Block>) -> io::Result<()> {
    for block in blocks.chain(first) {
        channels.extend(Some(block?).filter(|block| &block.id == b"CN"));
        if channels.len() > MOST_CHANNELS {
            return Err(invalid("a group's channels link in a circle, or are over 65,536"));
        }
    }
    Ok(())
}

impl Layout {
    /// `None` for a group that holds no CAN frames.
    pub fn of(blocks: &Blocks, group: &Block) -> io::Result<Option<Self>> {
        let mut channels = Vec::new();
        add_chain(blocks, group.link(1), &mut channels)?;
        for at in 0..channels.len() {
            add_chain(blocks, channels[at].link(1), &mut channels)?;
        }
        let names = channels
            .iter()
            .map(|channel| blocks.text(channel.link(2)))
            .collect::<io::Result<Vec<_>>>()?;
        let kinds = [
            ("CAN_DataFrame", Kind::Data),
            ("CAN_RemoteFrame", Kind::Remote),
            ("CAN_ErrorFrame", Kind::Error),
        ];
        let is_there = |(frame, _): &(&str, Kind)| names.iter().any(|name| name.starts_with(frame));
        let Some((_, kind)) = kinds.into_iter().find(is_there) else { return Ok(None) };
        let named = |part: &str| {
            Some(&channels[names.iter().position(|name| name.rsplit('.').next() == Some(part))?])
        };
        let field = |part| named(part).map(|channel| Field::of(blocks, channel)).transpose();
        let master = channels.iter().find(|channel| MASTERS.contains(&channel.field(0, 1)));
        let payload = match named("DataBytes").filter(|_| named("ID").is_some()) {
            Some(bytes) => {
                let (at, size) = (bytes.field(4, 4) as usize, bytes.field(8, 4) as usize / 8);
                match bytes.field(0, 1) {
                    VARIABLE_LENGTH => Payload::Apart {
                        address: bytes.link(5),
                        offset_at: at,
                        offset_size: size.min(8),
                    },
                    _ => Payload::Within(at, size),
                }
            }
            None if kind == Kind::Data => {
                return Err(invalid("its frames have no ID or no DataBytes"));
            }
            None => Payload::Within(0, 0),
        };
        Ok(Some(Self {
            kind,
            time: Field::of(blocks, master.ok_or_else(|| invalid("its frames have no times"))?)?,
            parts: [
                field("BusChannel")?,
                field("ID")?,
                field("IDE")?,
                field("DataLength")?,
                field("DLC")?,
            ],
            payload,
        }))
    }

    /// Fills `frame` from the `number`th record. If its bytes are apart, its length is their most.
    #[inline]
    pub fn read(&self, record: &[u8], number: u64, start: Time, frame: &mut Frame) {
        let [channel, id, is_extended, length, code] = self
            .parts
            .each_ref()
            .map(|part| part.as_ref().map(|part| part.read(record, number) as u32));
        frame.time =
            start.saturating_add((self.time.read(record, number) * SECOND as f64).round() as Time);
        (frame.kind, frame.interface) = (self.kind, channel.unwrap_or(1) as u16);
        let id = id.unwrap_or(0);
        frame.set_id(id & !EXTENDED, id & EXTENDED != 0 || is_extended == Some(1));
        let coded = |code: u32| {
            [12, 16, 20, 24, 32, 48, 64].get(code.wrapping_sub(9) as usize).copied().unwrap_or(code)
        };
        frame.length = length.or(code.map(coded)).unwrap_or(64) as usize;
        if let Payload::Within(at, size) = self.payload {
            let bytes = record.get(at..).unwrap_or_default();
            frame.set_data(&bytes[..frame.length.min(size).min(bytes.len())]);
        }
    }
}
