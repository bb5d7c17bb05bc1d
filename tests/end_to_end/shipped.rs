//! The bundles in `models/`, on simulated drives that they were not trained on.

use std::fs;

use crate::programs::*;

#[test]
fn every_shipped_bundle_passes_its_golden_vectors() {
    for name in ["driving", "terrain"] {
        assert!(
            Folder::new().run(&format!("onset inspect {MODELS}/{name}.onset"))[0]
                .contains("golden vectors pass")
        );
    }
}

/// These files are never rewritten: what users stored must open in every later release.
#[test]
fn a_bundle_of_each_format_still_runs() {
    let bundle = concat!(env!("CARGO_MANIFEST_DIR"), "/formats/bundle-1.onset");
    let lines = Folder::new().json(&format!("onset run {bundle} DRIVE --json"));
    let start = of_type(&lines, "start")[1];
    assert_eq!((number(&start["t"]), start["action"].as_str()), (17.0, Some("left_turn")));

    let bundle = concat!(env!("CARGO_MANIFEST_DIR"), "/formats/bundle-3.onset");
    let told = Folder::new().run(&format!("onset inspect {bundle}"));
    assert!(["Int4", "golden vectors pass"].iter().all(|words| told.concat().contains(words)));
}

#[test]
fn manoeuvres_are_found_also_when_half_again_as_strong() {
    for (strength, recall) in [(1.0, 0.95), (1.5, 0.9)] {
        let folder = Folder::new();
        folder.run(&format!(
            "onset-train simulate drives --drives 10 --seed 77 --strength {strength}"
        ));
        let scores = &folder.json("onset-train eval DRIVING drives --json")[0];
        for class in scores["classes"].as_array().unwrap() {
            assert!(number(&class["events"]["recall"]) >= recall - 0.1, "{strength}: {class}");
        }
        assert!(number(&scores["events"]["recall"]) >= recall, "{strength}: {}", scores["events"]);
    }
}

#[test]
fn a_parked_car_is_healthy_and_does_nothing() {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    for resting in ["0,0,0,0,0,0,0,0", "0,-120,0,0,0,0,0,0.2", "0,2.1,0,0,20,0,0,0"] {
        folder.write(
            "parked.csv",
            edit_rows(&drive, |_, cells| drop(cells.splice(1..9, [resting.into()]))),
        );
        let lines = folder.json("onset run DRIVING parked.csv --frames --json");
        let frames = of_type(&lines, "frame");
        assert!(
            frames.iter().all(|frame| frame["action"] == "background" && frame["health"] == "ok")
        );
        assert!(frames[15..].iter().all(|frame| frame["abnormal"] == false), "{resting}");
    }
}

#[test]
fn optional_channels_may_be_absent() {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    folder.write("plain.csv", drive.replace("_signal", "_lamp").replace("steering_speed", "other"));
    let actions = |file: &str| -> Vec<_> {
        of_type(&folder.json(&format!("onset run DRIVING {file} --json")), "start")
            .iter()
            .map(|start| start["action"].clone())
            .collect()
    };
    assert_eq!(actions("plain.csv"), actions("DRIVE"));
}

#[test]
fn a_channel_in_the_wrong_unit_is_abnormal() {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    let flagged = |csv: String| {
        folder.write("drive.csv", csv);
        let lines = folder.json("onset run DRIVING drive.csv --frames --json");
        let frames = &of_type(&lines, "frame")[15..];
        frames.iter().filter(|frame| frame["abnormal"] == true || frame["health"] != "ok").count()
            as f64
            / frames.len() as f64
    };
    assert!(
        flagged(edit_rows(&drive, |_, cells| cells[8] =
            (cells[8].parse::<f64>().unwrap() / 57.3).to_string()))
            > 0.95
    );
    folder.run("onset-train simulate drives --drives 30 --seed 78");
    assert!(number(&folder.json("onset-train eval DRIVING drives --json")[0]["flagged"]) < 0.02);
}

#[test]
fn a_turn_is_explained_by_steering_or_yaw() {
    let lines = Folder::new().json("onset run DRIVING DRIVE --json --explain");
    let turns: Vec<_> = of_type(&lines, "start")
        .into_iter()
        .filter(|start| start["action"].as_str().unwrap().ends_with("turn"))
        .collect();
    assert!(!turns.is_empty());
    for turn in turns {
        let is_steering = |cause: &serde_json::Value| {
            ["steering", "yaw"]
                .iter()
                .any(|name| cause["channel"].as_str().unwrap().starts_with(name))
        };
        assert!(turn["because"].as_array().unwrap().iter().any(is_steering), "{turn}");
    }
}

#[test]
fn the_named_causes_matter_more_than_the_largest_inputs() {
    let folder = Folder::new();
    folder.write("drives/drive.csv", fs::read(DRIVE).unwrap());
    let found = &folder.json("onset-train eval DRIVING drives --explain --json")[0]["explanations"];
    assert!(
        1.5 * number(&found["without_causes"]) < number(&found["without_largest_inputs"]),
        "{found}"
    );
}
