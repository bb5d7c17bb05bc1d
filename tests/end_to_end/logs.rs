//! CAN logs through every command, and the real ones if they are under `$ONSET_DATA`.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::programs::*;

pub const CHANNELS: [(&str, &str); 8] = [
    ("accelerator", "%"),
    ("steering_angle", "deg"),
    ("steering_speed", "deg/s"),
    ("speed", "m/s"),
    ("brake", "%"),
    ("left_signal", ""),
    ("right_signal", ""),
    ("yaw_rate", "deg/s"),
];

/// A DBC with a message for each of the driving model's channels, as a float.
pub fn dbc() -> String {
    let message = |(id, (name, unit)): (usize, &(&str, &str))| {
        format!(
            "BO_ {id} M{id}: 4 X\n SG_ {name} : 0|32@1- (1,0) [0|0] \"{unit}\" X\nSIG_VALTYPE_ {id} {name} : 1;\n"
        )
    };
    CHANNELS.iter().enumerate().map(message).collect()
}

/// A simulated drive as a log of those messages, and its labels as `start,end,label`.
pub fn log(csv: &str) -> (String, Vec<(f64, f64, &str)>) {
    let (mut log, mut labels) = (String::new(), Vec::<(f64, f64, &str)>::new());
    for row in csv.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>()) {
        for (id, cell) in row[1..9].iter().enumerate() {
            writeln!(
                log,
                "({}) can0 {id:03X}#{:08X}",
                row[0],
                cell.parse::<f32>().unwrap().to_bits().swap_bytes()
            )
            .unwrap();
        }
        let time = row[0].parse().unwrap();
        labels.last_mut().into_iter().for_each(|last| last.1 = time);
        if labels.last().is_none_or(|last| last.2 != row[9]) {
            labels.push((time, time, row[9]));
        }
    }
    labels.retain(|label| label.2 != "background");
    (log, labels)
}

fn with_log() -> Folder {
    let folder = Folder::new();
    folder.write("data/drive.log", log(&fs::read_to_string(DRIVE).unwrap()).0);
    folder.write("data/car.dbc", dbc());
    folder
}

#[test]
fn a_log_and_its_conversions_give_what_the_csv_does() {
    let folder = with_log();
    let expected = folder.json("onset run DRIVING DRIVE --frames --json");
    assert_eq!(
        folder.json("onset run DRIVING data/drive.log --dbc data/car.dbc --frames --json"),
        expected
    );
    folder.write(
        "car.toml",
        &folder.run("onset signals data/drive.log --dbc data/car.dbc --draft DRIVING")[0],
    );
    assert_eq!(
        folder.json("onset run DRIVING data/drive.log --profile car.toml --frames --json"),
        expected
    );
    for (at, option) in ["", " --long", " --rate 20"].iter().enumerate() {
        folder.run(&format!(
            "onset convert data/drive.log --profile car.toml --out {at}.csv{option}"
        ));
        assert_eq!(
            folder.json(&format!("onset run DRIVING {at}.csv --frames --json")),
            expected,
            "{option}"
        );
    }
    folder
        .refuses("onset convert data/drive.log --profile car.toml --out 0.csv", &["already there"]);
    folder.refuses("onset run DRIVING data/drive.log", &["drive.log", "--dbc"]);
    let piped = folder
        .command("onset run DRIVING - --dbc data/car.dbc")
        .stdin(fs::File::open(folder.path("data/drive.log")).unwrap())
        .output();
    assert_eq!(piped.unwrap().stdout, folder.run("onset run DRIVING DRIVE")[0].as_bytes());
}

#[test]
fn signals_lists_rates_ranges_and_units() {
    let listed = with_log().json("onset signals data/drive.log --dbc data/car.dbc --json");
    assert_eq!(
        (listed.len(), &listed[3]["name"], &listed[3]["unit"], &listed[3]["rate"]),
        (8, &json!("can0.M3.speed"), &json!("m/s"), &json!(20.0))
    );
    assert!(number(&listed[3]["min"]) >= 0.0 && number(&listed[3]["max"]) > 10.0);
}

#[test]
fn a_name_stays_text_in_a_spreadsheet() {
    let folder = Folder::new();
    folder.write("odd.csv", "time (s),\"=SUM(A1,A2)+1\"\n0,-1\n");
    assert_eq!(folder.run("onset convert odd.csv")[0], "time (s),\"'=SUM(A1,A2)+1\"\n0,-1\n");
}

