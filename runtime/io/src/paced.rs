//! Plays a source at the pace of its own clock.

use std::time::{Duration, Instant};

use onset::pipeline::{BATCH, Source};
use onset::{Input, SECOND, Time};

/// The longest sleep, after which a tick tells the detector that time has passed.
const LONGEST_SLEEP: Time = SECOND / 20;
/// A jump further back or ahead than these is not waited out.
const JUMPS: [Time; 2] = [-SECOND, 60 * SECOND];

/// A source whose inputs come when their times say. The results are those of the source itself.
pub struct Paced<S: Source> {
    source: S,
    held: Vec<Input>,
    next: usize,
    /// What the source's last read returned.
    more: Result<bool, S::Error>,
    /// A moment on the wall clock, and the recording's time then.
    origin: Option<(Instant, Time)>,
    last: Time,
}

impl<S: Source> Paced<S> {
    /// Starts the clock at the first input.
    pub fn new(source: S) -> Self {
        Self {
            source,
            held: Vec::with_capacity(BATCH),
            next: 0,
            more: Ok(true),
            origin: None,
            last: 0,
        }
    }

    /// The source that is played.
    pub fn source(&self) -> &S {
        &self.source
    }

    /// The recording's time now, given that the next input is `due` then.
    fn now(&mut self, due: Time) -> Time {
        if !(JUMPS[0]..JUMPS[1]).contains(&due.saturating_sub(self.last)) {
            self.origin = None;
        }
        self.last = due;
        let (wall, time) = *self.origin.get_or_insert_with(|| (Instant::now(), due));
        time.saturating_add(wall.elapsed().as_nanos() as Time)
    }
}

impl<S: Source> Source for Paced<S> {
    type Error = S::Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool, S::Error> {
        if self.next == self.held.len() {
            if !matches!(self.more, Ok(true)) {
                return std::mem::replace(&mut self.more, Ok(false));
            }
            self.held.clear();
            (self.next, self.more) = (0, self.source.read(&mut self.held));
        }
        let due = self.held.get(self.next).and_then(Input::time);
        if let Some(due) = due {
            let now = self.now(due);
            let early = due.saturating_sub(now);
            std::thread::sleep(Duration::from_nanos(early.clamp(0, LONGEST_SLEEP) as u64));
            if early > LONGEST_SLEEP {
                batch.push(Input::Tick(now + LONGEST_SLEEP));
                return Ok(true);
            }
        }
        let together =
            self.held[self.next..].iter().take_while(|input| input.time() == due).count();
        batch.extend_from_slice(&self.held[self.next..][..together]);
        self.next += together;
        Ok(true)
    }
}
