//! CAN frames from an ASAM MDF 4 bus log, sorted or not, finished or as a logger left it.

mod block;
mod data;
mod layout;
mod records;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use onset::Time;

use super::{Frame, Kind, Log};
use crate::csv::Next;
use crate::{Error, Result};
use block::{Blocks, invalid};
use records::Records;

/// Among the steps that finishing a file still needs: the length of the last data block.
const LENGTH_UNWRITTEN: u8 = 0x04;

/// The frames that are looked at to tell how buses are counted.
const GLANCE: usize = 4096;

pub(crate) struct Mf4 {
    name: String,
    /// Each data group that has not ended, with its next frame once that is read.
    groups: Vec<(Records, Option<Frame>)>,
    is_cut: bool,
    /// Whether its buses count from zero, as python-can's do, and not from one as the standard says.
    counts_from_zero: bool,
}

impl Mf4 {
    pub fn open(name: &str, file: File) -> Result<Self> {
        let second = file.try_clone().map_err(|error| Error::new(name, error))?;
        let (mut start, mut frame) = (Self::start(name, second, true)?, Frame::new());
        // Counted from zero, bus 0 is given as 1.
        let mut buses = (0..GLANCE).map_while(|_| {
            (start.next(&mut frame).ok()? == Next::Row).then_some((frame.interface, frame.kind))
        });
        Self::start(name, file, buses.any(|bus| bus == (1, Kind::Data)))
    }

    fn start(name: &str, file: File, counts_from_zero: bool) -> Result<Self> {
        let groups = Self::groups(file).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                Error::new(name, "the file ends before its channels are described")
            }
            _ => Error::new(name, error),
        })?;
        let groups = groups.into_iter().map(|group| (group, None)).collect();
        Ok(Self { name: name.into(), groups, is_cut: false, counts_from_zero })
    }

    fn groups(file: File) -> io::Result<Vec<Records>> {
        let mut identity = [0; 64];
        file.read_exact_at(&mut identity, 0)?;
        if identity[8] != b'4' {
            return Err(invalid("only version 4 of MDF is read"));
        }
        let blocks = Blocks::new(file)?;
        let (header, mut groups) = (blocks.at(64)?, Vec::new());
        for group in blocks.chain(header.link(0)) {
            groups.extend(Records::open(&blocks, &group?, header.field(0, 8) as Time)?);
        }
        let last = groups.iter_mut().max_by_key(|group| group.data.last_start());
        let last = last.ok_or_else(|| {
            invalid("it holds no CAN frames; signals that are already decoded are not read")
        })?;
        if identity[60] & LENGTH_UNWRITTEN != 0 {
            last.data.extend_to(blocks.length);
        }
        Ok(groups)
    }
}

impl Log for Mf4 {
    fn next(&mut self, frame: &mut Frame) -> Result<Next> {
        while let Some(at) = self.groups.iter().position(|(_, next)| next.is_none()) {
            let (records, next) = &mut self.groups[at];
            if records.next(frame).map_err(|error| Error::new(&self.name, error))? {
                *next = Some(*frame);
            } else {
                self.is_cut |= records.data.is_cut || records.data.has_remnant();
                self.groups.remove(at);
            }
        }
        let waiting = self.groups.iter_mut().map(|(_, next)| next);
        match waiting.min_by_key(|next| next.as_ref().map(|next| next.time)).and_then(Option::take)
        {
            Some(next) => *frame = next,
            None if std::mem::take(&mut self.is_cut) => return Err(Error::cut_off(&self.name)),
            None => return Ok(Next::End),
        }
        frame.interface = frame.interface.saturating_add(self.counts_from_zero.into());
        if frame.interface == 0 && frame.kind == Kind::Data {
            return Err(Error::new(
                &self.name,
                "a bus 0 begins late, so the others' numbers are unclear; save it as BLF",
            ));
        }
        Ok(Next::Row)
    }
}
