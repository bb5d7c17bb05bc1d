//! Threads with names, of which none can fail alone.

use std::thread::{Builder, JoinHandle, Scope};
use std::time::Duration;
use std::{panic, process};

/// How long a panic's message may wait for stderr.
const GRACE: Duration = Duration::from_secs(1);
const STARTS: &str = "the system can start a thread";

/// Makes a panic in any thread end the process, as the board's build does. Otherwise a service
/// would feed its watchdog with its keeper or its recorder dead.
pub fn abort_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let _ = Builder::new().spawn(|| {
            std::thread::sleep(GRACE);
            process::abort()
        });
        print(panic);
        process::abort()
    }));
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    Builder::new().name(name.into()).spawn(work).expect(STARTS)
}

pub fn spawn_in<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) {
    Builder::new().name(name.into()).spawn_scoped(scope, work).expect(STARTS);
}
