//! `onset run`, `bench` and `inspect`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::programs::*;

fn spawn(line: &str) -> (Child, impl Iterator<Item = Value> + use<>) {
    let mut child = Folder::new()
        .command(line)
        .current_dir(MODELS)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
}

fn interrupt(child: &Child) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

/// The sample's rows from `before` seconds before its first start until just after it.
fn up_to_first_start(before: f64) -> String {
    let start =
        number(&of_type(&Folder::new().json("onset run DRIVING DRIVE --json"), "start")[0]["t"]);
    let is_kept = |row: &&str| {
        row.split(',')
            .next()
            .unwrap()
            .parse()
            .map_or(true, |time: f64| (start - before..start + 0.7).contains(&time))
    };
    fs::read_to_string(DRIVE)
        .unwrap()
        .lines()
        .filter(is_kept)
        .map(|row| format!("{row}\n"))
        .collect()
}

#[test]
fn every_frame_has_the_documented_fields() {
    let lines = Folder::new().json("onset run DRIVING DRIVE --frames --json");
    for (at, frame) in of_type(&lines, "frame").into_iter().enumerate() {
        let keys: Vec<_> = frame.as_object().unwrap().keys().collect();
        assert_eq!(
            keys,
            ["type", "t", "action", "p", "total", "aleatoric", "epistemic", "abnormal", "health"]
        );
        assert_eq!(number(&frame["t"]), (at + 1) as f64 / 5.0);
        assert!(
            (frame["p"].as_object().unwrap().values().map(number).sum::<f64>() - 1.0).abs() < 1e-6
        );
        assert!(
            (number(&frame["total"]) - number(&frame["aleatoric"]) - number(&frame["epistemic"]))
                .abs()
                < 1e-6
        );
    }
    assert_eq!(of_type(&lines, "start").len(), of_type(&lines, "end").len());
}

#[test]
fn a_pipe_gives_what_the_file_does() {
    let (mut child, lines) = spawn("onset run DRIVING - --frames --json");
    let mut stdin = child.stdin.take().unwrap();
    let writer = std::thread::spawn(move || {
        fs::read(DRIVE).unwrap().chunks(997).for_each(|part| stdin.write_all(part).unwrap())
    });
    assert_eq!(
        lines.collect::<Vec<_>>(),
        Folder::new().json("onset run DRIVING DRIVE --frames --json")
    );
    writer.join().unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_paced_file_takes_its_own_time_and_gives_the_same() {
    let folder = Folder::new();
    folder.write("short.csv", up_to_first_start(0.6));
    let started = std::time::Instant::now();
    let paced = folder.json("onset run DRIVING short.csv --frames --json --realtime");
    assert!(started.elapsed().as_secs_f64() > 1.1);
    assert_eq!(paced, folder.json("onset run DRIVING short.csv --frames --json"));
}

#[test]
fn ctrl_c_ends_the_open_action() {
    let (mut child, mut lines) = spawn("onset run DRIVING - --json");
    child.stdin.as_mut().unwrap().write_all(up_to_first_start(1e3).as_bytes()).unwrap();
    let start = lines.find(|line| line["type"] == "start").unwrap();
    interrupt(&child);
    let end = lines.find(|line| line["type"] == "end").unwrap();
    assert_eq!((&end["action"], end["reason"].as_str()), (&start["action"], Some("interrupted")));
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_live_pipe_that_falls_silent_is_reported() {
    let (mut child, mut lines) = spawn("onset run DRIVING - --json");
    child.stdin.as_mut().unwrap().write_all(up_to_first_start(0.3).as_bytes()).unwrap();
    assert_eq!(lines.find(|line| line["type"] == "health").unwrap()["health"], "no data");
    // Garbage does not end a live run, and rows with no values still move its clock.
    let empty_rows: String =
        (0..20).map(|row| format!("{},,,,,,,,,\n", 500.0 + f64::from(row) / 20.0)).collect();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(format!("#?!,1\n499.95,0,0,0,0,0,0,0,0,\n{empty_rows}").as_bytes())
        .unwrap();
    assert!(
        lines.any(|line| line["health"]
            .as_str()
            .is_some_and(|health| health.contains("speed stale"))
            && number(&line["t"]) > 500.0)
    );
    interrupt(&child);
    lines.for_each(drop);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_bad_channel_is_named_starts_nothing_and_recovers() {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    for (cell, health) in
        [("", "speed stale"), ("inf", "speed non-finite"), ("900", "speed out of range")]
    {
        folder.write(
            "bad.csv",
            edit_rows(&drive, |time, cells| {
                if (30.0..90.0).contains(&time) {
                    cells[4] = cell.into();
                }
            }),
        );
        let lines = folder.json("onset run DRIVING bad.csv --json");
        assert_eq!(
            of_type(&lines, "health").iter().map(|line| &line["health"]).collect::<Vec<_>>(),
            [health, "ok"]
        );
        let starts: Vec<f64> =
            of_type(&lines, "start").iter().map(|line| number(&line["t"])).collect();
        assert!(
            starts.iter().all(|time| !(31.0..90.0).contains(time))
                && starts.iter().any(|&time| time > 90.0)
        );
    }
}

#[test]
fn bad_input_gets_one_line_that_names_the_file() {
    let (folder, mut bundle) = (Folder::new(), fs::read(DRIVING).unwrap());
    folder.write("empty", "");
    folder.write("cut.onset", &bundle[..bundle.len() / 2]);
    bundle[100_000] ^= 1;
    folder.write("flipped.onset", bundle);
    folder
        .write("lacking.csv", fs::read_to_string(DRIVE).unwrap().replace("yaw_rate", "pitch_rate"));
    folder.refuses(
        "onset run flipped.onset DRIVE",
        &["flipped.onset", "weights.safetensors does not match"],
    );
    folder.refuses("onset inspect cut.onset", &["cut.onset", "cut short"]);
    folder.refuses("onset bench empty", &["empty: ", "the file is empty"]);
    folder.refuses("onset run DRIVE DRIVING", &["simulated-drive.csv", "not a bundle"]);
    folder.refuses("onset run DRIVING empty", &["empty: the file is empty"]);
    folder.refuses("onset run DRIVING absent.csv", &["absent.csv", "No such file"]);
    folder.refuses(
        "onset run DRIVING lacking.csv",
        &["lacking.csv", "missing the channels [\"yaw_rate\"]", "pitch_rate"],
    );
}

#[test]
fn bench_times_both_shapes_at_their_stated_sizes() {
    for (shape, parameters) in [("sensor", 7e4), ("paper", 18.7e6)] {
        let timings =
            &Folder::new().json(&format!("onset bench --shape {shape} --seconds 0.02 --json"))[0];
        assert!((number(&timings["params"]) / parameters - 1.0).abs() < 0.05, "{timings}");
        assert!(number(&timings["flops"]) > 1.9 * parameters && timings["kernel"].is_string());
        assert!(
            number(&timings["p50_us"]) <= number(&timings["p99_us"])
                && number(&timings["paced_p50_us"]) > 0.0
        );
    }
}

#[test]
fn inspect_extracts_members_that_sha256sum_accepts() {
    let folder = Folder::new();
    assert!(folder.run("onset inspect DRIVING --extract out")[0].contains("yaw_rate: deg/s"));
    assert!(
        Command::new("sha256sum")
            .args(["--check", "--quiet", "manifest.sha256"])
            .current_dir(folder.path("out"))
            .status()
            .unwrap()
            .success()
    );
    folder.write("out/manifest.json", "mine");
    folder.refuses("onset inspect DRIVING --extract out", &["already holds"]);
}
