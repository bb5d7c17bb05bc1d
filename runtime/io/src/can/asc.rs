//! Vector's text log.

use std::os::fd::BorrowedFd;

use onset::Time;

use super::{Frame, Kind, Log, MAX_LENGTH, number};
use crate::csv::{Next, decimal};
use crate::lines::{Lines, words};
use crate::{Result, Stream, TimeUnit};

pub(crate) struct Asc {
    stream: Stream,
    lines: Lines,
    base: u8,
    /// Whether each time counts from the event before, whose time this then is.
    previous: Option<Time>,
}

/// What a line with a time holds.
enum Event {
    Frame,
    /// Statistics, a change of state, or another kind of bus.
    Other,
}

impl Asc {
    pub fn new(stream: Stream) -> Self {
        Self { lines: Lines::new(stream.name()), stream, base: 16, previous: None }
    }

    /// Whether `line` is the one that every such log's header has.
    pub fn fits(line: &[u8]) -> bool {
        settings(line).is_some()
    }
}

/// The base of the numbers and whether times are relative, from `base hex  timestamps absolute`.
fn settings(line: &[u8]) -> Option<(u8, bool)> {
    let line = line.to_ascii_lowercase();
    let (base, rest) = match words(&line).collect::<Vec<_>>()[..] {
        [b"base", b"hex", ref rest @ ..] => (16, rest.to_vec()),
        [b"base", b"dec", ref rest @ ..] => (10, rest.to_vec()),
        _ => return None,
    };
    Some((base, rest.contains(&&b"relative"[..])))
}

impl Log for Asc {
    #[inline]
    fn next(&mut self, frame: &mut Frame) -> Result<Next> {
        loop {
            match self.lines.advance(|buffer| self.stream.read(buffer))? {
                Next::Row => {}
                other => return Ok(other),
            }
            let (line, is_cut) = (self.lines.line(), self.lines.is_cut());
            let mut words = words(line);
            let time = words.next().and_then(|word| decimal(word, TimeUnit::S)?.try_into().ok());
            let Some(time) = time else {
                if let Some((base, is_relative)) = settings(line) {
                    (self.base, self.previous) = (base, is_relative.then_some(0));
                }
                continue;
            };
            frame.time = self.previous.unwrap_or(0).saturating_add(time);
            self.previous = self.previous.map(|_| frame.time);
            match parse(words, self.base, frame) {
                Some(Event::Frame) if !is_cut || self.base == 16 => return Ok(Next::Row),
                Some(Event::Other) if !is_cut => {}
                _ => return self.lines.refuse("a whole CAN frame"),
            }
        }
    }

    fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.stream.pipe()
    }
}

/// `1 123x Rx d 2 00 11 …`, or `CANFD 1 Rx 123 [name] brs esi dlc length 00 11 …`.
#[inline]
fn parse<'a>(
    mut words: impl Iterator<Item = &'a [u8]>,
    base: u8,
    frame: &mut Frame,
) -> Option<Event> {
    let first = words.next()?;
    let is_fd = first == b"CANFD";
    let Some(channel) = number(if is_fd { words.next()? } else { first }, 10) else {
        return Some(Event::Other);
    };
    (frame.interface, frame.kind, frame.length) = (channel.try_into().ok()?, Kind::Data, 0);
    let [a, b] = [words.next()?, words.next().unwrap_or_default()];
    let (id, direction) = if is_fd { (b, a) } else { (a, b) };
    if id.eq_ignore_ascii_case(b"ErrorFrame") {
        frame.kind = Kind::Error;
        return Some(Event::Frame);
    }
    if !direction.eq_ignore_ascii_case(b"Rx") && !direction.eq_ignore_ascii_case(b"Tx") {
        return Some(Event::Other);
    }
    let digits = id.strip_suffix(b"x").or(id.strip_suffix(b"X"));
    frame.set_id(number(digits.unwrap_or(id), base)?, digits.is_some());
    let length = if is_fd {
        // The message's name is there only if the logger had a DBC.
        let flags = if matches!(words.next()?, b"0" | b"1") { 1 } else { 2 };
        let (code, length) = (number(words.nth(flags)?, 16)?, number(words.next()?, 10)?);
        frame.kind = if length == 0 && code > 0 { Kind::Remote } else { Kind::Data };
        length
    } else if words.next()?.eq_ignore_ascii_case(b"r") {
        frame.kind = Kind::Remote;
        0
    } else {
        number(words.next()?, 16)?.min(8)
    };
    frame.length = length as usize;
    for byte in frame.data[..MAX_LENGTH].get_mut(..frame.length)? {
        let word = words.next().filter(|word| base == 10 || word.len() == 2)?;
        *byte = number(word, base)?.try_into().ok()?;
    }
    Some(Event::Frame)
}
