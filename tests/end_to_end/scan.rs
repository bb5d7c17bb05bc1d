//! `onset scan`

use std::fs;

use crate::programs::*;

/// Two plain drives, and one whose yaw rate is far too lively from 100 to 104 s.
fn fleet() -> Folder {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    let odd = edit_rows(&drive, |t, cells| {
        if (100.0..104.0).contains(&t) {
            cells[8] = (150.0 * (7.0 * t).sin()).to_string();
        }
    });
    folder.write("logs/a/plain.csv", &drive);
    folder.write("logs/b/plain.csv", &drive);
    folder.write("logs/b/odd.csv", odd);
    folder
}

#[test]
fn the_oddest_moment_comes_first_as_run_scores_it() {
    let folder = fleet();
    let moments = folder.json("onset scan DRIVING logs --json --per-log 2");
    assert_eq!(moments.len(), 6);
    assert!(moments.is_sorted_by(|a, b| number(&a["epistemic"]) >= number(&b["epistemic"])));
    let first = &moments[0];
    assert!(first["log"] == "b/odd.csv" && first["abnormal"] == true, "{first}");
    assert!((100.0..110.0).contains(&number(&first["t"])), "{first}");

    let lines = folder.json("onset run DRIVING logs/b/odd.csv --frames --json");
    let frame =
        of_type(&lines, "frame").into_iter().find(|frame| frame["t"] == first["t"]).unwrap();
    assert_eq!(number(&frame["epistemic"]) as f32, number(&first["epistemic"]) as f32);
    assert_eq!(
        moments,
        folder.json("onset scan DRIVING logs --json --per-log 2 --jobs 1 --journal other")
    );
}

#[test]
fn bad_files_are_named_and_cost_only_themselves() {
    let folder = fleet();
    folder.write("logs/empty.csv", "");
    folder.write("logs/other.csv", "time (s),x\n0,1\n1,2\n");
    folder.write("logs/cut\x1b[2J.mcap", b"\x89MCAP0\r\n\x01");
    folder.write("logs/bag/metadata.yaml", "");
    folder.write("logs/bag/bag_0.db3", "SQLite format 3\0");
    let made = std::process::Command::new("mkfifo").arg(folder.path("logs/pipe.csv")).status();
    assert!(made.unwrap().success());
    let [listed, told] = folder.run("onset scan DRIVING logs");
    for words in [
        "empty.csv",
        "missing the channels",
        ".mcap",
        "pipe.csv",
        "bag_0.db3",
        "3 logs scored, 0 known, 5 skipped",
    ] {
        assert!(told.contains(words), "{words}: {told}");
    }
    assert!(listed.contains("b/odd.csv") && !told.contains('\x1b'));
}

#[test]
fn a_scan_resumes_after_a_torn_journal_and_notices_changes() {
    let folder = fleet();
    let [whole, _] = folder.run("onset scan DRIVING logs");
    let journal = folder.read("onset-scan.jsonl");
    folder.write("onset-scan.jsonl", &journal[..journal.len() - 40]);
    for counts in ["1 logs scored, 2 known", "0 logs scored, 3 known"] {
        let [listed, told] = folder.run("onset scan DRIVING logs");
        assert!(listed == whole && told.contains(counts), "{told}");
    }
    folder.write("logs/a/plain.csv", folder.read("logs/b/odd.csv"));
    assert!(folder.run("onset scan DRIVING logs")[1].contains("1 logs scored, 2 known"));
    folder.write("profile.toml", "[channel.speed]\nscale = 2\n");
    let [_, told] = folder.run("onset scan DRIVING logs --profile profile.toml");
    assert!(told.contains("3 logs scored, 0 known"), "{told}");
}

#[test]
fn a_log_of_the_same_name_size_and_date_is_not_taken_as_known() {
    let (folder, drive) = (Folder::new(), fs::read_to_string(DRIVE).unwrap());
    for (name, text) in [("a", drive.clone()), ("b", drive.replacen("23.33", "23.34", 1))] {
        folder.write(&format!("{name}/log.csv"), text);
        let file = fs::File::open(folder.path(&format!("{name}/log.csv"))).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert!(folder.run(&format!("onset scan DRIVING {name}"))[1].contains("1 logs scored"));
    }
}

#[test]
fn another_file_is_never_taken_for_the_journal() {
    let folder = fleet();
    folder.write("notes.txt", "mine");
    folder.refuses("onset scan DRIVING logs --journal notes.txt", &["notes.txt", "not a scan's"]);
    assert_eq!(folder.text("notes.txt"), "mine");
    folder.refuses("onset scan DRIVING nowhere", &["nowhere", "No such file"]);
}
