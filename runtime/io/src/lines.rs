//! Splits bytes into lines, in fixed storage, resuming wherever the bytes ran out.

use std::ops::Range;

use crate::csv::Next;
use crate::error::{Reach, quoted};
use crate::{Error, Result};

/// The longest line of a log or a device.
const LONGEST: usize = 1 << 16;

pub(crate) struct Lines {
    name: String,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    line: Range<usize>,
    /// Line feeds before this line, and up to its end.
    numbers: [u64; 2],
    is_cut: bool,
    /// Whether the rest of a line that was too long is still to come.
    is_skipping: bool,
    has_ended: bool,
}

impl Lines {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            buffer: vec![0; 2 * LONGEST].into(),
            unread: 0..0,
            line: 0..0,
            numbers: [0; 2],
            is_cut: false,
            is_skipping: false,
            has_ended: false,
        }
    }

    /// Moves to the next line that is not blank. `fill` reads as [`Stream::read`](crate::Stream) does.
    #[inline]
    pub fn advance<E: From<Error>>(
        &mut self,
        mut fill: impl FnMut(&mut [u8]) -> std::result::Result<Option<usize>, E>,
    ) -> std::result::Result<Next, E> {
        loop {
            let Range { start, end } = self.unread;
            // A power cut leaves zeros where the file system had not yet written.
            let found = memchr::memchr3(b'\n', b'\r', 0, &self.buffer[start..end]);
            if let Some(length) = found.or((self.has_ended && start < end).then_some(end - start)) {
                let ending = found.map_or(0, |_| self.buffer[start + length]);
                (self.line, self.is_cut) = (start..start + length, ending == 0);
                self.unread.start = end.min(start + length + 1);
                self.numbers = [self.numbers[1], self.numbers[1] + u64::from(ending == b'\n')];
                if !std::mem::take(&mut self.is_skipping) && !self.line().is_empty() {
                    return Ok(Next::Row);
                }
            } else if self.has_ended {
                return Ok(Next::End);
            } else if end - start > LONGEST {
                self.unread = 0..0;
                if !std::mem::replace(&mut self.is_skipping, true) {
                    self.numbers[0] = self.numbers[1];
                    return Err(Error::of_one_row(self.place(), "it is longer than 64 KiB").into());
                }
            } else {
                self.buffer.copy_within(start..end, 0);
                self.unread = 0..end - start;
                let Some(read) = fill(&mut self.buffer[end - start..])? else {
                    return Ok(Next::Pending);
                };
                (self.unread.end, self.has_ended) = (self.unread.end + read, read == 0);
            }
        }
    }

    /// The line, without its padding.
    #[inline]
    pub fn line(&self) -> &[u8] {
        self.buffer[self.line.clone()].trim_ascii()
    }

    /// Whether the line has no end, so that it may be a part of one.
    #[inline]
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    fn place(&self) -> String {
        format!("{}, line {}", self.name, self.numbers[0] + 1)
    }

    /// Fails because the line is not what was `expected`.
    #[cold]
    pub fn refuse<T>(&self, expected: &str) -> Result<T> {
        let error = Error::new(self.place(), format!("{} is not {expected}", quoted(self.line())));
        Err(error.reaching(if self.is_cut { Reach::Cut } else { Reach::Row }))
    }
}

/// The words of a line.
#[inline]
pub(crate) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
