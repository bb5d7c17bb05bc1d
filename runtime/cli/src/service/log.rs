//! The service's stdout and stderr, written on a thread of their own so that a full pipe stops nothing.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

enum Entry {
    Result(String),
    Diagnostic(&'static str, String),
    /// Answers once all before it is written.
    Flush(SyncSender<()>),
}

/// Lines that find its queue full are dropped.
#[derive(Clone)]
pub struct Log(SyncSender<Entry>);

impl Log {
    pub fn open() -> Self {
        let (sender, entries) = sync_channel(256);
        std::thread::spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Result(line) => drop(io::stdout().write_all(line.as_bytes())),
                    Entry::Diagnostic(kind, line) => crate::tell(kind, line),
                    Entry::Flush(done) => drop(done.send(())),
                }
            }
        });
        Self(sender)
    }

    pub fn result(&self, line: String) {
        let _ = self.0.try_send(Entry::Result(line));
    }

    pub fn tell(&self, kind: &'static str, message: impl Display) {
        let _ = self.0.try_send(Entry::Diagnostic(kind, message.to_string()));
    }

    pub fn flush(&self) {
        let (done, waited) = sync_channel(1);
        let _ = self.0.try_send(Entry::Flush(done));
        let _ = waited.recv_timeout(Duration::from_secs(1));
    }
}
