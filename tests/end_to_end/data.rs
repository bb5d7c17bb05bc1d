//! Recordings, labels and recipes.

use crate::programs::*;

const FIT: &str = "onset-train fit data --out model.onset --steps 2";

/// 40 s at 20 Hz from `start` on, with `lift` from 10 to 20 s and `drop` from 25 to 30 s.
fn recording(
    seed: usize,
    start: f64,
    header: &str,
    row: impl Fn(f64, f64, &str) -> String,
) -> String {
    let line = |step: usize| {
        let label = [("lift", 200..400), ("drop", 500..600)]
            .into_iter()
            .find(|action| action.1.contains(&step))
            .map_or("", |action| action.0);
        let value = ((step * step + 31 * seed) as f64).sin() + label.len() as f64;
        row(start + step as f64 / 20.0, (value * 1e3).round() / 1e3, label) + "\n"
    };
    format!("{header}\n{}", (0..800).map(line).collect::<String>())
}

/// Six recordings, as `write` saves each.
fn with(write: impl Fn(&Folder, usize)) -> Folder {
    let folder = Folder::new();
    (0..6).for_each(|seed| write(&folder, seed));
    folder
}

fn labelled(folder: &Folder, seed: usize) {
    folder.write(
        &format!("data/{seed}.csv"),
        recording(seed, 100.0, "time,force,label", |t, v, label| format!("{t:.2},{v},{label}")),
    );
}

fn unlabelled(folder: &Folder, seed: usize) {
    folder.write(
        &format!("data/{seed}.csv"),
        recording(seed, 100.0, "time,force", |t, v, _| format!("{t:.2},{v}")),
    );
}

/// The frames of each class that `fit` reports, over all parts.
fn frames(summary: &str, class: &str) -> usize {
    let row = summary
        .lines()
        .find(|line| line.trim_start().starts_with(&format!("{class} ")))
        .unwrap_or_else(|| panic!("{summary}"));
    row.split_whitespace().filter_map(|cell| cell.parse::<usize>().ok()).sum()
}

#[test]
fn labels_in_any_place_give_the_same_bundle() {
    let fitted = |folder: Folder| {
        let summary = folder.run(FIT)[1].clone();
        (folder.read("model.onset"), summary)
    };
    let (bundle, summary) = fitted(with(labelled));
    assert_eq!(
        ["background", "lift", "drop"].map(|class| frames(&summary, class)),
        [750, 300, 150]
    );
    let beside = [
        "start,end,label\n110,120,lift\n125,130,drop\n",
        "10,20,lift\n25,30,drop\n",
        "Labels\n\nLabel;Start (ms);End (ms)\r\ndrop ;125000;130000\r\nlift;110000;120000",
    ];
    for (at, labels) in beside.into_iter().enumerate() {
        let (other, summary) = fitted(with(|folder, seed| {
            unlabelled(folder, seed);
            folder.write(&format!("data/{seed}.labels.csv"), labels);
        }));
        assert!(other == bundle, "{labels}");
        assert_eq!(summary.contains("counted labels from the first sample"), at == 1);
    }
    let folder = with(unlabelled);
    let rows: String =
        (0..6).map(|seed| format!("{seed}.csv,110,120,lift\n{seed},125,130,drop\n")).collect();
    folder.write("data/labels.csv", format!("file,start,end,label\n{rows}"));
    assert!(fitted(folder).0 == bundle);
}

