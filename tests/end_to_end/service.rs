//! `onset serve`, on a pipe that plays a drive faster than life and on a live socket.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::UdpSocket;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::field::board;
use crate::logs;
use crate::programs::*;

pub const PIPED: &str = "inputs = [\"-\"]\nframes = true\n";

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Service {
    child: Child,
    lines: Option<JoinHandle<Vec<Value>>>,
    /// The rows of the drive that have been played.
    played: usize,
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Service {
    /// Starts it with a subscriber to its events.
    pub fn start(folder: &Folder) -> Self {
        let log = fs::File::options().append(true).create(true).open(folder.path("log")).unwrap();
        let child = folder
            .command("onset serve --config onset.toml")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut service = Self { child, lines: None, played: 0 };
        wait_until("it listens", || UnixStream::connect(folder.path("events")).is_ok());
        let lines = BufReader::new(UnixStream::connect(folder.path("events")).unwrap()).lines();
        service.lines = Some(thread::spawn(|| {
            lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
        }));
        service
    }

    /// Plays the next `seconds` of `text`, which has `rate` lines a second, at about 100 times its pace.
    pub fn play(&mut self, text: &str, rate: usize, seconds: usize) {
        for _ in 0..seconds {
            let rows: String =
                text.lines().skip(self.played).take(rate).map(|row| format!("{row}\n")).collect();
            self.child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
            self.played += rate;
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Plays on slowly, until `holds` is true of the status.
    pub fn play_until(
        &mut self,
        folder: &Folder,
        (text, rate): (&str, usize),
        holds: impl Fn(&Value) -> bool,
    ) {
        while !holds(&folder.field("status").1) {
            assert!(
                self.played < text.lines().count(),
                "{}\n{}",
                folder.field("status").1,
                folder.text("log")
            );
            self.play(text, rate, 1);
        }
    }

    /// Ends it in good order, and returns what the subscriber got.
    pub fn stop(mut self) -> Vec<Value> {
        if self.played == 0 {
            assert!(
                Command::new("sh")
                    .args(["-c", &format!("kill {}", self.child.id())])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        assert!(self.child.wait().unwrap().success());
        self.lines.take().unwrap().join().unwrap()
    }
}

pub fn answers(number: u32) -> impl Fn(&Value) -> bool {
    move |status| status["service"]["answering"]["release"]["number"] == number
}

/// A drive of ten minutes.
pub fn long_drive(folder: &Folder) -> String {
    folder.run("onset-train simulate drive --drives 1 --minutes 10 --seed 5");
    folder.text("drive/simulated_5_000.csv")
}

#[test]
fn a_swap_to_another_model_and_dbc_leaves_no_gap_and_each_result_names_its_bundle() {
    let folder = board(&format!("{PIPED}dbc = [\"car.dbc\"]"));
    let (log, old) = (
        logs::log(&long_drive(&folder)).0,
        concat!(env!("CARGO_MANIFEST_DIR"), "/formats/bundle-1.onset"),
    );
    folder.write("drive.log", &log);
    // The board's own DBC lacks a signal, which the new bundle's has.
    folder.write("car.dbc", logs::dbc().replace("steering_speed", "other"));
    folder.write("new/car.dbc", logs::dbc());
    folder.sign(old, 1);
    folder.sign("DRIVING --carry new/car.dbc", 2);
    folder.must("install 1.onset");
    let mut service = Service::start(&folder);
    service.play(&log, 160, 20);
    let status = folder.must("status")["service"].clone();
    assert_eq!(
        (&status["channels"][4], &status["dropped_frames"]),
        (&json!({"name": "speed", "health": "ok", "rate": 20.0}), &json!(0))
    );
    folder.must("install 2.onset");
    service.play_until(&folder, (&log, 160), answers(2));
    service.play(&log, 160, 20);
    folder.must("rollback");
    service.play_until(&folder, (&log, 160), answers(1));
    service.play(&log, 160, 700);
    let lines = service.stop();

    let alone = [(1, "car.dbc"), (2, "new/car.dbc")].map(|(number, dbc)| {
        folder.json(&format!("onset run {number}.onset drive.log --dbc {dbc} --frames --json"))
    });
    let alone = alone.each_ref().map(|lines| of_type(lines, "frame"));
    let ids: Vec<_> = of_type(&lines, "bundle").iter().map(|line| &line["bundle"]).collect();
    assert!(ids.len() == 3 && ids[0] == ids[2] && ids[0] != ids[1]);
    let frames = of_type(&lines, "frame");
    assert_eq!(frames.len(), alone[0].len());
    for (at, frame) in frames.into_iter().enumerate() {
        assert_same(frame, alone[ids.iter().position(|id| **id == frame["bundle"]).unwrap()][at]);
    }
    let actions: Vec<_> = lines
        .iter()
        .filter(|line| ["start", "end"].contains(&line["type"].as_str().unwrap()))
        .collect();
    assert!(
        actions.len() > 20
            && actions.chunks(2).all(|pair| pair[0]["type"] == "start"
                && pair[1]["type"] == "end"
                && pair[0]["action"] == pair[1]["action"])
    );
}

#[test]
fn a_bundle_that_fails_its_trial_is_rolled_back_and_a_good_one_stays() {
    let folder = board(&format!("{PIPED}trial_frames = 100\nprofile = \"car.toml\""));
    let drive = long_drive(&folder);
    folder.write("car.toml", "");
    let others = ["accelerator", "brake", "steering_angle", "yaw_rate"]
        .map(|name| format!("channel.{name} = {{}}\n"))
        .concat();
    folder.write("wrong/car.toml", format!("{others}channel.speed.offset = 500"));
    folder.sign("DRIVING", 1);
    folder.sign("DRIVING --carry wrong/car.toml", 2);
    folder.must("install 1.onset");
    let mut service = Service::start(&folder);
    service.play_until(&folder, (&drive, 20), |status| status["store"]["trial"].is_null());
    folder.must("install 2.onset");
    service.play_until(&folder, (&drive, 20), |status| {
        status["store"]["rejected"]["bundle"]["release"]["number"] == 2
    });
    assert_eq!(folder.active(), 1);
    // This one's channels are not among the input's.
    folder.sign(&format!("{MODELS}/terrain.onset"), 3);
    folder.must("install 3.onset");
    service.play_until(&folder, (&drive, 20), |status| {
        status["store"]["rejected"]["bundle"]["release"]["number"] == 3
    });
    assert_eq!(of_type(&service.stop(), "bundle").len(), 1, "an unhealthy bundle does not answer");
}

#[test]
fn crashes_and_damage_roll_back_but_silence_and_power_cuts_do_not() {
    let folder = board("inputs = [\"udp:0\"]\ntrial_frames = 1");
    (1..4).for_each(|number| folder.sign("DRIVING", number));
    let run = |number| {
        let service = Service::start(&folder);
        wait_until("the bundle answers", || answers(number)(&folder.field("status").1));
        service
    };
    folder.must("install 1.onset");
    folder.must("install 2.onset");
    for _ in 0..3 {
        run(2).stop();
        drop(run(2));
        let mut stored: Value = serde_json::from_slice(&folder.read("store/state.json")).unwrap();
        stored["state"]["running_in"] = "another boot".into();
        folder.write("store/state.json", stored.to_string());
    }
    assert_eq!(
        folder.field("status").1["store"]["trial"],
        json!({"healthy": 0, "failed": 0, "crashes": 0})
    );
    drop(run(2));
    drop(run(2));
    run(1).stop();
    let digest = folder.must("install 3.onset")["bundle"]["digest"].clone();
    folder.write(&format!("store/{}.onset", digest.as_str().unwrap()), "worn out");
    run(1).stop();
    assert_eq!(folder.text("log").matches("gave up driving").count(), 2);
}

#[test]
fn a_shadow_is_compared_and_never_answers() {
    let folder = board(&format!("{PIPED}profile = \"car.toml\""));
    let drive = long_drive(&folder);
    folder.write("car.toml", "");
    let mirrored = "[channel]\naccelerator = {}\nbrake = {}\nspeed = {}\nsteering_angle.scale = -1\nsteering_speed.scale = -1\nyaw_rate.scale = -1";
    folder.write("mirrored/car.toml", mirrored);
    folder.sign("DRIVING", 1);
    folder.sign("DRIVING --carry mirrored/car.toml", 2);
    folder.sign("DRIVING", 3);
    folder.must("install 1.onset");
    folder.must("install 3.onset --shadow");
    let mut service = Service::start(&folder);
    service.play_until(&folder, (&drive, 20), |status| {
        status["service"]["shadow_frames"][0].as_u64() > Some(500)
    });
    assert_eq!(folder.field("status").1["service"]["shadow_frames"][1], 0);
    folder.must("install 2.onset --shadow");
    service.play(&drive, 20, 700);
    let lines = service.stop();
    assert_eq!(of_type(&lines, "bundle").len(), 1);
    assert!(
        of_type(&lines, "disagree")
            .iter()
            .any(|line| line["action"] == "right_turn" && line["shadow_action"] == "left_turn")
    );
}

#[test]
fn a_board_profile_that_cannot_be_had_gives_one_warning_and_a_run() {
    let folder = board(&format!("{PIPED}board = \"big.toml\""));
    folder.write("big.toml", "cores = [900, 901, 902]");
    folder.must("install DRIVING --allow-unsigned");
    let mut service = Service::start(&folder);
    service.play(&fs::read_to_string(DRIVE).unwrap(), 2000, 3);
    assert!(!of_type(&service.stop(), "start").is_empty());
    assert_eq!(
        folder
            .text("log")
            .matches("warning: the board profile big is applied only in part: core 900")
            .count(),
        1
    );
}

/// Checks that a clip's replay has each of the frames that the live run had.
pub fn assert_replays(facts: &Value, replayed: &[Value]) {
    let replayed = of_type(replayed, "frame");
    assert!(facts["frames"].as_array().unwrap().len() > 10);
    for live in facts["frames"].as_array().unwrap() {
        let frame = replayed.iter().find(|frame| frame["t"] == live["t"]).unwrap();
        assert_same(frame, live);
        assert!(
            (number(&frame["p"][live["action"].as_str().unwrap()]) - number(&live["confidence"]))
                .abs()
                < 1e-5
        );
    }
}

/// The order of one sum depends on when a history began, so the last digit may differ.
fn assert_same(frame: &Value, other: &Value) {
    assert_eq!((&frame["t"], &frame["action"]), (&other["t"], &other["action"]));
    assert!(
        (number(&frame["epistemic"]) / number(&other["epistemic"]) - 1.0).abs() < 1e-4,
        "{frame} {other}"
    );
}

/// `ONSET_SWAPS` sets how many. Frames of two milliseconds fill a history soon.
#[test]
fn swaps_under_a_live_stream_lose_no_frame_and_leak_no_memory() {
    let swaps = std::env::var("ONSET_SWAPS").map_or(30, |swaps| swaps.parse().unwrap());
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let folder = board(&format!(
        "inputs = [\"udp:{port}\"]\nframes = true\nstep_budget = 1\ntrial_frames = 1000000000"
    ));
    let row = |row: u32| {
        format!(
            "{},{},{}\n",
            f64::from(row) / 1e3,
            row / 100 % 2 + row % 3,
            ["", "high"][row as usize / 100 % 2]
        )
    };
    folder.write(
        "data/steps.csv",
        format!("time (s),x,label\n{}", (0..6000).map(row).collect::<String>()),
    );
    folder.run("onset-train fit data --fps 500 --steps 5 --out fast.onset");
    (1..4).for_each(|number| folder.sign("fast.onset", number));
    folder.must("install 1.onset");
    let service = Service::start(&folder);
    let resident = || {
        let status = fs::read_to_string(format!("/proc/{}/status", service.child.id())).unwrap();
        status
            .split("RssAnon:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let mut kilobytes = Vec::new();
    thread::scope(|scope| {
        let swapping = scope.spawn(|| {
            // The first stays the witness, so each swap loads one bundle and frees another.
            for number in (0..swaps).map(|swap| 2 + swap % 2) {
                wait_until("it has frames", || {
                    folder.field("status").1["service"]["frames"].as_u64() > Some(0)
                });
                folder.must(&format!("install {number}.onset --allow-older"));
                wait_until("the swap", || answers(number)(&folder.field("status").1));
                kilobytes.push(resident());
            }
        });
        let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
        for row in (0..).take_while(|_| !swapping.is_finished()) {
            sender
                .send_to(format!("x:{}", row / 100 % 2 + row % 3).as_bytes(), ("127.0.0.1", port))
                .unwrap();
            thread::sleep(Duration::from_millis(1));
        }
    });
    let status = folder.field("status").1["service"].clone();
    let lines = service.stop();
    // A sender that is held up for a whole history leaves a gap, which is none of the service's.
    let is_timed = |line: &&Value| line["type"] == "frame" || line["health"] == "no data";
    let timed: Vec<_> = lines.iter().filter(is_timed).collect();
    let steps = timed.windows(2).filter(|pair| pair.iter().all(|line| line["type"] == "frame"));
    assert!(
        steps
            .clone()
            .all(|pair| (number(&pair[1]["t"]) - number(&pair[0]["t"]) - 0.002).abs() < 1e-4)
    );
    let (frames, gaps) = (steps.count(), timed.len() - of_type(&lines, "frame").len());
    assert!(frames > 64 * swaps as usize && gaps < swaps as usize / 3, "{frames} {gaps}");
    assert_eq!(
        (of_type(&lines, "bundle").len(), &status["dropped_frames"], &status["dropped_samples"]),
        (swaps as usize + 1, &json!(0), &json!(0))
    );
    let [early, late] = [1, 2].map(|third| {
        *kilobytes[third * kilobytes.len() / 3..][..kilobytes.len() / 3].iter().min().unwrap()
    });
    println!(
        "{swaps} swaps, {frames} frames, {gaps} gaps; {early} kB in the second third, {late} kB in the last"
    );
    assert!(late < early + 1500);
}
