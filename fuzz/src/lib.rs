//! What the fuzz targets share: inputs as files, and reading them to their end.

mod parts;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use onset_io::{Census, FileRule, Options, Reader, Vehicle, Wishes};
use rustix::fs::{MemfdFlags, memfd_create};

pub use parts::parts;

/// Describes the frames of the seeds.
pub const DBC: &[u8] = include_bytes!("../seeds/dbc/car.dbc");

/// The default rule. Making one compiles its pattern, which is too slow for each input.
pub static RULE: LazyLock<FileRule> = LazyLock::new(FileRule::default);

/// A file that is only in memory.
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn new(bytes: &[u8]) -> Self {
        let mut file = File::from(memfd_create("input", MemfdFlags::empty()).unwrap());
        file.write_all(bytes).unwrap();
        Self(file)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// A vehicle with this profile, and this DBC for every bus.
pub fn vehicle(profile: &[u8], dbc: &[u8]) -> onset_io::Result<Options> {
    let read = |path: &Path| Ok(if path == "car.toml" { profile } else { dbc }.into());
    let vehicle = Vehicle::load_with(Some(Path::new("car.toml")), &["car.dbc".into()], read)?;
    Ok(Options { vehicle: vehicle.into(), ..Options::default() })
}

/// Every signal, or a profile's channels.
pub fn everything() -> Wishes {
    Wishes::AllBut(Vec::new())
}

/// Reads a recording to its end, as `onset signals` does.
pub fn read(
    bytes: &[u8],
    rule: &FileRule,
    wishes: Wishes,
    options: &Options,
) -> onset_io::Result<Census> {
    let file = MemoryFile::new(bytes);
    let mut reader = Reader::open_ruled(&[(file.path(), rule.clone())], wishes, options)?;
    let census = Census::of(&mut reader, |_| true);
    let _ = (reader.notes(), reader.warnings());
    census
}

/// Reads every signal of a log, by [`DBC`].
pub fn read_log(bytes: &[u8]) {
    static CAR: LazyLock<Options> = LazyLock::new(|| vehicle(b"", DBC).unwrap());
    let _ = read(bytes, &RULE, everything(), &CAR);
}
