//! The files and pipes of one recording, merged by time.

use std::time::Instant;

use onset::{SECOND, Time};

use crate::liveness::Liveness;
use crate::mapping::Mapping;
use crate::rest::Rest;
use crate::stream::wait_for;
use crate::timeline::{Pause, YEAR};
use crate::track::Track;
use crate::{Result, Value};

/// The most values that one read gives. So few stay in the L1 cache through their mapping.
const MOST: usize = 512;
/// The longest that one read waits for a pipe.
const PATIENCE: Time = SECOND / 10;

pub(crate) struct Merge {
    pub tracks: Vec<Track>,
    pub liveness: Liveness,
    pub rest: Rest,
    restarts: u64,
    time: Option<Time>,
}

impl Merge {
    pub fn new(tracks: Vec<Track>, liveness: Liveness) -> Self {
        Self { tracks, liveness, rest: Rest::default(), restarts: 0, time: None }
    }

    /// Appends the next values of signals, and returns false once there will be no more.
    pub fn read(&mut self, mapping: &mut Mapping, out: &mut Vec<Value>) -> Result<bool> {
        self.fill(mapping);
        if let Some(pipe) = self.tracks.iter().find(|track| track.is_pending()) {
            let start = Instant::now();
            if let Some(pipe) = pipe.feed.pipe().filter(|_| self.liveness.is_live()) {
                self.rest.take_from_pipe(pipe);
            }
            wait_for(pipe.feed.pipe(), PATIENCE);
            let is_overdue = self.liveness.waited(start.elapsed().as_nanos() as Time);
            self.fill(mapping);
            if is_overdue && self.tracks.iter().any(Track::is_pending) {
                out.push(Value::mark(0, Value::GAP));
                return Ok(true);
            }
        }
        let more = self.merge(out);
        let mut duration = 0;
        if self.tracks.iter().any(|track| track.feed.pipe().is_some()) && !out.is_empty() {
            for value in out.iter() {
                let before = self.time.replace(value.time).unwrap_or(value.time);
                duration += value.time.saturating_sub(before).clamp(0, SECOND);
            }
            self.liveness.received(duration);
        }
        more
    }

    pub fn warnings(&self) -> Vec<String> {
        let starts = || self.tracks.iter().filter_map(|track| track.start);
        let is_apart = starts()
            .max()
            .zip(starts().min())
            .is_some_and(|(last, first)| last.abs_diff(first) > YEAR as u64);
        let apart = is_apart
            .then(|| "the inputs start over a year apart, so they are not on one clock".into());
        self.tracks.iter().flat_map(Track::warnings).chain(apart).collect()
    }

    /// Reads each track until it has values ready. An endless supply of none is left after a while.
    fn fill(&mut self, mapping: &mut Mapping) {
        let (is_live, silence) = (self.liveness.is_live(), self.liveness.silence());
        let if_empty = if is_live || silence >= PATIENCE { Pause::Long } else { Pause::Short };
        for track in &mut self.tracks {
            let waited = (is_live && track.feed.pipe().is_some()).then_some(silence);
            let mut tries = 0..64;
            while track.is_pending()
                && tries.next().is_some()
                && track.read(mapping, if_empty, waited)
            {}
        }
    }

    /// Takes the earliest values, until a track has none ready.
    fn merge(&mut self, out: &mut Vec<Value>) -> Result<bool> {
        while out.len() < MOST {
            let (mut first, mut second) = (None, None);
            for (at, track) in self.tracks.iter_mut().enumerate() {
                match track.order().map(|order| (order, at)) {
                    None if !track.has_ended => return Ok(true),
                    None => track.failure.take().map_or(Ok(()), Err)?,
                    next if first.is_none() || next < first => (first, second) = (next, first),
                    next if second.is_none() || next < second => second = next,
                    _ => {}
                }
            }
            let Some(((restarts, _), at)) = first else { return Ok(false) };
            let track = &mut self.tracks[at];
            let ready = track.timeline.ready();
            if ready[0].signal == Value::RESTART {
                out.extend((restarts > self.restarts).then_some(ready[0]));
                (track.restarts, self.restarts) = (restarts, self.restarts.max(restarts));
                track.timeline.consume(1);
                continue;
            }
            let is_next = |value: &&Value| {
                value.signal != Value::RESTART
                    && second.is_none_or(|second| ((restarts, value.time), at) < second)
            };
            let count = ready.iter().take(MOST - out.len()).take_while(is_next).count();
            out.extend_from_slice(&ready[..count]);
            track.timeline.consume(count);
        }
        Ok(true)
    }
}
