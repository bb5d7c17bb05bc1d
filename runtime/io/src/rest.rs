//! Lets a live source's data gather while no frame can close. Being woken for each CAN frame costs
//! more than all the work on it.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use onset::{SECOND, Time};

/// A shorter rest saves no wake-up.
const SHORTEST: Time = SECOND / 1000;
/// A socket drops what it cannot hold, and even a saturated bus does not fill one in this time.
const LONGEST_FOR_SOCKETS: Time = SECOND / 50;
/// A pipe holds three times as many CAN frames, and then makes its writer wait.
const LONGEST_FOR_A_PIPE: Time = SECOND / 20;
/// Half of what a pipe holds.
const FLOOD: u64 = 32 << 10;
/// How long there is no rest after a flood.
const SUSPENSION: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Rest {
    allowed: Time,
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

    fn sleep(&mut self, longest: Time) -> bool {
        // Half, since the last input came a while ago, and the source's clock may be fast.
        let length = (std::mem::take(&mut self.allowed) / 2).min(longest);
        let rests =
            length >= SHORTEST && self.suspended.is_none_or(|since| since.elapsed() >= SUSPENSION);
        if rests {
            std::thread::sleep(Duration::from_nanos(length as u64));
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

    use super::*;

    #[test]
    fn a_rest_is_taken_once_and_not_after_a_flood() {
        let (mut rest, (reader, mut writer)) = (Rest::default(), std::io::pipe().unwrap());
        rest.allow(SECOND);
        assert_eq!([rest.take(), rest.take()], [true, false]);
        for (bytes, is_suspended) in [(1000, false), (FLOOD as usize, true)] {
            writer.write_all(&vec![0; bytes]).unwrap();
            rest.allow(SECOND);
            rest.take_from_pipe(reader.as_fd());
            assert_eq!(rest.suspended.is_some(), is_suspended);
        }
    }
}
