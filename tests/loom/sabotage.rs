//! Leaves out one fence or wake-up of the real code, to show that the models would notice.

use std::collections::BTreeSet;
use std::panic::Location;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

/// Holds the line of `queue.rs` whose call does nothing.
const VARIABLE: &str = "ONSET_LEAVE_OUT";

static LINES: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// Whether the call that led here is to do nothing.
#[track_caller]
pub fn is_left_out() -> bool {
    static CHOSEN: LazyLock<Option<u32>> =
        LazyLock::new(|| std::env::var(VARIABLE).ok()?.parse().ok());
    let line = Location::caller().line();
    LINES.lock().unwrap().insert(line);
    *CHOSEN == Some(line)
}

#[test]
fn each_fence_and_wake_up_is_needed() {
    crate::an_item_wakes_its_reader();
    let lines = LINES.lock().unwrap().clone();
    assert_eq!(lines.len(), 3, "two fences and an unpark");
    for line in lines {
        // In a process of its own, since loom may abort after a deadlock.
        let run = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "an_item_wakes_its_reader", "--nocapture"])
            .env(VARIABLE, line.to_string())
            .output()
            .unwrap();
        let is_found = String::from_utf8_lossy(&run.stderr).contains("deadlock");
        assert!(is_found && !run.status.success(), "queue.rs:{line} can be left out");
    }
}
