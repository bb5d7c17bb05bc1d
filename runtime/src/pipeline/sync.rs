//! All that `queue` and `capture` share between threads by. `tests/loom` builds those two files on
//! its own version of this one, so they must take no such thing from elsewhere.

pub(super) use std::sync::OnceLock;
pub(super) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, fence};
pub(super) use std::thread::{Thread, current, park, park_timeout, sleep};

pub(super) use heapless::spsc;
