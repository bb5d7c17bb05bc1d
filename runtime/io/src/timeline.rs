//! Puts one input's values in order of time, and tells a wrong stamp from a jump of the clock.

use onset::{SECOND, Time};

use crate::Value;
use crate::signal::sort;

/// Values this far out of order are sorted. A longer step is a wrong stamp or a jump.
const DISORDER: Time = SECOND;
/// How far ahead of the time that was waited a live stamp may be.
const LIVE_LEAD: Time = SECOND / 4;
/// No recording is so long.
pub(crate) const YEAR: Time = 365 * 24 * 3600 * SECOND;
/// The most records in a row whose stamps may be wrongly ahead.
const MOST_WRONG: usize = 4;
/// The most values that are held back, which bounds the memory at any rate.
const MOST_HELD: usize = 1 << 17;

/// Why no more values are at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// There are more to read.
    None,
    /// A pipe is empty for the moment.
    Short,
    /// A pipe is live, or has been empty for a while.
    Long,
    /// The input has ended.
    End,
}

/// What a live pipe adds to the judgement of a stamp.
#[derive(Clone, Copy)]
pub(crate) struct Live {
    /// The time that was waited since its last values.
    pub waited: Time,
    /// Whether the stamps are the wall clock's, which can be stepped while time runs on.
    pub is_wall_clock: bool,
}

/// `values` holds, in turn: those given, those ready, those held back to be sorted, and those whose
/// stamps wait for the next to be judged by.
pub(crate) struct Timeline {
    pub values: Vec<Value>,
    given: usize,
    ready: usize,
    checked: usize,
    /// The latest stamp that is believed.
    clock: Option<Time>,
    needs_sort: bool,
    has_had_disorder: bool,
    /// Undoes the steps of the wall clock.
    shift: Time,
    /// Records whose stamp was wrong, and the time that the first was given instead.
    pub restamped: Option<(u64, Time)>,
}

impl Timeline {
    pub fn new() -> Self {
        Self {
            values: Vec::with_capacity(1 << 13),
            given: 0,
            ready: 0,
            checked: 0,
            clock: None,
            needs_sort: false,
            has_had_disorder: false,
            shift: 0,
            restamped: None,
        }
    }

    pub fn ready(&self) -> &[Value] {
        &self.values[self.given..self.ready]
    }

    pub fn consume(&mut self, count: usize) {
        self.given += count;
    }

    /// Makes room for more values.
    pub fn compact(&mut self) {
        self.values.drain(..self.given);
        (self.ready, self.checked) = (self.ready - self.given, self.checked - self.given);
        self.given = 0;
    }

    /// Judges the values that were appended, and makes ready those that nothing can precede.
    pub fn settle(&mut self, pause: Pause, live: Option<Live>) {
        let lead = live.map_or(DISORDER, |live| live.waited.saturating_add(LIVE_LEAD));
        while self.checked < self.values.len()
            && let Some(mut clock) = self.clock.or_else(|| self.judge_first(pause))
        {
            let (mut checked, shift) = (self.checked, self.shift);
            for value in &mut self.values[checked..] {
                // Most values have the time of the one before.
                if (value.time, shift) == (clock, 0) {
                    checked += 1;
                    continue;
                }
                let time = value.time.saturating_add(shift);
                if !(-DISORDER..=lead).contains(&time.saturating_sub(clock)) {
                    break;
                }
                self.needs_sort |= time < clock;
                (value.time, clock) = (time, clock.max(time));
                checked += 1;
            }
            (self.clock, self.checked) = (Some(clock), checked);
            if self.checked < self.values.len() && !self.judge_leap(clock, pause, live) {
                break;
            }
        }
        self.sort_held();
        let held = &self.values[self.ready..self.checked];
        let horizon = self.clock.unwrap_or(0).saturating_sub(DISORDER);
        self.ready += match pause {
            Pause::Long | Pause::End => held.len(),
            Pause::Short if !self.has_had_disorder => held.len(),
            _ => held.partition_point(|value| value.time < horizon),
        }
        .max(held.len().saturating_sub(MOST_HELD));
    }

    fn sort_held(&mut self) {
        if std::mem::take(&mut self.needs_sort) {
            self.has_had_disorder = true;
            sort(&mut self.values[self.ready..self.checked]);
        }
    }

    /// The clock to start with, once a second stamp shows whether the first is far ahead, or is from
    /// before the logger had the date.
    #[cold]
    fn judge_first(&mut self, pause: Pause) -> Option<Time> {
        let stamp = self.values[0].time;
        match self
            .values
            .iter()
            .position(|value| value.time != stamp)
            .map(|after| (after, self.values[after].time))
        {
            Some((after, next)) if !(-DISORDER..YEAR).contains(&next.saturating_sub(stamp)) => {
                self.values[..after].iter_mut().for_each(|value| value.time = next);
                self.restamped = Some((1, next));
                Some(next)
            }
            None if pause != Pause::End && self.values.len() < MOST_HELD => None,
            _ => Some(stamp),
        }
    }

