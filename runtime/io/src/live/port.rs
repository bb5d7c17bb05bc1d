//! A serial port or a UDP socket that lines of text come from. Nothing is ever written to it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, ControlModes, OptionalActions};

use super::text::Parser;
use super::{Address, Clock, Device, Trouble};
use crate::feed::Sink;
use crate::lines::Lines;
use crate::mapping::Mapping;
use crate::{FileRule, Result};

/// The most lines that are read in a round, also if none has a value.
const MOST_LINES: usize = 1024;

pub(super) struct Port {
    address: Address,
    file: Option<File>,
    lines: Lines,
    parser: Parser,
    /// Whether a line's start is known. A serial port is opened in the middle of one.
    is_in_step: bool,
}

impl Port {
    pub fn new(address: &Address, rule: FileRule, mapping: &mut Mapping) -> Result<Self> {
        let parser = Parser::new(address.to_string(), rule, mapping)?;
        Ok(Self {
            address: address.clone(),
            file: None,
            lines: Lines::new(""),
            parser,
            is_in_step: false,
        })
    }
}

fn open_serial(path: &Path, speed: u32) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let port = rustix::fs::open(path, flags, Mode::empty())?;
    let mut settings =
        termios::tcgetattr(&port).map_err(|_| io::Error::other("it is not a serial port"))?;
    // Raw also turns the echo off, which would write to the sensor.
    settings.make_raw();
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    settings.set_speed(speed)?;
    termios::tcsetattr(&port, OptionalActions::Flush, &settings)?;
    Ok(port)
}

impl Device for Port {
    fn connect(&mut self, _: &mut Mapping) -> std::result::Result<(), Trouble> {
        if self.file.is_none() {
            let handle = match &self.address {
                Address::Serial(path, speed) => open_serial(path, *speed)?,
                Address::Udp(address) => {
                    let socket = UdpSocket::bind(address)?;
                    socket.set_nonblocking(true)?;
                    socket.into()
                }
                _ => unreachable!("a port is serial or UDP"),
            };
            (self.file, self.lines) = (Some(handle.into()), Lines::new(""));
            self.is_in_step = matches!(self.address, Address::Udp(_));
        }
        Ok(())
    }

    fn disconnect(&mut self) {
        self.file = None;
    }

    fn handle(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }

    fn read(&mut self, clock: &Clock, sink: &mut Sink) -> std::result::Result<(), Trouble> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        let is_udp = matches!(self.address, Address::Udp(_));
        let mut fill = |buffer: &mut [u8]| {
            let room = buffer.len() - 1;
            match file.read(&mut buffer[..room])? {
                // A datagram ends its last line.
                read if is_udp => {
                    buffer[read] = b'\n';
                    Ok(Some(read + 1))
                }
                0 => Err(Trouble::Device(io::Error::new(
                    ErrorKind::NotConnected,
                    "it was unplugged",
                ))),
                read => Ok(Some(read)),
            }
        };
        for _ in 0..MOST_LINES {
            match self.lines.advance(&mut fill) {
                Ok(_) => {
                    let is_whole =
                        std::mem::replace(&mut self.is_in_step, true) && !self.lines.is_cut();
                    self.parser.take(self.lines.line(), is_whole, clock.now(), sink)?;
                }
                Err(Trouble::Setup(_)) => self.parser.garbled += 1,
                Err(trouble) => return Err(trouble),
            }
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let Self { address, parser, .. } = self;
        let hint = if parser.lacks_columns() {
            "; with no header, a profile must name the columns"
        } else {
            ""
        };
        (parser.garbled > 0)
            .then(|| format!("{address}: skipped {} garbled lines{hint}", parser.garbled))
            .into_iter()
            .collect()
    }
}
