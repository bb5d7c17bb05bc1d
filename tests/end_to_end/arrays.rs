//! Generated files in the research layouts, read through the recipes in `models/`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::programs::*;

const FRAMES: usize = 240;

fn npy(kind: &str, shape: &str, data: impl Iterator<Item = u8>) -> Vec<u8> {
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes()].concat().into_iter().chain(data).collect()
}

/// Actions 1 to 3 take turns with the background.
fn class_at(frame: usize) -> usize {
    [0, 1, 0, 2, 0, 3][frame / 10 % 6]
}

/// Where a layout has them, these frames are ambiguous, and unlike all others.
fn is_odd(frame: usize) -> bool {
    (200..210).contains(&frame)
}

/// Writes six sessions under `name`, and returns the scores of a short fit through its recipe.
fn fit(
    name: &str,
    key: &str,
    streams: &[(&str, usize)],
    names: &[String],
    steps: usize,
) -> (Folder, Value) {
    let (folder, is_hdd, has_ambiguous) = (Folder::new(), name == "hdd", name == "thumos");
    let sessions: Vec<String> = (0..7).map(|session| format!("video_{session}")).collect();
    for (seed, session) in sessions.iter().enumerate() {
        for &(stream, width) in streams {
            let value = |at: usize| {
                let (frame, column) = (at / width, at % width);
                let signal = if has_ambiguous && is_odd(frame) {
                    -4.0
                } else {
                    3.0 * f32::from(column % 4 == class_at(frame))
                };
                signal + ((at * 7919 + seed * 104_729) as f64).powi(2).sin() as f32
            };
            let shape = format!("{FRAMES}, {width}");
            folder.write(
                &format!("{name}/{stream}/{session}.npy"),
                npy("<f4", &shape, (0..FRAMES * width).map(value).flat_map(f32::to_le_bytes)),
            );
        }
        let is_hot = |frame: usize, class: usize| {
            class == class_at(frame)
                || (class == 4 && class_at(frame) == 3)
                || (has_ambiguous && class == 21 && is_odd(frame))
        };
        let hot = (0..FRAMES * names.len())
            .flat_map(|at| f64::from(is_hot(at / names.len(), at % names.len())).to_le_bytes());
        match is_hdd {
            true => folder.write(
                &format!("hdd/target/{session}.npy"),
                npy(
                    "<i8",
                    &format!("{FRAMES},"),
                    (0..FRAMES).flat_map(|frame| (class_at(frame) as i64).to_le_bytes()),
                ),
            ),
            false => folder.write(
                &format!("{name}/target_perframe/{session}.npy"),
                npy("<f8", &format!("{FRAMES}, {}", names.len()), hot),
            ),
        }
    }
    let info = json!({ if is_hdd { "class_index" } else { "class_names" }: names, "train_session_set": sessions[..5], "test_session_set": sessions[5..] });
    folder.write(&format!("{name}/data_info.json"), json!({ "OTHER": {}, key: info }).to_string());

    let run = |line: String| {
        let output = folder.command(&line).env("ONSET_DATA", folder.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    run(format!("onset-train fit {MODELS}/{name}.toml --out model.onset --steps {steps}"));
    let scores = serde_json::from_slice(&run(format!(
        "onset-train eval model.onset {MODELS}/{name}.toml --json"
    )))
    .unwrap();
    (folder, scores)
}

fn names(count: usize) -> Vec<String> {
    ["Background".to_owned()]
        .into_iter()
        .chain((1..count).map(|class| format!("Action{class:02}")))
        .collect()
}

const VIDEO: [(&str, usize); 2] =
    [("rgb_kinetics_resnet50", 256), ("flow_kinetics_bninception", 128)];

#[test]
fn thumos_has_two_streams_several_labels_at_once_and_ambiguous_frames() {
    let (_, scores) =
        fit("thumos", "THUMOS", &VIDEO, &[names(21), vec!["Ambiguous".into()]].concat(), 30);
    assert_eq!([&scores["frames"], &scores["unseen"]["frames"]].map(number), [460.0, 20.0]);
    assert_eq!(scores["classes"][2]["frames"], scores["classes"][3]["frames"]);
    assert!(
        number(&scores["map"]) > 0.9 && number(&scores["unseen"]["auroc_epistemic"]) > 0.9,
        "{scores}"
    );
}

#[test]
fn tvseries_is_scored_by_calibrated_precision_and_by_portion() {
    let (_, scores) = fit("tvseries", "TVSeries", &VIDEO, &names(31), 30);
    let portions: Vec<f64> =
        scores["mcap_by_portion"].as_array().unwrap().iter().map(number).collect();
    assert!(
        number(&scores["mcap"]) > 0.95
            && portions.len() == 10
            && portions.iter().all(|&portion| portion > 0.8),
        "{scores}"
    );
}

#[test]
fn hdd_has_class_numbers_and_damaged_files_are_named() {
    let (folder, scores) = fit("hdd", "HDD", &[("sensor", 8)], &names(12), 30);
    assert!(number(&scores["map"]) > 0.9 && number(&scores["frames"]) == 480.0, "{scores}");
    assert!(
        folder.run("onset inspect model.onset")[0]
            .contains("every 0.333 s, 8 features, history of 32")
    );
    folder.write("hdd/sensor/video_3.npy", &folder.read("hdd/sensor/video_3.npy")[..1000]);
    folder.refuses("onset-train eval model.onset hdd", &["sensor/video_3.npy", "cut short"]);
}

#[test]
fn extracted_frames_are_a_layout_that_fit_reads_with_the_same_parts() {
    let folder = Folder::new();
    folder.run("onset-train simulate drives --drives 8 --minutes 3");
    folder.run("onset-train extract drives --out frames --augmented 1000");
    let counts = |data: &str| {
        let summary =
            &folder.run(&format!("onset-train fit {data} --out {data}.onset --steps 2"))[1];
        summary
            .lines()
            .skip_while(|line| !line.starts_with("Recordings"))
            .take(9)
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let from_drives = counts("drives");
    assert!(from_drives.len() == 9 && counts("frames") == from_drives);
    assert!(folder.read("frames/augmented/real.npy").len() > 4 * 1000);
    folder.refuses("onset-train extract drives --out frames", &["frames", "not empty"]);
}

const FEATURE_MODEL: &str = "onset bench --shape sensor --seconds 0 --save model.onset";

#[test]
fn a_pipe_of_features_shows_its_silence_and_can_be_stopped() {
    let folder = Folder::new();
    folder.run(FEATURE_MODEL);
    let mut run =
        folder.command("onset run model.onset features:- --realtime --json --mcap run.mcap");
    let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut pipe = run.stdin.take().unwrap();
    // It begins as text in UTF-16 would.
    pipe.write_all(&[0xFF, 0xFE, 0, 0].repeat(3 * 40)).unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    let silence: Value =
        serde_json::from_str(&lines.find(|line| line.contains("no data")).unwrap()).unwrap();
    assert_eq!(silence["t"], 0.6);
    assert!(
        Command::new("sh").args(["-c", &format!("kill {}", run.id())]).status().unwrap().success()
    );
    assert!(run.wait().unwrap().success() && folder.read("run.mcap").ends_with(b"\x89MCAP0\r\n"));
}

#[test]
fn only_features_that_come_one_by_one_are_live() {
    let folder = Folder::new();
    folder.run(FEATURE_MODEL);
    for (rows, is_live) in [(1, true), (8, false)] {
        let mut run = folder.command("onset run model.onset features:-");
        let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        for pause in [200; 10].into_iter().chain([1500]) {
            run.stdin.as_mut().unwrap().write_all(&vec![0; rows * 40 * 4]).unwrap();
            std::thread::sleep(Duration::from_millis(pause));
        }
        let printed = String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(printed.contains("no data"), is_live, "{printed}");
    }
}

#[test]
fn stored_features_are_played_in_real_time_only_if_asked() {
    let (folder, rows) = (Folder::new(), vec![0; 4 * 40 * 4]);
    folder.run(FEATURE_MODEL);
    folder.write("rows.npy", npy("<f4", "4, 40", rows.iter().copied()));
    folder.write("rows", rows);
    let expected = folder.run("onset run model.onset rows.npy --frames");
    for input in ["rows.npy", "features:rows"] {
        let start = Instant::now();
        assert_eq!(
            folder.run(&format!("onset run model.onset {input} --frames --realtime")),
            expected
        );
        assert!(start.elapsed() >= Duration::from_millis(600));
    }
}

#[test]
fn a_model_of_features_prints_no_password() {
    let folder = Folder::new();
    folder.run(FEATURE_MODEL);
    folder
        .refuses("onset run model.onset rtsp://me:secret@127.0.0.1:1/x", &["error: rtsp:…: a URL"]);
}
