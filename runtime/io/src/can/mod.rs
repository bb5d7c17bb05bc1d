//! CAN frames from logs and sockets, and their signals by a DBC.

mod asc;
mod blf;
mod candump;
mod dbc;
mod decoder;
mod mf4;
mod signals;
mod socket;

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use onset::Time;

use crate::Result;
use crate::csv::Next;
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
pub(crate) use {
    asc::Asc, blf::Blf, candump::Candump, dbc::Database, decoder::Decoder, mf4::Mf4,
    signals::promises, socket::Socket,
};

/// Marks a 29-bit identifier, as DBCs, BLF and SocketCAN all do.
pub(crate) const EXTENDED: u32 = 1 << 31;
const ID_BITS: u32 = 0x1FFF_FFFF;
/// The longest payload, that of CAN FD.
pub(crate) const MAX_LENGTH: usize = 64;

/// One of a vehicle's buses.
#[derive(Clone, Debug)]
pub(crate) struct Bus {
    /// Its name in the profile. Without one, its signals are named by their interface.
    pub name: Option<String>,
    /// The interfaces that carry it. With none, it is any that no other bus has.
    pub interfaces: Vec<String>,
    pub databases: Vec<Arc<Database>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Data,
    Remote,
    Error,
    /// Not a frame, but word that some were dropped.
    Lost,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub time: Time,
    pub kind: Kind,
    /// The interface, by the log's own number for it.
    pub interface: u16,
    pub id: u32,
    pub length: usize,
    /// Longer than any payload, so that a signal is always one 16-byte load.
    pub data: [u8; MAX_LENGTH + 16],
}

impl Frame {
    pub fn new() -> Self {
        Self { time: 0, kind: Kind::Data, interface: 0, id: 0, length: 0, data: [0; _] }
    }

    #[inline]
    pub fn set_id(&mut self, id: u32, is_extended: bool) {
        let is_extended = is_extended || id > 0x7FF;
        self.id = (id & ID_BITS) | if is_extended { EXTENDED } else { 0 };
    }

    /// Takes at most 64 bytes.
    #[inline]
    pub fn set_data(&mut self, data: &[u8]) {
        self.length = data.len().min(MAX_LENGTH);
        self.data[..self.length].copy_from_slice(&data[..self.length]);
    }
}

/// A file or a pipe of frames.
pub(crate) trait Log: Send {
    /// Reads the next frame into `frame`.
    fn next(&mut self, frame: &mut Frame) -> Result<Next>;

    /// Loggers count their channels from one. They are named as can-utils names them.
    fn interface(&self, number: u16) -> String {
        format!("can{}", number.saturating_sub(1))
    }

    fn pipe(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn has_wall_clock(&self) -> bool {
        false
    }
}

struct LogFeed<L> {
    log: L,
    decoder: Decoder,
    frame: Frame,
}

/// The signals of `log`, by the vehicle's DBCs.
pub(crate) fn feed(
    name: &str,
    log: impl Log + 'static,
    mapping: &mut Mapping,
) -> Result<Box<dyn Feed>> {
    let decoder = Decoder::new(name, mapping);
    decoder.require_dbc()?;
    Ok(Box::new(LogFeed { log, decoder, frame: Frame::new() }))
}

impl<L: Log> Feed for LogFeed<L> {
    fn read(&mut self, sink: &mut Sink) -> Result<Next> {
        let Self { log, decoder, frame } = self;
        while sink.wants_more() {
            match log.next(frame)? {
                Next::Row => decoder.decode(frame, &|| log.interface(frame.interface), sink)?,
                other => return Ok(other),
            }
        }
        Ok(Next::Row)
    }

    fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.log.pipe()
    }

    fn has_wall_clock(&self) -> bool {
        self.log.has_wall_clock()
    }

    fn warnings(&self) -> Vec<String> {
        self.decoder.warnings()
    }
}

/// A hexadecimal digit's value, or 255.
static DIGITS: [u8; 256] = {
    let (mut digits, mut byte) = ([u8::MAX; 256], 0);
    while byte < 256 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            digits[byte] = digit as u8;
        }
        byte += 1;
    }
    digits
};

/// A number of at most nine digits, in base 10 or 16.
#[inline]
fn number(word: &[u8], base: u8) -> Option<u32> {
    let (mut number, mut largest) = (0u64, 0);
    for &byte in word.get(..9).unwrap_or(word) {
        let digit = DIGITS[usize::from(byte)];
        (number, largest) = (number * u64::from(base) + u64::from(digit), largest.max(digit));
    }
    number.try_into().ok().filter(|_| largest < base && (1..=9).contains(&word.len()))
}
