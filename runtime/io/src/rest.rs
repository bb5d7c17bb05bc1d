//! Lets a live source's data gather while no frame can close. Being woken for each CAN frame costs
//! more than all the work on it.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use onset::Time;

/// A shorter rest saves no wake-up.
const SHORTEST: Duration = Duration::from_millis(1);
/// A socket drops what it cannot hold, and even a saturated bus does not fill one in this time.
const LONGEST_FOR_SOCKETS: Duration = Duration::from_millis(20);
/// A pipe holds three times as many CAN frames, and then makes its writer wait.
const LONGEST_FOR_A_PIPE: Duration = Duration::from_millis(50);
/// Half of what a pipe holds.
const FLOOD: u64 = 32 << 10;
/// How long there is no rest after a flood.
const SUSPENSION: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Rest {
    allowed: Time,
    /// Until when no frame can close, as far as is known.
    end: Option<Instant>,
    /// When the rest before the last read began. What that read gave may have come as early.
    began: Option<Instant>,
    suspended: Option<Instant>,
}

impl Rest {
    /// No frame can close for this long.
    pub fn allow(&mut self, length: Time) {
        self.allowed = length;
    }

    /// Sleeps if that is allowed, and returns whether it did.
    pub fn take(&mut self) -> bool {
        self.sleep(LONGEST_FOR_SOCKETS)
    }

    fn sleep(&mut self, longest: Duration) -> bool {
        let (allowed, now) = (std::mem::take(&mut self.allowed), Instant::now());
        // Not all of it, since the source's clock may be fast and its delay uneven.
        let allowed = Duration::from_nanos(allowed as u64 / 8 * 7);
        let end = self.began.take().unwrap_or(now) + allowed;
        let end = *self.end.insert(self.end.map_or(end, |known| known.max(end)));
        let length = end.saturating_duration_since(now).min(allowed).min(longest);
        let rests =
            length >= SHORTEST && self.suspended.is_none_or(|since| now - since >= SUSPENSION);
        if rests {
            self.began = Some(now);
            std::thread::sleep(length);
        }
        rests
    }

    /// As [`Rest::take`], but not again soon if that nearly made the pipe's writer wait.
    pub fn take_from_pipe(&mut self, pipe: BorrowedFd) {
        if self.sleep(LONGEST_FOR_A_PIPE)
            && rustix::io::ioctl_fionread(pipe).is_ok_and(|bytes| bytes > FLOOD)
        {
            self.suspend();
        }
    }

    /// Notes that data comes too fast to be left.
    pub fn suspend(&mut self) {
        self.suspended = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsFd;

    use onset::SECOND;

    use super::*;

    #[test]
    fn an_input_that_came_during_a_rest_does_not_prolong_it_past_the_frame() {
        let mut rest = Rest::default();
        rest.allow(SECOND / 50);
        assert!(rest.take());
        // It came a millisecond into the rest, and its frame is now nearly over.
        rest.allow(SECOND / 50 - SECOND / 1000);
        assert!(!rest.take());
    }

    #[test]
    fn a_rest_is_taken_once_and_not_after_a_flood() {
        let (mut rest, (reader, mut writer)) = (Rest::default(), std::io::pipe().unwrap());
        rest.allow(60 * SECOND);
        assert_eq!([rest.take(), rest.take()], [true, false]);
        for (bytes, is_suspended) in [(1000, false), (FLOOD as usize, true)] {
            writer.write_all(&vec![0; bytes]).unwrap();
            rest.allow(60 * SECOND);
            rest.take_from_pipe(reader.as_fd());
            assert_eq!(rest.suspended.is_some(), is_suspended);
        }
    }
}