#[test]
fn no_label_is_left_out_unsaid() {
    let folder = with(unlabelled);
    let rows: String = (0..6).map(|seed| format!("{seed},110,120,lift\n")).collect();
    folder.write("data/labels.csv", format!("file,start,end,label\n{rows},125,130,drop\n"));
    folder.refuses(FIT, &["labels.csv, line 8", "names no recording"]);
    folder.write("data/labels.csv", format!("file,start,end,label\n{rows}55,125,130,drop\n"));
    let told = &folder.run(FIT)[1];
    assert!(told.contains("left out the labels of") && told.contains("line 8"), "{told}");
    folder.write("data/labels.json", r#"[{"annotations": []}]"#);
    folder.refuses(FIT, &["labels.csv and labels.json"]);
}

#[test]
fn signals_passes_over_labels_that_begin_late() {
    let folder = with(labelled);
    let signals = folder.json("onset signals data/0.csv --json");
    assert!(signals.len() == 1 && signals[0]["name"] == "force");
}

#[test]
fn full_rows_hold_a_rare_signal_but_not_a_dead_one() {
    let folder = Folder::new();
    let row = |t: f64, _, _: &str| {
        format!("{t:.2},1,{},{}", if t < 10.0 { "2" } else { "" }, if t < 0.01 { "3" } else { "" })
    };
    folder.write("drive.csv", recording(0, 0.0, "time,alive,dead,rare", row));
    let table = &folder.run("onset convert drive.csv --rate 1")[0];
    assert!(table.contains("\n19,1,2,3\n20,1,,3\n") && table.ends_with("\n39,1,,3\n"), "{table}");
}

#[test]
fn labels_are_renamed_ranked_and_ignored() {
    let folder = with(|folder, seed| {
        unlabelled(folder, seed);
        folder.write(&format!("data/{seed}.labels.csv"), "110,120,Lift\n115,125,hold\n125,130,lift\n130,132,raise\n132,134,lifts\n135,140,unsure\n");
    });
    folder.write(
        "data/recipe.toml",
        "[labels]\nrename = { raise = 'Lift' }\nrank = ['lift']\nignore = ['unsure']",
    );
    let summary = &folder.run(FIT)[1];
    assert_eq!(
        ["background", "Lift", "hold"].map(|class| frames(summary, class)),
        [55, 85, 25].map(|frames| 6 * frames)
    );
    assert!(
        summary.contains("took the label \"lift\" as \"Lift\"")
            && summary.contains("\"Lift\" and \"lifts\" look alike")
    );
}

#[test]
fn init_drafts_a_recipe_for_several_files_and_class_folders() {
    let folder = with(|folder, seed| {
        let class = ["grass", "gravel"][seed % 2];
        folder.write(
            &format!("data/{class}/imu_{seed}.csv"),
            recording(seed, 0.0, "time,x,y,z", |t, v, _| format!("{t:.2},{v},{},1", -v)),
        );
        let header = if seed == 0 { "time,x,other" } else { "time,x,current" };
        let slow = recording(seed, 0.0, header, |t, v, _| format!("{t:.2},{v},{v}"));
        folder.write(
            &format!("data/{class}/wheels_{seed}.csv"),
            slow.lines().step_by(4).map(|row| format!("{row}\n")).collect::<String>(),
        );
    });
    folder.write("drafted.toml", &folder.run("onset-train init data")[0]);
    let summary = &folder.run("onset-train fit drafted.toml --out model.onset --steps 2")[1];
    assert!(
        summary.contains("triple: imu_x, imu_y, imu_z")
            && summary.contains("wheels_current: 5.0 Hz, stale after 1.0 s"),
        "{summary}"
    );
    assert_eq!(frames(summary, "gravel"), 600);
    // The bundle keeps the rules, so `run` takes the same files, in any order.
    let lines = folder
        .json("onset run model.onset data/grass/wheels_2.csv data/grass/imu_2.csv --frames --json");
    assert_eq!(of_type(&lines, "frame").len(), 200);
}

#[test]
fn splits_follow_folders_lists_and_groups() {
    let recordings = |folder: &Folder| {
        let summary = &folder.run(FIT)[1];
        summary
            .lines()
            .find(|line| line.starts_with("Recordings"))
            .unwrap()
            .split_whitespace()
            .skip(1)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let folder = with(|folder, seed| {
        let csv = recording(seed, 0.0, "time,driver,force,label", |t, v, label| {
            format!("{t:.2},{},{v},{label}", ["Ann", "Bo", "Cy"][seed / 2])
        });
        folder.write(
            &format!(
                "data/{}/{seed}.csv",
                if seed < 3 {
                    "test"
                } else if seed < 4 {
                    "validation"
                } else {
                    "train"
                }
            ),
            csv,
        );
    });
    assert_eq!(recordings(&folder), "2 1 3");
    folder.write(
        "data/recipe.toml",
        "[split]\ngroup = 'driver'\ntrain = ['ann']\nvalidation = ['bo']\ntest = ['cy']",
    );
    assert_eq!(recordings(&folder), "2 2 2");
    assert_eq!(recordings(&with(labelled)), "4 1 1");

    let folder = Folder::new();
    labelled(&folder, 0);
    assert!(folder.run(FIT)[1].contains("stretches of time"));
}

#[test]
fn unusable_data_gets_one_line_and_leaves_the_bundle_whole() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("data/3.csv", "", &["3.csv", "empty"]),
        ("data/3.csv", "time,other,label\n0,1,\n0.05,2,\n", &["missing the channels", ".csv"]),
        ("data/3.labels.csv", "start,end,label\n110,120,lift\n", &["3.csv", "two places"]),
        ("data/recipe.toml", "fps = 5\nfsp = 5", &["recipe.toml", "line 2", "fsp"]),
        ("data/recipe.toml", "fps = 0", &["recipe.toml", "frames a second"]),
        ("data/recipe.toml", "split.test = ['7']", &["recipe.toml", "\"7\""]),
        ("data/recipe.toml", "labels.ignore = ['lfit']", &["recipe.toml", "lfit"]),
        ("data/recipe.toml", "channel.froce.optional = true", &["recipe.toml", "froce", "force"]),
        (
            "data/recipe.toml",
            "labels.rename = { lift = '', drop = '' }",
            &["recipe.toml", "only one class (background)"],
        ),
    ];
    for (file, content, words) in cases {
        let folder = with(labelled);
        folder.write(file, content);
        folder.write("model.onset", "the bundle from before");
        folder.refuses(FIT, words);
        assert_eq!(folder.text("model.onset"), "the bundle from before");
    }
    let folder = with(unlabelled);
    folder.refuses(FIT, &["data", "no labels"]);
    folder.refuses("onset-train fit data --out data/0.csv", &["0.csv", "not a bundle"]);
    folder.write("data/2.labels.csv", "start,end,label\n110,120,lift\n500,510,drop\n");
    folder.refuses(FIT, &["2.labels.csv, line 3", "outside"]);
}

