//! The frames of one data group, whose channel groups' records may take turns.

use std::collections::VecDeque;
use std::io;

use onset::Time;

use super::block::{Block, Blocks, invalid};
use super::data::Data;
use super::layout::{Layout, Payload};
use crate::bytes::little;
use crate::can::Frame;

/// The most frames that may wait for their bytes, or the reverse.
const MOST_WAITING: usize = 1 << 16;

/// A channel group.
struct Group {
    id: u64,
    address: u64,
    /// A record's size. `None` if each states its own, and holds the bytes of another group's frame.
    size: Option<usize>,
    layout: Option<Layout>,
    number: u64,
    /// The blocks that hold its frames' bytes, if they are in none of the groups.
    bytes: Option<Data>,
    /// Frames that wait for this group's bytes, and its bytes that wait for frames.
    waiting: [VecDeque<Frame>; 2],
    /// Whether a CAN group refers to it.
    is_referred_to: bool,
}

pub(super) struct Records {
    pub data: Data,
    id_size: usize,
    groups: Vec<Group>,
    start: Time,
}

impl Records {
    /// `None` for a data group that holds no CAN frames.
    pub fn open(blocks: &Blocks, data_group: &Block, start: Time) -> io::Result<Option<Self>> {
        let (mut groups, mut address) = (Vec::new(), data_group.link(1));
        for group in blocks.chain(address) {
            let group = group?;
            let is_variable = group.field(16, 2) & 1 != 0;
            groups.push(Group {
                id: group.field(0, 8),
                address: std::mem::replace(&mut address, group.link(0)),
                size: (!is_variable).then(|| (group.field(24, 4) + group.field(28, 4)) as usize),
                layout: Layout::of(blocks, &group)?,
                number: 0,
                bytes: None,
                waiting: Default::default(),
                is_referred_to: false,
            });
        }
        if groups.iter().all(|group| group.layout.is_none()) {
            return Ok(None);
        }
        let id_size = data_group.field(0, 1) as usize;
        if id_size > 8 || (id_size == 0 && groups[0].size.is_none_or(|size| size == 0)) {
            return Err(invalid("a block is damaged"));
        }
        for at in 0..groups.len() {
            if let Some(Payload::Apart { address, .. }) =
                groups[at].layout.as_ref().map(|layout| layout.payload)
            {
                match groups.iter_mut().find(|group| group.address == address) {
                    Some(group) => group.is_referred_to = true,
                    None => groups[at].bytes = Some(Data::open(blocks, address)?),
                }
            }
        }
        Ok(Some(Self { data: Data::open(blocks, data_group.link(2))?, id_size, groups, start }))
    }

    /// Reads the next frame into `frame`, and returns false at the end.
    pub fn next(&mut self, frame: &mut Frame) -> io::Result<bool> {
        loop {
            let Some(id) = self.data.take(self.id_size)? else { return Ok(false) };
            let id = little(id, 0, self.id_size);
            let Some(mut at) =
                self.groups.iter().position(|group| group.id == id || self.id_size == 0)
            else {
                self.data.is_cut |= id == 0;
                return if id == 0 {
                    Ok(false)
                } else {
                    Err(invalid("a record is of no known group"))
                };
            };
            let group = &mut self.groups[at];
            let size = match group.size {
                None => self.data.take(4)?.map(|size| little(size, 0, 4) as usize),
                size => size,
            };
            let Some(record) = size.map(|size| self.data.take(size)).transpose()?.flatten() else {
                self.data.is_cut |= self.id_size > 0;
                return Ok(false);
            };
            group.number += 1;
            match &group.layout {
                Some(layout) => {
                    layout.read(record, group.number - 1, self.start, frame);
                    let Payload::Apart { address, offset_at, offset_size } = layout.payload else {
                        return Ok(true);
                    };
                    if let Some(bytes) = &mut group.bytes {
                        let is_whole =
                            read_apart(bytes, little(record, offset_at, offset_size), frame)?;
                        self.data.is_cut |= !is_whole;
                        return Ok(is_whole);
                    }
                    at = self
                        .groups
                        .iter()
                        .position(|group| group.address == address)
                        .expect("found at the start");
                    self.groups[at].waiting[0].push_back(*frame);
                }
                None if group.is_referred_to => {
                    frame.set_data(record);
                    group.waiting[1].push_back(*frame);
                }
                None => continue,
            }
            // They are paired by order, since a logger that was not shut down has not written the offsets.
            let [frames, payloads] = &mut self.groups[at].waiting;
            if let (Some(first), Some(payload)) = (frames.front(), payloads.front()) {
                *frame = Frame {
                    length: first.length.min(payload.length),
                    data: payload.data,
                    ..*first
                };
                frames.pop_front();
                payloads.pop_front();
                return Ok(true);
            } else if frames.len() + payloads.len() > MOST_WAITING {
                return Err(invalid("its frames' bytes are too far from their frames"));
            }
        }
    }
}

/// Reads the bytes at `offset`, each run of which follows its length. False if they are cut off.
fn read_apart(bytes: &mut Data, offset: u64, frame: &mut Frame) -> io::Result<bool> {
    let skipped = offset
        .checked_sub(bytes.position)
        .ok_or_else(|| invalid("its frames' bytes are out of order"))?;
    let skipped = usize::try_from(skipped).unwrap_or(usize::MAX).min(usize::MAX - 4);
    let Some(length) = bytes.take(skipped + 4)?.map(|taken| little(taken, skipped, 4)) else {
        return Ok(false);
    };
    let Some(payload) = bytes.take(length as usize)? else { return Ok(false) };
    frame.set_data(&payload[..payload.len().min(frame.length)]);
    Ok(true)
}
