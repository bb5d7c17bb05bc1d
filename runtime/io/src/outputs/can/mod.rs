//! The state as one CAN frame, and the DBC that describes it.

mod dbc;
mod layout;

use std::io::{self, ErrorKind};
use std::str::FromStr;
use std::time::{Duration, Instant};

use onset::Manifest;
use socketcan::{
    CanFrame, CanSocket, EmbeddedFrame, ExtendedId, Socket as _, SocketOptions, StandardId,
};

use super::Status;
use crate::can::EXTENDED;
use crate::{Error, Result};
pub use dbc::dbc;

/// How long it stays off an identifier on which it has heard another sender.
const DEFERENCE: Duration = Duration::from_secs(2);

/// A filter's mask for every bit but the one that asks for error frames.
const WHOLE_ID: u32 = !(1 << 29);

/// A frame's identifier. One above 0x7FF has 29 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(socketcan::Id);

impl FromStr for Id {
    type Err = &'static str;

    /// The `0x` is required, since 600 could be meant either way.
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let number = text.strip_prefix("0x").and_then(|hex| u32::from_str_radix(hex, 16).ok());
        let id = number.and_then(|number| {
            let standard = number.try_into().ok().and_then(StandardId::new);
            standard.map(Into::into).or(ExtendedId::new(number).map(Into::into))
        });
        id.map(Self).ok_or("write the identifier as in 0x6A0, up to 0x1FFFFFFF")
    }
}

impl Id {
    /// As DBCs and the kernel write it.
    fn word(self) -> u32 {
        match self.0 {
            socketcan::Id::Standard(id) => id.as_raw().into(),
            socketcan::Id::Extended(id) => id.as_raw() | EXTENDED,
        }
    }
}

/// Writes frames to a SocketCAN interface. It never waits: a frame that cannot go now is dropped.
pub struct Sender {
    interface: String,
    id: Id,
    socket: Option<CanSocket>,
    counter: u8,
    heard_other: Option<Instant>,
}

impl Sender {
    /// A sender that looks for `interface` whenever it has a frame and no socket.
    pub fn new(interface: &str, id: Id, manifest: &Manifest) -> Result<Self> {
        layout::numbers(&manifest.classes)?;
        Ok(Self { interface: interface.into(), id, socket: None, counter: 0, heard_other: None })
    }

    /// Opens the interface now. It may be down.
    pub fn connect(&mut self) -> Result<()> {
        self.socket = Some(connect(&self.interface, self.id).map_err(|error| self.error(error))?);
        Ok(())
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::new(format!("can:{}", self.interface), cause)
    }

    /// Sends the status. An error costs only this frame.
    pub fn send(&mut self, manifest: &Manifest, status: &Status) -> Result<()> {
        self.send_values(layout::values(manifest, status))
    }

    /// Sends that Onset has stopped.
    pub fn finish(mut self) -> Result<()> {
        self.send_values(layout::STOPPED)
    }

    fn send_values(&mut self, values: layout::Values) -> Result<()> {
        // A dropped frame counts too, so that receivers see the loss.
        let data = layout::encode(values, self.counter);
        self.counter = self.counter.wrapping_add(1);
        self.write(&data).map_err(|error| self.error(error))
    }

    fn write(&mut self, data: &[u8; 8]) -> io::Result<()> {
        use rustix::io::Errno;

        let socket = match self.socket.take() {
            Some(socket) => socket,
            None => connect(&self.interface, self.id)?,
        };
        // Two senders of one identifier destroy each other's frames. A socket does not hear itself.
        if (0..64).take_while(|_| socket.read_frame().is_ok()).count() > 0 {
            self.heard_other = Some(Instant::now());
        }
        let written = match self.heard_other.filter(|heard| heard.elapsed() < DEFERENCE) {
            Some(_) => Err(io::Error::other("another node sends this identifier")),
            None => socket.write_frame(&CanFrame::new(self.id.0, data).expect("8 bytes fit")),
        };
        let errno = written.as_ref().err().and_then(Errno::from_io_error);
        // An adapter that is plugged in again is a new interface, which needs a new socket.
        self.socket = (!matches!(errno, Some(Errno::NXIO | Errno::NODEV))).then_some(socket);
        match errno {
            Some(Errno::AGAIN | Errno::NOBUFS) => {
                Err(io::Error::new(ErrorKind::WouldBlock, "the transmit queue is full"))
            }
            _ => written,
        }
    }
}

fn connect(interface: &str, id: Id) -> io::Result<CanSocket> {
    let socket = CanSocket::open(interface)?;
    socket.set_filters(&[(id.word(), WHOLE_ID)])?;
    socket.set_nonblocking(true)?;
    // The least that the kernel allows, so that a bus which recovers gets few stale frames.
    socket.as_raw_socket().set_send_buffer_size(0)?;
    Ok(socket)
}