#[test]
fn time_that_restarts_starts_a_fresh_history_and_a_rare_signal_is_not_stale() {
    let folder = with_log();
    let log = folder.text("data/drive.log");
    folder.write("twice.log", log.repeat(2));
    let run = |log: &str| {
        folder.json(&format!("onset run DRIVING {log} --dbc data/car.dbc --frames --json"))
    };
    let (once, twice) = (run("data/drive.log"), run("twice.log"));
    assert_eq!(of_type(&twice, "frame"), of_type(&once, "frame").repeat(2));

    let mut last = "";
    let on_change = log.lines().filter(|line| {
        line.split_once(" 004#").is_none_or(|(_, data)| std::mem::replace(&mut last, data) != data)
    });
    folder.write("rare.log", on_change.map(|line| format!("{line}\n")).collect::<String>());
    folder.write("rare.toml", "channel.brake.on_change = true");
    assert_eq!(run("rare.log --profile rare.toml"), once);
    assert_eq!(of_type(&run("rare.log"), "health")[0]["health"], "brake stale");
}

#[test]
fn a_folder_of_logs_with_a_dbc_and_labels_trains_and_runs() {
    let (folder, mut sheet) = (Folder::new(), String::from("file;start;end;label\n"));
    folder.run("onset-train simulate drives --drives 6 --minutes 2");
    for drive in 0..6 {
        let csv = folder.text(&format!("drives/simulated_0_00{drive}.csv"));
        let (log, labels) = log(&csv);
        folder.write(&format!("data/{drive}.log"), log);
        labels.iter().for_each(|(start, end, name)| {
            writeln!(sheet, "{drive}.log;{start};{end};{name}").unwrap()
        });
    }
    folder.write("data/labels.csv", sheet);
    folder.write("data/car.dbc", dbc());
    folder.write("data/logger.log", "started\n");
    assert!(folder.run("onset-train init data")[0].contains("M3.speed"));
    folder.run("onset-train fit data --steps 40 --out logs.onset");
    assert!(
        number(&folder.json("onset-train eval logs.onset data --split train --json")[0]["map"])
            > 0.5
    );
    assert!(
        !of_type(
            &folder.json("onset run logs.onset data/0.log --dbc data/car.dbc --json"),
            "start"
        )
        .is_empty()
    );
}

#[test]
fn suggestions_that_label_studio_accepts_come_back_as_labels() {
    let folder = with_log();
    let printed = &folder.run("onset run DRIVING data/drive.log --dbc data/car.dbc --label-studio /data/upload/1/0a1b2c3d-drive.csv")[0];
    folder.write("data/labels.json", printed);
    folder.refuses("onset-train eval DRIVING data", &["found no labels"]);
    let tasks: serde_json::Value = serde_json::from_str(printed).unwrap();
    let regions: Vec<_> = tasks[0]["predictions"][0]["result"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| &result["value"])
        .collect();
    let short = json!([{"csv": "/data/local-files/?d=trips/dri%76e.csv", "id": 1, "annotation_id": 1, "label": regions}]);
    for export in [printed.replace("predictions", "annotations"), short.to_string()] {
        folder.write("data/labels.json", export);
        let events = &folder.json("onset-train eval DRIVING data --json")[0]["events"];
        assert_eq!(
            (number(&events["labelled"]), number(&events["recall"])),
            (regions.len() as f64, 1.0)
        );
    }
}

#[test]
fn the_driving_model_finds_the_real_logs_turns_and_no_others() {
    let Some(logs) = std::env::var("ONSET_DATA")
        .ok()
        .map(|data| format!("{data}/logs"))
        .filter(|logs| Path::new(logs).is_dir())
    else {
        return eprintln!("skipped: the real logs are not under $ONSET_DATA");
    };
    let starts = |log: &str, dbc: &str, profile: &str| {
        let lines = Folder::new().json(&format!("onset run DRIVING {logs}/{log} --dbc {logs}/{dbc}.dbc --profile {MODELS}/../firmware-config/vehicles/{profile}.toml --json"));
        assert!(of_type(&lines, "health").is_empty());
        of_type(&lines, "start")
            .iter()
            .map(|start| (start["action"].as_str().unwrap().to_owned(), number(&start["t"])))
            .collect::<Vec<_>>()
    };
    for ending in ["log", "asc", "blf"] {
        assert_eq!(
            starts(
                &format!("rav4/rav4_bus0.{ending}"),
                "rav4/toyota_new_mc_pt_generated",
                "toyota-rav4"
            ),
            []
        );
    }
    // The yaw rate shows one turn: 75° to the right, in reverse, from 5 to 10 s.
    let mut found = starts("sports_car/can_sample.log", "sports_car/sample_can_spec", "sports-car");
    found.retain(|(action, _)| action != "hard_acceleration");
    assert!(
        matches!(&found[..], [(action, t)] if action == "right_turn" && (5.0..8.0).contains(&(t - 1631416514.7))),
        "{found:?}"
    );
}
