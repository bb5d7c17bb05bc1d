//! `onset-train fit`, `eval` and `ablate`.

use std::process::Stdio;

use crate::programs::*;

fn with_drives() -> Folder {
    let folder = Folder::new();
    folder.run("onset-train simulate drives --drives 12 --minutes 4");
    folder
}

/// Average precision for scores with no ties.
fn average_precision(mut scored: Vec<(f64, bool)>) -> f64 {
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let ranks: Vec<usize> = (0..scored.len()).filter(|&rank| scored[rank].1).collect();
    ranks.iter().enumerate().map(|(hits, rank)| (hits + 1) as f64 / (rank + 1) as f64).sum::<f64>()
        / ranks.len() as f64
}

#[test]
fn a_fit_learns_and_run_gives_the_scores_that_eval_does() {
    let folder = with_drives();
    folder.run("onset-train fit drives --out model.onset --steps 60");
    let held_out = &folder.json("onset-train eval model.onset drives --json")[0];
    assert_eq!(
        (held_out["split"].as_str(), number(&held_out["seen_in_training"])),
        (Some("held out"), 0.0)
    );
    assert!(number(&held_out["map"]) > 0.8, "{}", held_out["map"]);
    assert!(folder.run("onset-train eval model.onset drives --split train")[1].contains("flatter"));

    folder.run("onset-train simulate new --drives 1 --minutes 10 --seed 9");
    let scores = &folder.json("onset-train eval model.onset new --json")[0];
    let (lines, csv) = (
        folder.json("onset run model.onset new/simulated_9_000.csv --frames --json"),
        folder.text("new/simulated_9_000.csv"),
    );
    let labels: Vec<&str> =
        csv.lines().skip(4).step_by(4).map(|row| row.rsplit(',').next().unwrap()).collect();
    for class in scores["classes"].as_array().unwrap().iter().filter(|class| !class["ap"].is_null())
    {
        let name = class["name"].as_str().unwrap();
        let scored = of_type(&lines, "frame")
            .into_iter()
            .zip(&labels)
            .map(|(frame, label)| (number(&frame["p"][name]), *label == name));
        assert!(
            (average_precision(scored.collect()) - number(&class["ap"])).abs() < 1e-4,
            "{name}"
        );
    }
    assert_eq!(number(&scores["events"]["detected"]), of_type(&lines, "start").len() as f64);
}

#[test]
fn a_seed_gives_the_same_bytes_on_any_number_of_threads_and_after_a_kill() {
    let folder = with_drives();
    let fit = |name: &str| {
        folder.command(&format!("onset-train fit drives --steps 8 --out {name}.onset"))
    };
    assert!(fit("one").env("RAYON_NUM_THREADS", "1").output().unwrap().status.success());

    folder.write("resumed.onset", "the bundle from before");
    let mut killed = fit("resumed").stderr(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    let is_checkpoint = |file: std::io::Result<std::fs::DirEntry>| {
        file.unwrap().file_name().to_string_lossy().starts_with("teacher")
    };
    while !folder
        .path("resumed.onset.work")
        .read_dir()
        .is_ok_and(|mut files| files.any(is_checkpoint))
    {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(folder.text("resumed.onset"), "the bundle from before");
    let resumed = fit("resumed").env("RAYON_NUM_THREADS", "3").output().unwrap();
    assert!(String::from_utf8(resumed.stderr).unwrap().contains("teacher 1: reused"));
    assert!(folder.read("resumed.onset") == folder.read("one.onset"));

    assert!(
        !folder.run("onset-train fit drives --steps 8 --out resumed.onset --seed 1")[1]
            .contains("reused")
    );
    assert!(folder.read("resumed.onset") != folder.read("one.onset"));
}

#[test]
fn a_budget_of_false_alarms_is_kept_on_validation_data() {
    let folder = with_drives();
    let rate = |budget: &str| {
        folder.run(&format!(
            "onset-train fit drives --out model.onset --steps 25 --false-alarms-per-hour {budget}"
        ));
        let events = &folder.json("onset-train eval model.onset drives --split validation --json")
            [0]["events"];
        [number(&events["false_alarms_per_hour"]), number(&events["recall"])]
    };
    let (strict, loose) = (rate("2"), rate("1000"));
    assert!(strict[0] <= 2.0 && strict[1] <= loose[1], "{strict:?} {loose:?}");
}

#[test]
fn the_report_is_self_contained_and_names_stay_text() {
    let folder = with_drives();
    let name = "<script>alert('turn')</script>&amp;";
    folder.write("drives/recipe.toml", format!("labels.rename.u_turn = \"{name}\""));
    std::fs::rename(
        folder.path("drives/simulated_0_000.csv"),
        folder.path("drives/<img src=x>.csv"),
    )
    .unwrap();
    folder.run("onset-train fit drives --out model.onset --steps 5");
    folder.run("onset-train eval model.onset drives --split all --report report.html");
    let page = folder.text("report.html");
    assert!(page.contains("&lt;script&gt;alert('turn')&lt;/script&gt;&amp;amp;"));
    assert!(["<script", "<img", "<link", "href=", "NaN"].iter().all(|text| !page.contains(text)));
    for section in [
        "No verdict",
        "Precision and recall",
        "Reliability",
        "Timelines",
        "Worst mistakes",
        "Confusion",
        "The mask",
    ] {
        assert!(page.contains(section), "{section}");
    }
}

#[test]
fn every_study_and_the_papers_preset_run() {
    let folder = with_drives();
    let table = &folder.run("onset-train ablate drives --steps 2 --out studies")[0];
    assert!(
        table.contains("| recipe | paper † |")
            && table.contains("| history | 128 † |")
            && table.contains("| laplace | all layers |")
    );
    let rows: Vec<serde_json::Value> =
        serde_json::from_slice(&folder.read("studies/ablation.json")).unwrap();
    for row in rows {
        assert!(
            (0.0..=1.0).contains(&number(&row["map"])) && row["map_dropouts"] != row["map"],
            "{row}"
        );
        assert!(
            folder
                .text(&format!("studies/{}.svg", row["study"].as_str().unwrap()))
                .starts_with("<svg")
        );
    }
    assert!(
        folder.run("onset-train fit drives --preset paper --steps 2")[0]
            .contains("scored in the trainer")
    );
}
