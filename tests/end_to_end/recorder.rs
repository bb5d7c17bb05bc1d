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
    folder.write("clips/clip-000001.csv", "mine");
    folder.write("clips/clip-000001.labels.csv", "");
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
    assert!(kept[0] == "clips/clip-000001" && kept[1].as_str() > "clips/clip-000003", "{kept:?}");
}
