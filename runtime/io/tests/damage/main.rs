//! A damaged input gives values or an error that names the cause, and never a panic or a hang.

mod limits;
mod mutations;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use onset_io::{Census, FileRule, Options, Reader, Vehicle, Wishes};

/// A file or a folder among the fuzzer's seeds.
fn seed_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name)
}

fn seed(name: &str) -> Vec<u8> {
    fs::read(seed_path(name)).unwrap()
}

fn vehicle(profile: &[u8], dbc: &[u8]) -> onset_io::Result<Options> {
    let read = |path: &Path| Ok(if path == "car.toml" { profile } else { dbc }.into());
    let vehicle = Vehicle::load_with(Some(Path::new("car.toml")), &["car.dbc".into()], read)?;
    Ok(Options { vehicle: vehicle.into(), ..Options::default() })
}

fn file(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

/// A line for each signal with its count and range of values, and then the warnings.
fn read_with(bytes: &[u8], options: &Options) -> onset_io::Result<String> {
    static RULE: LazyLock<FileRule> = LazyLock::new(FileRule::default);
    let (file, rule) = (file(bytes), options.vehicle.file_rules().first().unwrap_or(&RULE));
    let inputs = [(file.path().into(), rule.clone())];
    let mut reader = Reader::open_ruled(&inputs, Wishes::AllBut(Vec::new()), options)?;
    let census = Census::of(&mut reader, |_| true)?;
    let signals = census.present().into_iter();
    let signals =
        signals.map(|(_, name, tally)| format!("{name} {} {:?}", tally.samples, tally.range));
    Ok(signals.chain(reader.warnings()).collect::<Vec<_>>().join("\n"))
}

/// What [`read_with`] gives by the seeds' DBC, or its error.
fn read(bytes: &[u8]) -> String {
    static CAR: LazyLock<Options> = LazyLock::new(|| vehicle(b"", &seed("dbc/car.dbc")).unwrap());
    read_with(bytes, &CAR).unwrap_or_else(|error| error.to_string())
}
