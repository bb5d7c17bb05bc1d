//! A live SocketCAN interface. Nothing is ever written to it.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use socketcan::{CanAnyFrame, CanFdSocket, EmbeddedFrame, Frame as _, Socket as _, SocketOptions};

use super::{Decoder, EXTENDED, Frame, ID_BITS, Kind};
use crate::Result;
use crate::feed::Sink;
use crate::live::{Clock, Device, Trouble};
use crate::mapping::Mapping;

/// The kernel takes no more filters than this.
const MOST_FILTERS: usize = 512;
/// In an error frame's identifier.
const BUS_OFF: u32 = 0x40;
/// Seconds of a busy bus, if the system allows that much.
const BUFFER: usize = 4 << 20;

pub(crate) struct Socket {
    interface: String,
    socket: Option<CanFdSocket>,
    decoder: Decoder,
    frame: Frame,
}

impl Socket {
    pub fn new(interface: &str, mapping: &mut Mapping) -> Result<Self> {
        let decoder = Decoder::new(&format!("can:{interface}"), mapping);
        decoder.require_dbc()?;
        Ok(Self { interface: interface.into(), socket: None, decoder, frame: Frame::new() })
    }
}

impl Device for Socket {
    fn connect(&mut self, mapping: &mut Mapping) -> std::result::Result<(), Trouble> {
        let socket = match self.socket.take() {
            Some(socket) => socket,
            None => CanFdSocket::open(&self.interface)?,
        };
        let filters = super::signals::filters(&self.interface, mapping).into_iter();
        let filters: Vec<_> = filters.map(|(id, mask)| (id, mask & (EXTENDED | ID_BITS))).collect();
        if filters.len() > MOST_FILTERS {
            socket.set_filter_accept_all()
        } else {
            socket.set_filters(&filters)
        }?;
        socket.set_error_filter_accept_all()?;
        socket.set_recv_timestamp(true)?;
        socket.set_nonblocking(true)?;
        socket.as_raw_socket().set_recv_buffer_size(BUFFER)?;
        self.socket = Some(socket);
        Ok(())
    }

    fn disconnect(&mut self) {
        self.socket = None;
    }

    fn handle(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(AsFd::as_fd)
    }

    fn read(&mut self, clock: &Clock, sink: &mut Sink) -> std::result::Result<(), Trouble> {
        let Self { socket: Some(socket), interface, decoder, frame } = self else { return Ok(()) };
        while sink.wants_more() {
            let (received, stamp) = socket.read_frame_with_timestamp()?;
            frame.time = clock.of_wall(stamp);
            frame.kind = match received {
                CanAnyFrame::Remote(_) => Kind::Remote,
                CanAnyFrame::Error(_) => Kind::Error,
                _ => Kind::Data,
            };
            frame.set_id(received.raw_id(), received.is_extended());
            frame.set_data(received.data());
            let before = sink.values.len();
            decoder.decode(frame, &|| interface.clone(), sink)?;
            if frame.kind == Kind::Error {
                // An error frame is no sign of life.
                sink.values.truncate(before);
                if received.id_word() & BUS_OFF != 0 {
                    let cause = "the controller is bus-off, and restarts only if restart-ms is set";
                    return Err(io::Error::new(ErrorKind::NetworkDown, cause).into());
                }
            }
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        self.decoder.warnings()
    }
}
