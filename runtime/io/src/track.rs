//! One file or pipe of a recording, with its values in order.

use onset::seconds;

use crate::csv::Next;
use crate::error::Reach;
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
use crate::timeline::{Live, Pause, Timeline};
use crate::{Error, Value};

/// The fewest values that are read at once.
const CHUNK: usize = 2048;

pub(crate) struct Track {
    name: String,
    pub feed: Box<dyn Feed>,
    pub timeline: Timeline,
    /// The time of its first value.
    pub start: Option<onset::Time>,
    pub has_ended: bool,
    /// Why it ended, which is told once the values before that are given.
    pub failure: Option<Error>,
    /// How often its clock was set back. Files of one recording are set back together.
    pub restarts: u64,
    /// The first row that was skipped, and how many were.
    skipped: Option<(Error, u64)>,
}

impl Track {
    pub fn new(name: String, feed: Box<dyn Feed>) -> Self {
        let timeline = Timeline::new();
        Self {
            name,
            feed,
            timeline,
            start: None,
            has_ended: false,
            failure: None,
            restarts: 0,
            skipped: None,
        }
    }

    /// Whether it has no value ready, but may yet have.
    pub fn is_pending(&self) -> bool {
        self.timeline.ready().is_empty() && !self.has_ended
    }

    /// The place of the next value among those of other tracks.
    pub fn order(&self) -> Option<(u64, onset::Time)> {
        let next = self.timeline.ready().first()?;
        Some((self.restarts + u64::from(next.signal == Value::RESTART), next.time))
    }

    /// Reads one chunk. `if_empty` is what an empty pipe means, and `waited` is set while it is live.
    /// True if there may be more at once.
    pub fn read(
        &mut self,
        mapping: &mut Mapping,
        if_empty: Pause,
        waited: Option<onset::Time>,
    ) -> bool {
        self.timeline.compact();
        let values = &mut self.timeline.values;
        // As many as are held, so that moving those is a small part of the work.
        let enough = values.len() + values.len().max(CHUNK);
        let pause = match self.feed.read(&mut Sink { mapping, values, enough }) {
            Ok(Next::Row) => Pause::None,
            Ok(Next::Pending) => if_empty,
            Ok(Next::End) => Pause::End,
            Err(error)
                if error.reach() == Reach::Cut || (error.is_of_one_row() && waited.is_some()) =>
            {
                self.skipped.get_or_insert((error, 0)).1 += 1;
                Pause::None
            }
            Err(error) => {
                self.failure = Some(error);
                Pause::End
            }
        };
        self.has_ended = pause == Pause::End;
        let live = waited.map(|waited| Live { waited, is_wall_clock: self.feed.has_wall_clock() });
        self.timeline.settle(pause, live);
        self.start = self.start.or(self.order().map(|(_, time)| time));
        pause == Pause::None
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let skipped = self.skipped.iter().map(|(first, count)| match first.reach() {
            Reach::Cut if *count == 1 => format!("left out a part that is cut off: {first}"),
            _ => format!("skipped {count} cut or garbled rows; the first: {first}"),
        });
        let restamped = self.timeline.restamped.map(|(count, first)| {
            format!(
                "{}: {count} records were stamped far from their neighbours, and took their time; the first at {} s",
                self.name,
                seconds(first)
            )
        });
        skipped.chain(restamped).chain(self.feed.warnings())
    }
}