    /// Decides on a record that is far from the clock, by those after it. False if they have yet to come.
    #[cold]
    fn judge_leap(&mut self, clock: Time, pause: Pause, live: Option<Live>) -> bool {
        let waiting = &mut self.values[self.checked..];
        let (stamp, count) = (waiting[0].time, waiting.len());
        let time = stamp.saturating_add(self.shift);
        let needed = if time > clock { MOST_WRONG } else { 1 };
        let starts = (1..count).filter(|&at| waiting[at].time != waiting[at - 1].time);
        let starts: heapless::Vec<usize, MOST_WRONG> = starts.take(needed).collect();
        let comes_back = |after: &usize| {
            let next = waiting[*after].time.saturating_add(self.shift);
            let is_nearer = next.abs_diff(clock) < next.abs_diff(time);
            next >= clock.saturating_sub(DISORDER)
                && (is_nearer || next < time.saturating_sub(DISORDER))
                && (time < clock || next < time)
        };
        let back = starts.iter().copied().find(comes_back);
        let is_known = back.is_some()
            || starts.len() == needed
            || (pause == Pause::Long && !starts.is_empty());
        if !is_known && pause != Pause::End && count < MOST_HELD {
            return false;
        }
        if let Some(after) = back {
            // Its place in the input tells its time better than its stamp does.
            waiting[..after].iter_mut().for_each(|value| value.time = clock);
            self.checked += after;
            self.restamped.get_or_insert((0, clock)).0 += 1;
        } else if let Some(live) = live.filter(|live| live.is_wall_clock) {
            self.shift = clock.saturating_add(live.waited).saturating_sub(stamp);
        } else {
            if time < clock {
                self.sort_held();
                self.values.insert(self.checked, Value::mark(time, Value::RESTART));
                self.checked += 1;
                self.ready = self.checked;
            }
            self.clock = Some(time);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Time = 1_000_000;

    /// The milliseconds that come out for those that go in one at a time, with -1 for a restart.
    fn ordered(stamps: &[Time], live: Option<Live>) -> Vec<Time> {
        let (mut timeline, mut times) = (Timeline::new(), Vec::new());
        let pause = if live.is_some() { Pause::Long } else { Pause::None };
        for (at, stamp) in stamps.iter().enumerate() {
            timeline.compact();
            timeline.values.push(Value::new(stamp * MS, 0, 0.0));
            timeline.settle(if at + 1 == stamps.len() { Pause::End } else { pause }, live);
            let time = |value: &Value| if value.is_sample() { value.time / MS } else { -1 };
            times.extend(timeline.ready().iter().map(time));
            timeline.consume(timeline.ready().len());
        }
        times
    }

    #[test]
    fn one_wrong_stamp_does_not_move_the_clock() {
        assert_eq!(ordered(&[9000, 9010, 15020, 9030], None), [9000, 9010, 9010, 9030]);
        assert_eq!(ordered(&[15000, 9010, 9020], None), [9010, 9010, 9020]);
        assert_eq!(ordered(&[0, 1 << 40], None), [1 << 40; 2]);
        assert_eq!(
            ordered(&[9000, 9010, 15020, 15030, 9040], None),
            [9000, 9010, 9010, 9010, 9040]
        );
        assert_eq!(ordered(&[9000, 9010, 0, 9030], None), [9000, 9010, 9010, 9030]);
        assert_eq!(ordered(&[0, 5000, 16000, 10000, 15000], None), [0, 5000, 5000, 10000, 15000]);
    }

    #[test]
    fn a_jump_that_the_next_stamp_confirms_is_believed() {
        assert_eq!(ordered(&[0, 10, 60000, 60010], None), [0, 10, 60000, 60010]);
        assert_eq!(ordered(&[9000, 9010, 0, 10], None), [9000, 9010, -1, 0, 10]);
        assert_eq!(ordered(&[0, 5000, 10000], None), [0, 5000, 10000]);
    }

    #[test]
    fn slight_disorder_is_sorted() {
        assert_eq!(ordered(&[0, 300, 600, 100, 400, 2000], None), [0, 100, 300, 400, 600, 2000]);
    }

    #[test]
    fn a_step_of_a_live_wall_clock_is_undone() {
        let live = Some(Live { waited: 10 * MS, is_wall_clock: true });
        for step in [3_600_000, -5000] {
            let stamps = [9000, 9010, 9020 + step, 9030 + step];
            assert_eq!(ordered(&stamps, live), [9000, 9010, 9020, 9030]);
        }
    }
}
