//! Hours of driving in one process, or as many days as `ONSET_STRESS_DAYS` says.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;

use crate::drive::{self, LAP_FRAMES, START_S};
use crate::program::{Folder, Metrics, Program, RECORDER, RUN, SERVE, driving};

/// The run is measured over its second tenth and its last.
fn laps_in_a_tenth() -> u64 {
    let frames = crate::setting("ONSET_STRESS_DAYS", 0.25) * 24.0 * 3600.0 * 5.0;
    (frames as u64).div_ceil(10 * LAP_FRAMES)
}

fn time_limit(laps: u64) -> u64 {
    60 + laps / 2
}

/// Its memory and its CPU time, at the end of each tenth.
#[derive(Default)]
struct Course(Vec<[f64; 2]>);

impl Course {
    fn note(&mut self, program: &Program) {
        self.0.push([program.megabytes("VmRSS"), program.cpu_seconds()]);
    }

    fn assert_flat(&self, command: &str, slack_mb: f64) {
        let frames = laps_in_a_tenth() * LAP_FRAMES;
        let [early, late] = [1, 9].map(|tenth| self.0[tenth][0]);
        let [first, last] =
            [1, 9].map(|at| 1e6 * (self.0[at][1] - self.0[at - 1][1]) / frames as f64);
        println!(
            "{command}: {} frames, {early:.2} then {late:.2} MB, {first:.1} then {last:.1} µs a frame",
            10 * frames
        );
        assert!(late < early + slack_mb, "{:?}", self.0);
    }
}

#[test]
fn each_lap_of_a_run_gives_the_same_lines_on_time_in_flat_memory() {
    let (folder, tenth) = (Folder::new(driving(), ""), laps_in_a_tenth());
    let mut program = folder.start_with(time_limit(10 * tenth), "", RUN, |_| {});
    let (mut input, output) = (program.child.stdin.take().unwrap(), program.child.stdout.take());
    let writer = thread::spawn(move || drive::write(&mut input, 0..10 * tenth + 1).map(|()| input));
    let mut lines = BufReader::new(output.unwrap()).lines().map(Result::unwrap);

    let (mut course, mut frames, mut reference) = (Course::default(), 0, Vec::new());
    for lap in 0..10 * tenth {
        let mut timeless = Vec::new();
        while frames < (lap + 1) * LAP_FRAMES {
            let line = lines.next().unwrap();
            let (kind, rest) = line.split_once("\"t\":").unwrap();
            let (time, rest) = rest.split_once(',').unwrap();
            frames += u64::from(kind.contains("frame"));
            let due = (5 * START_S + frames) as f64 / 5.0;
            assert_eq!(time.parse(), Ok(due), "{line}");
            timeless.push([kind, rest].concat());
        }
        // The first lap begins with a fresh history.
        if lap == 1 {
            assert!(timeless.iter().filter(|line| line.contains("start")).count() > 5);
            reference = timeless;
        } else {
            assert!(lap == 0 || timeless == reference, "lap {lap} differs");
        }
        if (lap + 1) % tenth == 0 {
            course.note(&program);
        }
    }
    course.assert_flat("run", 1.0);
    let reader = thread::spawn(|| lines.count());
    drop(writer.join().unwrap().unwrap());
    assert!(program.end().success() && reader.join().unwrap() > 0);
    assert!(!program.stderr().contains("warning"));
}

/// The metrics after so many laps, which come in stretches of this length.
fn serve(stretches: u64, length: u64, course: &mut Course) -> Metrics {
    let (folder, laps) = (Folder::new(driving(), RECORDER), stretches * length);
    let mut program = folder.start_with(time_limit(laps), "", SERVE, |command| {
        command.stdout(Stdio::null());
    });
    for first in (0..stretches).map(|stretch| stretch * length) {
        drive::write(program.child.stdin.as_mut().unwrap(), first..first + length).unwrap();
        course.note(&program);
    }
    // The last frame is still open.
    let frames = (laps * LAP_FRAMES - 1) as f64;
    let metrics = program.metrics_when("all frames come", |now| now["frames_total"] == frames);
    assert!(program.end().success());
    metrics
}

#[test]
fn a_service_counts_each_lap_alike_in_flat_memory() {
    let [two, three] = [2, 3].map(|laps| serve(1, laps, &mut Course::default()));
    let (tenth, mut course) = (laps_in_a_tenth(), Course::default());
    let last = serve(10, tenth, &mut course);
    let is_compared = |name: &str| {
        name.contains("_total")
            || name.starts_with("probability")
            || name.starts_with("uncertainty")
    };
    for (name, figure) in last.iter().filter(|(name, _)| is_compared(name)) {
        let expected = two[name] + (10 * tenth - 2) as f64 * (three[name] - two[name]);
        assert_eq!(*figure, expected, "{name}");
    }
    // Clips wait for the disk, up to five at a time.
    course.assert_flat("serve", 4.0);
}
