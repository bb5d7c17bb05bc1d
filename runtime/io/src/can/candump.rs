//! What `candump` writes: its log (`-l`, `-L`), or its screen output with times (`-ta`, `-tz`).

use std::os::fd::BorrowedFd;

use super::{Frame, Kind, Log, MAX_LENGTH, number};
use crate::csv::{Next, decimal};
use crate::lines::{Lines, words};
use crate::{Result, Stream, TimeUnit};

/// SocketCAN's mark of an error frame, in the identifier.
const ERROR: u32 = 0x2000_0000;
const MAX_INTERFACES: usize = 256;

pub(crate) struct Candump {
    stream: Stream,
    lines: Lines,
    interfaces: Vec<Vec<u8>>,
    /// How far the stamps have failed to rise, as those of `candump -td` do, and the last of them.
    stalls: u32,
    last: onset::Time,
}

impl Candump {
    pub fn new(stream: Stream) -> Self {
        Self {
            lines: Lines::new(stream.name()),
            stream,
            interfaces: Vec::new(),
            stalls: 0,
            last: 0,
        }
    }

    /// Whether `line` is one of a log, or would be if it had a time.
    pub fn fits(line: &[u8]) -> bool {
        let timed = [b"(0) ", line].concat();
        [line, &timed].iter().any(|line| parse(line, &mut Vec::new(), &mut Frame::new()).is_some())
    }
}

impl Log for Candump {
    #[inline]
    fn next(&mut self, frame: &mut Frame) -> Result<Next> {
        loop {
            match self.lines.advance(|buffer| self.stream.read(buffer))? {
                Next::Row => {}
                other => return Ok(other),
            }
            let line = self.lines.line();
            match parse(line, &mut self.interfaces, frame) {
                // Whether a short payload is whole cannot be told.
                Some(())
                    if self.lines.is_cut()
                        && frame.length
                            < if line.windows(2).any(|pair| pair == b"##") {
                                MAX_LENGTH
                            } else {
                                8
                            } =>
                {
                    return self.lines.refuse("a whole line");
                }
                Some(()) if line.starts_with(b"(000.") => {
                    let is_later = frame.time > std::mem::replace(&mut self.last, frame.time);
                    self.stalls =
                        if is_later { self.stalls.saturating_sub(1) } else { self.stalls + 2 };
                    return if self.stalls < 30 {
                        Ok(Next::Row)
                    } else {
                        self.lines.refuse("stamped with a time, but with a step; use candump -L")
                    };
                }
                Some(()) => return Ok(Next::Row),
                None if line.starts_with(b"DROPCOUNT") => {
                    frame.kind = Kind::Lost;
                    return Ok(Next::Row);
                }
                None if line.starts_with(b"#") || line.starts_with(b"//") => {}
                // A note, or the end of a line.
                None if self.interfaces.is_empty() && !Self::fits(line) => {}
                None if line.starts_with(b"(") => return self.lines.refuse("a CAN frame"),
                None => return self.lines.refuse("a CAN frame with a time; use candump -L"),
            }
        }
    }

    fn interface(&self, number: u16) -> String {
        String::from_utf8_lossy(&self.interfaces[usize::from(number)]).into()
    }

    fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.stream.pipe()
    }

    fn has_wall_clock(&self) -> bool {
        true
    }
}

/// The first word, and what follows it.
#[inline]
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().position(|&byte| byte <= b' ' || byte == b'#').unwrap_or(text.len()))
}

/// `(1.5) can0 123#0011`, `… 123##10011` for FD, `… 123#R`, or `(1.5) can0 123 [2] 00 11`.
#[inline]
fn parse(line: &[u8], interfaces: &mut Vec<Vec<u8>>, frame: &mut Frame) -> Option<()> {
    let close = memchr::memchr(b')', line)?;
    let time = decimal(line[..close].strip_prefix(b"(")?, TimeUnit::S)?;
    frame.time = time.try_into().ok()?;
    let (interface, rest) = split_word(&line[close + 1..]);
    let (id_text, rest) = split_word(rest);
    let id = number(id_text, 16).filter(|_| matches!(id_text.len(), 3 | 8))?;
    frame.set_id(id, id_text.len() > 3);
    (frame.kind, frame.length) = (if id & ERROR == 0 { Kind::Data } else { Kind::Error }, 0);
    match rest {
        [b'#', b'R' | b'r', ..] => frame.kind = Kind::Remote,
        [b'#', b'#', _, payload @ ..] | [b'#', payload @ ..] => read_packed(payload, frame)?,
        _ => read_spaced(rest, frame)?,
    }
    let known = interfaces.iter().position(|known| known.iter().eq(interface));
    frame.interface = known.or_else(|| {
        let at = Some(interfaces.len()).filter(|&at| at < MAX_INTERFACES)?;
        interfaces.push(interface.into());
        Some(at)
    })? as u16;
    Some(())
}

#[inline]
fn read_packed(mut payload: &[u8], frame: &mut Frame) -> Option<()> {
    while let [high, low, rest @ ..] = payload
        && let Some(byte) = number(&[*high, *low], 16)
    {
        *frame.data[..MAX_LENGTH].get_mut(frame.length)? = byte as u8;
        (frame.length, payload) = (frame.length + 1, rest);
    }
    // A raw length code or a direction may follow.
    matches!(payload, [] | [b' ', b'R' | b'T'] | [b'_', _] | [b'_', _, b' ', _]).then_some(())
}

fn read_spaced(rest: &[u8], frame: &mut Frame) -> Option<()> {
    let mut words = words(rest).peekable();
    let length = number(words.next()?.strip_prefix(b"[")?.strip_suffix(b"]")?, 10)? as usize;
    if words.peek().is_some_and(|word| *word == b"remote") {
        frame.kind = Kind::Remote;
        return Some(());
    }
    for byte in frame.data[..MAX_LENGTH].get_mut(..length)? {
        *byte = number(words.next().filter(|word| word.len() == 2)?, 16)? as u8;
    }
    frame.length = length;
    Some(())
}
