//! Stdout and stderr, written on a thread of their own so that a full pipe stops nothing.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use onset_io::Notify;

use crate::threads;

enum Entry {
    Result(String),
    Diagnostic(&'static str, String),
    /// Answers once all before it is written.
    Flush(SyncSender<()>),
}

/// Lines that find its queue full are dropped, and counted once it has caught up.
#[derive(Clone)]
pub struct Log {
    entries: SyncSender<Entry>,
    dropped: Arc<AtomicU64>,
}

impl Log {
    pub fn open() -> Self {
        let ((entries, received), dropped) = (sync_channel(256), Arc::<AtomicU64>::default());
        let shared = dropped.clone();
        threads::spawn("log", move || write(&received, &shared));
        Self { entries, dropped }
    }

    fn put(&self, line: Entry) {
        self.dropped.fetch_add(self.entries.try_send(line).is_err().into(), Relaxed);
    }

    pub fn result(&self, line: String) {
        self.put(Entry::Result(line));
    }

    pub fn tell(&self, kind: &'static str, message: impl Display) {
        self.put(Entry::Diagnostic(kind, message.to_string()));
    }

    /// For the notes of live sources, since capture must not wait for a terminal.
    pub fn notify(self) -> Notify {
        Arc::new(move |line| self.tell("note", line))
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub fn flush(&self) {
        let (done, waited) = sync_channel(1);
        let _ = self.entries.try_send(Entry::Flush(done));
        let _ = waited.recv_timeout(Duration::from_secs(1));
    }
}

fn write(entries: &Receiver<Entry>, dropped: &AtomicU64) {
    let mut told = 0;
    while let Ok(first) = entries.recv() {
        let mut flushes = Vec::new();
        for entry in std::iter::once(first).chain(entries.try_iter()) {
            match entry {
                Entry::Result(line) => drop(io::stdout().write_all(line.as_bytes())),
                Entry::Diagnostic(kind, line) => crate::tell(kind, line),
                Entry::Flush(done) => flushes.push(done),
            }
        }
        if let lines @ 1.. = dropped.load(Relaxed) - told {
            crate::tell("warning", format!("dropped {lines} lines that were not read in time"));
            told += lines;
        }
        for done in flushes {
            let _ = done.send(());
        }
    }
}
