//! A CAN FD bus as `candump -L` prints it, in real time. Each frame has 64 bytes and all channels.

use std::io::Write;
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::drive::LINES;

pub const CHANNELS: usize = 8;
/// Frames a second of a real car, and ten times what a bus carries at 1 and 8 Mbit/s.
pub const CALM: u64 = 1000;
pub const FLOOD: u64 = 100_000;
/// How far a writer that was held up catches up, so that it is not taken for a replay.
const MOST_BEHIND: Duration = Duration::from_millis(100);

pub fn dbc() -> String {
    let names = || LINES[0].split(',').take(CHANNELS).map(|cell| cell.split(' ').next().unwrap());
    let signal = |(at, name)| format!(" SG_ {name} : {}|32@1- (1,0) [0|0] \"\" X\n", 32 * at);
    let signals: String = names().enumerate().map(signal).collect();
    let floats: String = names().map(|name| format!("SIG_VALTYPE_ 1 {name} : 1;\n")).collect();
    format!("BO_ 1 All: 64 X\n{signals}{floats}")
}

fn payload(row: &str) -> String {
    let hex = |cell: &str| format!("{:08X}", cell.parse::<f32>().unwrap().to_bits().swap_bytes());
    format!("{:0<128}", row.split(',').take(CHANNELS).map(hex).collect::<String>())
}

#[derive(Default)]
struct Shared {
    /// Zero ends the writing.
    rate: AtomicU64,
    sent: AtomicU64,
}

pub struct Bus {
    shared: Arc<Shared>,
    writer: JoinHandle<(ChildStdin, u64)>,
}

impl Bus {
    pub fn start(mut pipe: ChildStdin) -> Self {
        let shared = Arc::new(Shared { rate: CALM.into(), ..Shared::default() });
        let (own, payloads) =
            (shared.clone(), Vec::from_iter(LINES[1..].iter().map(|row| payload(row))));
        let writer = thread::spawn(move || {
            let (mut due, mut millisecond, mut text) = (Instant::now(), 0, Vec::new());
            while let count @ 1.. = own.rate.load(Relaxed) / 1000 {
                let payload = &payloads[millisecond as usize % payloads.len()];
                for time in (0..count).map(|at| 1000 * millisecond + 1000 * at / count) {
                    let (seconds, micros) = (1000 + time / 1_000_000, time % 1_000_000);
                    writeln!(text, "({seconds}.{micros:06}) can0 001##1{payload}").unwrap();
                }
                pipe.write_all(&text).unwrap();
                text.clear();
                own.sent.fetch_add(count, Relaxed);
                millisecond += 1;
                due = (due + Duration::from_millis(1)).max(Instant::now() - MOST_BEHIND);
                thread::sleep(due.saturating_duration_since(Instant::now()));
            }
            (pipe, millisecond)
        });
        Self { shared, writer }
    }

    pub fn set_rate(&self, rate: u64) {
        self.shared.rate.store(rate, Relaxed);
    }

    pub fn sent(&self) -> u64 {
        self.shared.sent.load(Relaxed)
    }

    /// Returns the open pipe, and the milliseconds that were written.
    pub fn stop(self) -> (ChildStdin, u64) {
        self.set_rate(0);
        self.writer.join().unwrap()
    }
}
