//! Builds and calls the programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;

pub const MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models");
pub const DRIVING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/driving.onset");
pub const DRIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/simulated-drive.csv");

/// Cargo builds no other package's programs for a test, so it is asked here.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--release", "--workspace", "--quiet"])
        .args(cfg!(feature = "video").then_some("--features=onset-cli/video,onset-train/video"))
        .status();
    assert!(built.unwrap().success());
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("release")
});

/// An empty folder in which commands run.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The words of `line` as a command, in which `DRIVING` and `DRIVE` stand for the shipped files.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ').map(|word| match word {
            "DRIVING" => DRIVING,
            "DRIVE" => DRIVE,
            word => word,
        });
        let mut command = Command::new(PROGRAMS.join(words.next().unwrap()));
        command.args(words).current_dir(&self.0);
        command
    }

    /// What a command that succeeds prints to stdout and to stderr.
    pub fn run(&self, line: &str) -> [String; 2] {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let printed = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "{line}: {}", printed[1]);
        printed
    }

    pub fn json(&self, line: &str) -> Vec<Value> {
        self.run(line)[0].lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Checks that a command fails with one line that holds each of `words`.
    pub fn refuses(&self, line: &str, words: &[&str]) {
        let Output { status, stderr, .. } = self.command(line).output().unwrap();
        let error = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), error.lines().count()), (Some(1), 1), "{line}: {error}");
        assert!(
            error.starts_with("error: ") && words.iter().all(|word| error.contains(word)),
            "{line}: {error}"
        );
    }
}

pub fn of_type<'a>(lines: &'a [Value], kind: &str) -> Vec<&'a Value> {
    lines.iter().filter(|line| line["type"] == kind).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// `csv` with each data row changed, given its time and its cells.
pub fn edit_rows(csv: &str, edit: impl Fn(f64, &mut Vec<String>)) -> String {
    let (header, rows) = csv.split_once('\n').unwrap();
    let row = |row: &str| {
        let mut cells: Vec<String> = row.split(',').map(Into::into).collect();
        edit(cells[0].parse().unwrap(), &mut cells);
        cells.join(",") + "\n"
    };
    format!("{header}\n{}", rows.lines().map(row).collect::<String>())
}
