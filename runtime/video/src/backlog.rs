//! The frames between the decoder and the feature thread, where the backbone runs.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use onset::{Fault, SECOND, Streams, Time};
use onset_io::Error;

use crate::{Eye, Picture, Sight};

/// The frames that wait while it is live. The pipeline drops frames before there are so many.
const LIVE_FRAMES: usize = 4096;
/// How far a file is decoded ahead. A pipe needs this long to show that it is live.
const AHEAD: Time = 2 * SECOND;

/// A picture, and when it came.
type Arrival = (Arc<Picture>, Instant);

#[derive(Default)]
pub(crate) struct State {
    /// Each frame's newest sight, with its picture until that is dropped.
    waiting: VecDeque<(Sight, Option<Arrival>)>,
    /// The last sight that a frame took.
    held: Sight,
    pub is_live: bool,
    pub is_closed: bool,
    pub dropped: u64,
    pub failure: Option<Error>,
}

pub(crate) struct Backlog {
    eye: Arc<Eye>,
    period: Time,
    state: Mutex<State>,
    room: Condvar,
}

impl Backlog {
    /// One that begins with these sights, which need no backbone.
    pub fn new(eye: Arc<Eye>, period: Time, sights: Vec<Sight>) -> Self {
        let waiting = sights.into_iter().map(|sight| (sight, None)).collect();
        Self {
            eye,
            period,
            state: State { waiting, ..State::default() }.into(),
            room: Condvar::new(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn close(&self) {
        self.state().is_closed = true;
        self.room.notify_all();
    }

    /// Adds a frame's newest picture. If there is no room, it waits; or live, the oldest makes way.
    pub fn push(&self, sight: Sight, picture: Arc<Picture>) {
        let (frame, mut state) = (sight.time.div_euclid(self.period), self.state());
        state.waiting.pop_back_if(|(older, _)| older.time.div_euclid(self.period) == frame);
        let most = (AHEAD / self.period).clamp(4, 64) as usize;
        let is_full =
            |state: &mut State| !state.is_live && !state.is_closed && state.waiting.len() >= most;
        let mut state =
            self.room.wait_while(state, is_full).unwrap_or_else(PoisonError::into_inner);
        state.waiting.push_back((sight, Some((picture, Instant::now()))));
        if state.is_live {
            let older = state.waiting.iter_mut().rev().skip(most);
            state.dropped += older.map_while(|(_, picture)| picture.take()).count() as u64;
            let excess = state.waiting.len().saturating_sub(LIVE_FRAMES);
            state.waiting.drain(..excess);
        }
    }
}

impl Streams for Backlog {
    /// A frame whose picture was dropped, or that has none, keeps the last appearance.
    fn fill(&self, end: Time, features: &mut [f32]) -> Option<Fault> {
        let mut state = self.state();
        let due = std::iter::from_fn(|| state.waiting.pop_front_if(|(sight, _)| sight.time < end));
        let mut newest = due.last();
        // The last that waits is still open, so with two there is a newer whole frame. A burst that
        // the backbone can work off within one period costs nothing.
        if let Some((_, picture)) =
            newest.as_mut().filter(|_| state.is_live && state.waiting.len() >= 2)
        {
            let late = picture.take_if(|(_, came)| came.elapsed().as_nanos() as Time > self.period);
            state.dropped += u64::from(late.is_some());
        }
        let mut held = std::mem::take(&mut state.held);
        drop(state);
        self.room.notify_all();

        held.motion.fill(0.0);
        if let Some((mut sight, picture)) = newest {
            match picture.map(|(picture, _)| self.eye.appearance(&picture)) {
                Some(Ok(appearance)) => sight.appearance = appearance,
                Some(Err(failure)) => self.state().failure = Some(failure),
                None if sight.appearance.is_empty() => sight.appearance = held.appearance,
                None => {}
            }
            held = sight;
        }
        let vision = &self.eye.vision;
        features.fill(f32::NAN);
        let (appearance, motion) = features.split_at_mut(vision.golden.len());
        for (to, from) in [(appearance, &held.appearance), (motion, &held.motion)] {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
        }
        let fault = match () {
            () if held.is_black => Some(Fault::Black),
            () if held.unchanged > vision.frozen_after => Some(Fault::Frozen),
            () if held.appearance.len() < vision.golden.len() => Some(Fault::Missing),
            () => features.iter().any(|feature| !feature.is_finite()).then_some(Fault::NonFinite),
        };
        self.state().held = held;
        fault
    }
}

impl fmt::Debug for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").field("streams", &self.eye.vision.streams()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Vision;

    fn backlog(golden: Vec<f32>, sights: Vec<Sight>) -> Backlog {
        let vision = Vision { backbone: None, motion: true, frozen_after: 25, golden };
        Backlog::new(Eye::closed(vision).into(), 10, sights)
    }

    fn sight(time: Time, appearance: &[f32]) -> Sight {
        Sight { time, appearance: appearance.into(), motion: vec![time as f32], ..Sight::default() }
    }

    #[test]
    fn a_frame_sees_only_its_past_and_holds_what_it_lacks() {
        let frozen = Sight { unchanged: 26, ..sight(45, &[3.0]) };
        let backlog =
            backlog(vec![0.0], vec![sight(9, &[1.0]), sight(10, &[2.0]), sight(39, &[]), frozen]);
        let frames = [10, 20, 30, 40, 50].map(|end| {
            let mut features = [0.0; 2];
            (backlog.fill(end, &mut features), features)
        });
        let sound = [[1.0, 9.0], [2.0, 10.0], [2.0, 0.0], [2.0, 39.0]].map(|row| (None, row));
        assert_eq!(frames[..4], sound);
        assert_eq!(frames[4].0, Some(Fault::Frozen));
    }

    #[test]
    fn live_the_newest_pictures_win_and_the_others_are_counted() {
        let (backlog, picture) =
            (backlog(Vec::new(), Vec::new()), Picture::painted(1, 1, |_, _| [0; 3]));
        backlog.state().is_live = true;
        (0..1000)
            .step_by(5)
            .for_each(|time| backlog.push(sight(time, &[]), picture.clone().into()));
        assert_eq!(backlog.state().dropped, 100 - 64);
        std::thread::sleep(std::time::Duration::from_millis(1));
        for end in (10..1000).step_by(10) {
            let mut motion = [0.0];
            assert_eq!((backlog.fill(end, &mut motion), motion), (None, [end as f32 - 5.0]));
        }
        assert_eq!(backlog.state().dropped, 98);
    }
}