#[test]
fn eval_knows_what_was_seen_however_the_data_was_cut() {
    let folder = Folder::new();
    (0..2).for_each(|seed| labelled(&folder, seed));
    folder.write("data/recipe.toml", "labels.rename.lift = 'raise'");
    folder.run(&format!("{FIT} --unseen drop"));
    folder.write("one/renamed.csv", folder.read("data/1.csv"));
    let scores = |more: &str| {
        folder.json(&format!("onset-train eval model.onset one --json{more}")).remove(0)
    };
    let (all, held_out) = (scores(" --split all"), scores(""));
    assert_eq!(
        [&all["seen_in_training"], &all["unseen"]["frames"], &all["classes"][0]["frames"]]
            .map(number),
        [1.0, 25.0, 50.0]
    );
    assert!(number(&held_out["seen_in_training"]) == 0.0 && number(&held_out["frames"]) < 100.0);
    folder.refuses(
        "onset-train eval model.onset one --report one/renamed.csv",
        &["renamed.csv", "not a report"],
    );
}

#[test]
fn init_keeps_labelled_files_apart_and_fit_reads_no_label_as_a_channel() {
    let folder = with(|folder, seed| {
        let csv = recording(seed, 0.0, "time,force,label_id,label", |t, v, label| {
            format!("{t:.2},{v},{},{label}", label.len())
        });
        folder.write(&format!("data/{}_{}.csv", ["ann", "bo"][seed % 2], seed / 2), csv);
    });
    folder.write("data/recipe.toml", &folder.run("onset-train init data")[0]);
    let summary = &folder.run(FIT)[1];
    assert!(frames(summary, "lift") == 300 && summary.contains("7 features"), "{summary}");
}
