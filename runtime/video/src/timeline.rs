//! Puts a stream's stamps on the recording's clock.

use std::time::{Instant, SystemTime};

use onset::{SECOND, Time};

use crate::{Address, Picture};

/// How late a live picture may be. Its frame waits that long if no other picture comes.
const GRACE: Time = SECOND / 2;
/// A camera's clock may lose one part in this many.
const DRIFT: Time = 200;
/// A pipe is live once it has kept its reader waiting this long, and for most of its own time.
const WAITED: Time = SECOND * 7 / 10;

/// A pipe may hold back its pictures this long, and still keep its own stamps.
const BURST: Time = SECOND * 3 / 2;

enum Clock {
    File,
    /// It keeps its own stamps. `waited` counts from its first picture, which has the time `first`.
    Pipe {
        first: Time,
        waited: Time,
        is_live: bool,
    },
    /// The wall clock's time at the start, which is how live sensors are stamped too.
    Camera {
        origin: Time,
    },
}

pub(crate) struct Timeline {
    clock: Clock,
    began: Instant,
    /// What is added to a stamp.
    shift: Time,
    /// The last picture's time, and how long after `began` it came.
    picture: Option<(Time, Time)>,
    /// The last time that was given out. Times never go back.
    latest: Time,
}

impl Timeline {
    /// A file or a pipe begins at `start`.
    pub fn new(address: &Address, start: Time) -> Self {
        let clock = match address {
            Address::File(_) => Clock::File,
            Address::Pipe(_) => Clock::Pipe { first: start, waited: 0, is_live: false },
            _ => {
                let origin =
                    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as Time;
                Clock::Camera { origin }
            }
        };
        Self { clock, began: Instant::now(), shift: start, picture: None, latest: Time::MIN }
    }

    /// Whether pictures come in real time, so that making them wait would delay all later ones.
    pub fn is_live(&self) -> bool {
        matches!(self.clock, Clock::Camera { .. } | Clock::Pipe { is_live: true, .. })
    }

    /// Notes time that was spent waiting for the stream.
    pub fn waited(&mut self, time: Time) {
        if let (Clock::Pipe { first, waited, is_live }, Some((last, _))) =
            (&mut self.clock, self.picture)
        {
            *waited += time;
            *is_live |= *waited >= WAITED.max((last - *first) / 5 * 3);
        }
    }

    pub fn place(&mut self, picture: Picture) -> Picture {
        Picture { time: self.time_of(picture.time, self.elapsed()), ..picture }
    }

    /// The time before which no picture is still expected, if the stream is live.
    pub fn tick(&mut self) -> Option<Time> {
        self.tick_at(self.elapsed())
    }

    fn elapsed(&self) -> Time {
        self.began.elapsed().as_nanos() as Time
    }

    fn time_of(&mut self, stamp: Time, elapsed: Time) -> Time {
        let mut time = stamp.saturating_add(self.shift);
        if let Clock::Camera { origin } = self.clock {
            // The picture that came soonest shows the true offset. Later ones keep their spacing.
            let since = self.picture.map_or(0, |(_, came)| elapsed - came);
            let (drifted, arrival) = (time + since / DRIFT, origin + elapsed);
            time = if (arrival - GRACE..arrival).contains(&drifted) { drifted } else { arrival };
        }
        self.latest = self.latest.max(time);
        (self.shift, self.picture) = (self.latest - stamp, Some((self.latest, elapsed)));
        self.latest
    }

    fn tick_at(&mut self, elapsed: Time) -> Option<Time> {
        let now = match (&self.clock, self.picture) {
            (Clock::Camera { origin }, _) => origin + elapsed,
            (Clock::Pipe { is_live: true, .. }, Some((time, came))) if elapsed - came > BURST => {
                time + elapsed - came
            }
            _ => return None,
        };
        (now - GRACE > self.latest).then(|| {
            self.latest = now - GRACE;
            self.latest
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Time = 1_000_000;

    #[test]
    fn a_cameras_burst_keeps_its_spacing_and_a_restart_goes_on() {
        let mut timeline = Timeline::new(&Address::Csi(0, None), 0);
        timeline.clock = Clock::Camera { origin: 0 };
        let pictures = [(0, 1000), (40, 1120), (80, 1120), (120, 1120), (0, 3000)];
        let times = pictures.map(|(stamp, came)| timeline.time_of(stamp * MS, came * MS) / MS);
        assert_eq!(times, [1000, 1040, 1080, 1120, 3000]);
        assert_eq!([3400, 3600].map(|now| timeline.tick_at(now * MS)), [None, Some(3100 * MS)]);
    }

    #[test]
    fn a_pipe_is_live_once_it_keeps_its_reader_waiting() {
        let after_two_seconds = |wait: Time| {
            let mut timeline = Timeline::new(&Address::Pipe("-".into()), 0);
            for picture in 0..50 {
                timeline.waited(wait * MS);
                assert_eq!(timeline.time_of(picture * 40 * MS, 0), picture * 40 * MS);
            }
            timeline.is_live()
        };
        assert_eq!([16, 38].map(after_two_seconds), [false, true]);
    }
}
