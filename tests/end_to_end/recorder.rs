//! The service's flight recorder, and the way from its clips to a better model.

use std::fs;
use std::io::BufRead;

use serde_json::Value;

use crate::field::board;
use crate::logs;
use crate::programs::*;
use crate::service::{PIPED, Service, assert_replays, long_drive};

/// The clips in the folder `name`, in order and without an ending.
fn clips(folder: &Folder, name: &str) -> Vec<String> {
    let files = fs::read_dir(folder.path(name))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut stems: Vec<_> = files
        .filter_map(|file| {
            Some(format!(
                "{name}/{}",
                file.strip_suffix(".csv").filter(|stem| !stem.contains('.'))?
            ))
        })
        .collect();
    stems.sort();
    stems
}

/// A drive with a slalom, which no simulated driver does, for 20 s of every 100.
fn with_slaloms(drive: &str) -> String {
    edit_rows(drive, |time, cells| {
        if time % 100.0 >= 80.0 {
            let (swing, turn) = (5.0 * time).sin_cos();
            let values = [20.0, 150.0 * swing, 750.0 * turn, 12.0, 0.0, 0.0, 0.0, 35.0 * swing]
                .map(|value| format!("{value:.1}"));
            cells.splice(1..10, values.into_iter().chain(["slalom".into()]));
        }
    })
}

#[test]
fn what_the_model_has_never_seen_gives_clips_that_replay_and_teach_it() {
    let folder = board(&format!("{PIPED}[recorder]\nfolder = \"data/clips\"\nuncertain_below = 0"));
    folder.run("onset-train simulate data --drives 8 --minutes 2");
    folder.run("onset-train fit data --steps 60 --out first.onset");
    let drive = with_slaloms(&long_drive(&folder));
    folder.write("slaloms.csv", &drive);
    folder.must("install first.onset --allow-unsigned");
    let mut service = Service::start(&folder);
    service.play(&drive, 200, 70);
    service.stop();

    let mut labelled = 0;
    for stem in clips(&folder, "data/clips") {
        let facts: Value = serde_json::from_slice(&folder.read(&format!("{stem}.json"))).unwrap();
        let replay = folder
            .command(&format!("{} --json", facts["replay"].as_str().unwrap()))
            .current_dir(folder.path("data/clips"))
            .output();
        let replayed: Vec<Value> = replay
            .unwrap()
            .stdout
            .lines()
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
            .collect();
        assert_replays(&facts, &replayed);
        let frames = of_type(&replayed, "frame");
        let [first, last] = [frames[0], frames[frames.len() - 1]].map(|frame| number(&frame["t"]));
        let labels =
            logs::log(&drive).1.into_iter().filter(|label| label.1 > first && label.0 < last - 0.2);
        let labels: String = labels
            .map(|(start, end, name)| format!("{},{},{name}\n", start.max(first), end.min(last)))
            .collect();
        labelled += usize::from(labels.contains("slalom"));
        folder.write(&format!("{stem}.labels.csv"), format!("start,end,label\n{labels}"));
    }
    assert!(labelled >= 6, "{labelled}");
    folder.run("onset-train fit data --steps 60 --out second.onset");
    let [before, after] = ["first", "second"].map(|model| {
        let lines = folder.json(&format!("onset run {model}.onset slaloms.csv --frames --json"));
        let slaloms: Vec<_> = of_type(&lines, "frame")
            .into_iter()
            .filter(|frame| number(&frame["t"]) % 100.0 > 82.0)
            .collect();
        slaloms.iter().map(|frame| number(&frame["epistemic"])).sum::<f64>() / slaloms.len() as f64
    });
    println!("the slaloms' mean epistemic figure falls from {before:.4} to {after:.4}");
    assert!(after < before / 3.0, "{before} {after}");
}

#[test]
fn clips_stay_within_their_quota_and_labelled_ones_are_kept() {
    let folder = board(&format!("{PIPED}[recorder]\nfolder = \"clips\"\nquota_mb = 1.1"));
    let mine = [
        ("clip-000001-0123abcd.csv", "labelled beside it"),
        ("clip-000001-0123abcd.labels.csv", ""),
        ("clip-000002-0123abcd-corrected.csv", "a copy"),
        ("clip-000002-0123abcd.csv", "labelled within"),
        ("clip-000002-0123abcd.json", r#"{"bytes": 3}"#),
    ];
    mine.iter().for_each(|(name, text)| folder.write(&format!("clips/{name}"), text));
    folder.must("install DRIVING --allow-unsigned");
    let (mut service, drive) = (Service::start(&folder), with_slaloms(&long_drive(&folder)));
    service.play(&drive, 200, 70);
    service.stop();
    let size: u64 = fs::read_dir(folder.path("clips"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(size <= 1_100_000, "{size}");
    let kept = clips(&folder, "clips");
    assert!(kept[3].as_str() > "clips/clip-000004", "{kept:?}");
    assert!(mine.iter().all(|(name, text)| folder.text(&format!("clips/{name}")) == *text));
}

#[test]
fn a_clip_joins_logs_and_is_read_with_no_profile() {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    let (log, labels) = logs::log(&drive);
    let labels: String =
        labels.iter().map(|(start, end, name)| format!("{start},{end},{name}\n")).collect();
    folder.write("data/drive.log", log);
    folder.write("data/drive.labels.csv", &labels);
    folder.write("data/car.dbc", logs::dbc());
    let channels = logs::CHANNELS.map(|(name, _)| format!("channel.{name}.scale = -1\n"));
    folder.write("data/profile.toml", channels.concat());
    folder.write("data/clip-000001-0123abcd.csv", &drive);
    let report = &folder.json("onset-train eval DRIVING data --split all --json")[0];
    // The mirrored log gives no action, and the clip all of its own.
    assert_eq!(report["events"]["recall"], 0.5, "{report}");
}
