//! Board profiles: which cores the threads run on, and how they are shielded from other programs.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use onset::pipeline::Stage;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{Resource, geteuid, getrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};
use serde::Deserialize;

use crate::config::Config;
use crate::device::Device;

/// Where an Arm board says what it is.
const COMPATIBLE: &str = "/sys/firmware/devicetree/base/compatible";
const GENERIC: &str = "generic";
const STAGES: [Stage; 3] = [Stage::Capture, Stage::Feature, Stage::Inference];

/// `firmware-config/boards/generic.toml` describes each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Board {
    #[serde(skip)]
    pub name: String,
    compatible: Vec<String>,
    cores: Option<[usize; 3]>,
    priority: Option<i32>,
    lock_memory: bool,
    pub device: Device,
}

impl Board {
    /// The board that the config names, or that this machine says it is.
    pub fn of(config: &Config) -> Result<Self> {
        let mut board = match &config.board[..] {
            "auto" => {
                Self::detect(&config.boards, &fs::read_to_string(COMPATIBLE).unwrap_or_default())?
            }
            path if path.ends_with(".toml") => Self::read(&config.path.with_file_name(path))?,
            name => Self::read(&config.boards.join(format!("{name}.toml")))?,
        };
        board.device = config.device.unwrap_or(board.device);
        Ok(board)
    }

    fn detect(folder: &Path, compatible: &str) -> Result<Self> {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let boards =
            paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml"));
        let boards = boards.map(|path| Self::read(&path)).collect::<Result<Vec<_>>>()?;
        let fits = |board: &Self| board.compatible.iter().any(|module| compatible.contains(module));
        let usable = boards.into_iter().filter(|board| fits(board) || board.name == GENERIC);
        Ok(usable.max_by_key(fits).unwrap_or(Self { name: GENERIC.into(), ..Self::default() }))
    }

    fn read(path: &Path) -> Result<Self> {
        let read = || {
            let board: Self =
                onset_io::parse_toml(&onset_io::read_text(path)?).map_err(anyhow::Error::msg)?;
            ensure!(
                board.priority.is_none_or(|priority| (3..=99).contains(&priority)),
                "priority must be 3 to 99"
            );
            ensure!(
                board.cores.iter().flatten().all(|&core| core < CpuSet::MAX_CPU),
                "there is no such core"
            );
            Ok(Self {
                name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
                ..board
            })
        };
        read().with_context(|| path.display().to_string())
    }

    /// Gives the calling thread the core and priority of `stage`, and returns what could not be done.
    pub fn prepare(&self, stage: Stage) -> Vec<String> {
        let at = STAGES.iter().position(|other| *other == stage).expect("one of three");
        let pin = |cores: [usize; 3]| {
            let mut set = CpuSet::new();
            set.set(cores[at]);
            sched_setaffinity(None, &set)
                .err()
                .map(|_| format!("core {} is offline or not allowed", cores[at]))
        };
        // Each stage comes before the next, so that capture is never kept waiting.
        let raise = |priority: i32| {
            set_fifo(priority - at as i32)
                .err()
                .map(|_| "real-time priority is not allowed (LimitRTPRIO)".to_owned())
        };
        [self.cores.and_then(pin), self.priority.and_then(raise)].into_iter().flatten().collect()
    }

    /// Keeps the process's memory from being paged out, and returns what could not be done.
    pub fn lock_memory(&self) -> Option<String> {
        // Under a limit the lock would succeed, and a later allocation would fail.
        let is_unlimited = getrlimit(Resource::Memlock).current.is_none() || geteuid().is_root();
        let flags = MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT;
        (self.lock_memory && !(is_unlimited && mlockall(flags).is_ok()))
            .then(|| "memory may not be locked (LimitMEMLOCK)".into())
    }

    /// One line of all that the profile asks for and this process cannot have, found by trying it.
    pub fn shortfall(&self) -> Option<String> {
        let tried = |stage| {
            std::thread::scope(|scope| {
                scope.spawn(|| self.prepare(stage)).join().unwrap_or_default()
            })
        };
        let mut causes: Vec<_> =
            STAGES.into_iter().flat_map(tried).chain(self.lock_memory()).collect();
        causes.sort();
        causes.dedup();
        (!causes.is_empty()).then(|| {
            format!(
                "the board profile {} is applied only in part: {}",
                self.name,
                causes.join(", ")
            )
        })
    }
}

/// Returns to the system what loading a bundle left free, which the allocator would otherwise keep.
#[allow(unsafe_code)]
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

#[allow(unsafe_code)]
fn set_fifo(priority: i32) -> io::Result<()> {
    let parameters = libc::sched_param { sched_priority: priority };
    // SAFETY: the call only reads `parameters`, which outlives it. Zero names the calling thread.
    match unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &parameters) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_is_known_by_its_module() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../firmware-config/boards");
        let boards = [
            ("nvidia,p3768-0000+p3767-0005\0nvidia,p3767-0005\0nvidia,tegra234\0", "orin-nano"),
            ("nvidia,p3509-0000+p3767-0001\0", "orin-nx"),
            ("nvidia,p3737-0000+p3701-0005\0", "agx-orin"),
            ("nvidia,p3509-0000+p3668-0000\0nvidia,tegra194\0", "xavier-nx"),
            ("raspberrypi,5-model-b\0", "generic"),
        ];
        for (compatible, name) in boards {
            assert_eq!(Board::detect(&folder, compatible).unwrap().name, name);
        }
    }
}
