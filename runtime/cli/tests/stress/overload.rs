//! A live bus through a hardship, which lasts for `ONSET_STRESS_SECONDS`. Afterwards results must
//! come again, and each frame must have had one or be counted.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use onset::framer::Framing;
use onset::{Bundle, Manifest, SECOND};
use rustix::process::Signal;

use crate::bus::{self, Bus, CALM, CHANNELS, FLOOD};
use crate::program::{Folder, Metrics, Program, RUN, SERVE, driving, wait_for};

/// A hundredth of the usual, so that the pool of frames fills in half a second.
const PERIOD_MS: u64 = 2;
/// More CAN frames than the pipes, the queue and the pool hold together.
const BEYOND_BUFFERS: u64 = 4000;
const MOST_GROWTH_MB: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hardship {
    Flood,
    BlockedStdout,
    Stopped,
    /// These two come with a flood.
    LoadedCores,
    OneRealTimeCore,
}

fn folder() -> Folder {
    let (bundle, period) = (driving(), PERIOD_MS as i64 * SECOND / 1000);
    let framing = Framing { period, lateness: period / 10, ..bundle.manifest().framing };
    let manifest = Manifest { framing, ..bundle.manifest().clone() };
    let bundle = Bundle::new(manifest, bundle.weights().clone()).unwrap();
    let folder = Folder::new(bundle, "dbc = [\"car.dbc\"]");
    folder.write("car.dbc", bus::dbc());
    folder
}

fn start<'a>(folder: &'a Folder, command: &str, hardship: Hardship, seconds: u64) -> Program<'a> {
    let mut wrapper = String::new();
    if hardship == Hardship::OneRealTimeCore {
        let allowed = rustix::thread::sched_getaffinity(None).unwrap();
        let core = (0..).find(|&core| allowed.is_set(core)).unwrap();
        // A run's threads all get one priority, and a service's three their own.
        wrapper = format!("taskset -c {core} {}", if command == RUN { "chrt -f 10" } else { "" });
        folder.write("boards/generic.toml", "priority = 12");
    }
    let dbc = if command == RUN { " --dbc car.dbc" } else { "" };
    folder.start_with(seconds + 30, &wrapper, &format!("{command}{dbc}"), |_| {})
}

/// Waits for this many frames in a row that are healthy, with nothing dropped.
fn wait_until_well(program: &Program, frames: f64) {
    let mut since: Option<(f64, f64)> = None;
    program.metrics_when("it runs well", |now| {
        let faults = ["dropped_frames_total", "dropped_samples_total", "unhealthy_frames_total"];
        let faults = faults.map(|name| now[name]).iter().sum();
        since.take_if(|since| since.0 != faults);
        now["frames_total"] >= since.get_or_insert((faults, now["frames_total"])).1 + frames
    });
}

fn endure(hardship: Hardship, command: &str) {
    let length = Duration::from_secs_f64(crate::setting("ONSET_STRESS_SECONDS", 1.5));
    let folder = folder();
    let mut program = start(&folder, command, hardship, length.as_secs());
    let (output, gate) = (program.child.stdout.take().unwrap(), Arc::new(Mutex::new(())));
    let readers_gate = gate.clone();
    let reader = thread::spawn(move || {
        let lines = BufReader::new(output).lines().inspect(|_| drop(readers_gate.lock()));
        lines.filter(|line| line.as_ref().unwrap().contains("\"frame\"")).count() as f64
    });
    let bus = Bus::start(program.child.stdin.take().unwrap());
    wait_until_well(&program, 400.0);
    let (memory, sent, start) = (program.megabytes("VmHWM"), bus.sent(), Instant::now());

    match hardship {
        Hardship::BlockedStdout => {
            let _closed = gate.lock();
            thread::sleep(length);
            wait_for("input is still taken", || (bus.sent() > sent + BEYOND_BUFFERS).then_some(()));
        }
        Hardship::Stopped => {
            program.signal(Signal::STOP);
            thread::sleep(length);
            program.signal(Signal::CONT);
        }
        _ => thread::scope(|scope| {
            bus.set_rate(FLOOD);
            let cores = thread::available_parallelism().unwrap().get();
            for _ in 0..if hardship == Hardship::LoadedCores { 2 * cores } else { 0 } {
                scope.spawn(|| while start.elapsed() < length {});
            }
            thread::sleep(length);
        }),
    }
    let rate = (bus.sent() - sent) as f64 / start.elapsed().as_secs_f64();
    bus.set_rate(CALM);
    wait_until_well(&program, 100.0);

    let (pipe, milliseconds) = bus.stop();
    let closed = ((milliseconds - 1) / PERIOD_MS) as f64;
    let counts = |now: &Metrics| {
        ["frames_total", "dropped_frames_total", "dropped_samples_total"].map(|name| now[name])
    };
    let [frames, dropped_frames, dropped_samples] =
        counts(&program.metrics_when("the books balance", |now| {
            let [frames, dropped_frames, dropped_samples] = counts(now);
            // A frame is never made if all its samples, and a history's before them, were dropped.
            let unmade = dropped_samples / (CHANNELS as u64 * CALM * PERIOD_MS / 1000) as f64;
            (0.0..=unmade).contains(&(closed - frames - dropped_frames))
        }));
    let peak = program.megabytes("VmHWM");
    println!(
        "{hardship:?}, {}: {rate:.0} CAN frames a second; of {closed} frames {frames} judged and \
         {dropped_frames} dropped; {dropped_samples} samples dropped; {memory:.1} then {peak:.1} MB",
        command.split(' ').next().unwrap()
    );
    assert!(peak < memory + MOST_GROWTH_MB);
    drop(pipe);
    assert!(program.end().success());
    assert!(!program.stderr().contains("applied only in part"));

    let printed = reader.join().unwrap();
    if command == RUN {
        assert!(printed >= frames && printed + dropped_frames <= closed + 1.0);
        let warning = format!("dropped {dropped_frames} frames and {dropped_samples} samples");
        let has_dropped = dropped_frames + dropped_samples > 0.0;
        assert_eq!(program.stderr().contains(&warning), has_dropped);
        assert!(has_dropped || hardship != Hardship::BlockedStdout);
    }
}

fn endure_both(hardship: Hardship) {
    // One at a time, since each hardship would be the others' too.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = (hardship != Hardship::BlockedStdout).then(|| ALONE.lock());
    [RUN, SERVE].into_iter().for_each(|command| endure(hardship, command));
}

#[test]
fn ten_saturated_buses() {
    endure_both(Hardship::Flood);
}

#[test]
fn a_blocked_stdout() {
    endure_both(Hardship::BlockedStdout);
}

#[test]
fn a_stopped_process() {
    endure_both(Hardship::Stopped);
}

#[test]
fn all_cores_loaded() {
    endure_both(Hardship::LoadedCores);
}

#[test]
fn one_core_at_real_time_priority() {
    if Command::new("chrt")
        .args(["-f", "12", "true"])
        .output()
        .is_ok_and(|ran| ran.status.success())
    {
        endure_both(Hardship::OneRealTimeCore);
    } else {
        println!("Skipped: real-time priority is not allowed.");
    }
}
