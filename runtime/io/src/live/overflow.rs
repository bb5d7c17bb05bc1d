//! The packets that the kernel drops when a socket is not read in time.

use std::os::fd::{AsRawFd, BorrowedFd};

use onset::{SECOND, Time};

/// How often the kernel is asked.
const INTERVAL: Time = SECOND / 10;
/// The least time between two notes, so that a lasting overload does not flood the log.
const RETOLD: Time = 10 * SECOND;

#[derive(Default)]
pub(super) struct Overflow {
    /// The open socket's own count, which wraps, and the sum for all sockets so far.
    seen: u32,
    total: u64,
    look_at: Time,
    tell_at: Time,
}

impl Overflow {
    /// Whether more packets turn out to have been dropped. `tell` may get the warning.
    pub fn look(&mut self, now: Time, socket: Option<BorrowedFd>, tell: impl Fn(String)) -> bool {
        if socket.is_none() {
            self.seen = 0;
        }
        if now < self.look_at {
            return false;
        }
        let more = self.unseen(socket);
        self.look_at = now + INTERVAL;
        (self.seen, self.total) = (self.seen.wrapping_add(more), self.total + u64::from(more));
        if more > 0 && now >= self.tell_at {
            self.tell_at = now + RETOLD;
            self.warning(None).into_iter().for_each(tell);
        }
        more > 0
    }

    pub fn warning(&self, socket: Option<BorrowedFd>) -> Option<String> {
        let total = self.total + u64::from(self.unseen(socket));
        (total > 0)
            .then(|| format!("the kernel dropped {total} packets that were not read in time"))
    }

    fn unseen(&self, socket: Option<BorrowedFd>) -> u32 {
        socket.and_then(drops).map_or(0, |drops| drops.wrapping_sub(self.seen))
    }
}

/// `None` for what is no socket, and before Linux 4.12.
#[allow(unsafe_code)]
fn drops(socket: BorrowedFd) -> Option<u32> {
    let mut figures = [0u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let (place, mut size) = (figures.as_mut_ptr().cast(), size_of_val(&figures) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes, which `figures` has, and any bits are a `u32`.
    let failure = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_MEMINFO, place, &mut size)
    };
    figures.last().copied().filter(|_| failure == 0)
}
