//! `onset doctor`

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use onset_io::{Address, Options, Reader, Reading, Vehicle, Wishes};
use onset_store::{Disk, State};
use serde::Serialize;
use serde_json::json;

use super::{Common, Report, checks, status};
use crate::board::Board;
use crate::config::Config;
use crate::device::{self, Device};
use crate::service::Status;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// It runs, but not as well as it could.
    Warn,
    Fail,
}

#[derive(Default)]
struct Findings(Vec<(Level, &'static str, String)>);

impl Findings {
    /// Notes a check, which if it went wrong is at `level`.
    fn note(&mut self, check: &'static str, level: Level, outcome: Result<String>) {
        self.0.push(outcome.map_or_else(
            |error| (level, check, format!("{error:#}")),
            |found| (Level::Ok, check, found),
        ));
    }
}

pub fn run(common: Common) -> Result<ExitCode> {
    let mut findings = Findings::default();
    match common.config.load() {
        Ok(config) => examine(&config, &mut findings),
        Err(error) => findings.note(
            "config",
            Level::Fail,
            Err(anyhow::anyhow!("{error:#}; correct it, as the comments in the packaged one show")),
        ),
    }
    let line = |(level, check, found): &(Level, _, _)| {
        format!("{:5} {check:9} {found}\n", ["ok", "warn", "FAIL"][*level as usize])
    };
    let checks: Vec<_> = findings
        .0
        .iter()
        .map(|(level, check, found)| json!({"check": check, "level": level, "found": found}))
        .collect();
    let code = findings.0.iter().any(|finding| finding.0 == Level::Fail).into();
    common.print(Report {
        text: findings.0.iter().map(line).collect(),
        json: json!({"checks": checks}),
        code,
    })
}

fn examine(config: &Config, findings: &mut Findings) {
    use Level::{Fail, Warn};
    let (path, service) = (config.path.display(), status::ask(config));
    let is_running = matches!(service, Ok(Some(_)));
    findings.note(
        "config",
        Fail,
        match config.inputs.len() {
            0 => Err(anyhow::anyhow!("{path} names no inputs; set inputs, as in [\"can:can0\"]")),
            _ => config.output.check().map(|()| path.to_string()).with_context(|| path.to_string()),
        },
    );
    let board = Board::of(config).unwrap_or_else(|error| {
        findings.note(
            "board",
            Fail,
            Err(anyhow::anyhow!(
                "{error:#}; set board to auto, or to a profile in {}",
                config.boards.display()
            )),
        );
        Board::default()
    });
    // The service has privileges that this shell may lack, so its own word counts.
    let shortfall = service
        .as_ref()
        .ok()
        .and_then(Option::as_ref)
        .map_or_else(|| board.shortfall(), |status| status.shortfall.clone());
    let remedy = "the packaged service has the limits, and `nvpmodel` brings cores online";
    findings.note(
        "board",
        Warn,
        shortfall.map_or(Ok(board.name.clone()), |shortfall| {
            Err(anyhow::anyhow!("{shortfall}; {remedy}"))
        }),
    );
    findings.note(
        "driver",
        if board.device == Device::Cuda { Fail } else { Warn },
        driver(board.device),
    );
    for input in &config.inputs {
        findings.note(
            "input",
            Fail,
            examine_input(input, is_running).with_context(|| input.display().to_string()),
        );
        if let Ok(Some(Address::Can(interface))) = Address::parse(input)
            && restarts_by_itself(&interface) == Some(false)
        {
            findings.note("input", Warn, Err(anyhow::anyhow!("{interface} stays bus-off once it is; use `systemctl enable --now onset-can@{interface}`, which sets restart-ms")));
        }
    }
    findings.note("keys", Warn, keys(config));
    let state = config.store().state();
    findings.note(
        "store",
        Fail,
        store(config).and_then(|found| {
            state.as_ref().map(|_| found).map_err(|error| anyhow::anyhow!("{error}"))
        }),
    );
    let state = state.unwrap_or_default();
    findings.note("bundle", Fail, bundle(config, &state, &board));
    let starts = |previous| checks::is_supplied(&config.store().open(previous)?, config);
    if let Some(Err(error)) = state.previous.as_ref().map(starts) {
        findings.note(
            "bundle",
            Warn,
            Err(anyhow::anyhow!("the last good one is no use for a rollback: {error}")),
        );
    }
    if let Ok(Some(Status { clips: Some([_, lost @ (1..)]), .. })) = &service {
        findings.note("recorder", Warn, Err(anyhow::anyhow!("{lost} clips were lost; `journalctl -u onset` says why, and the folder must be the service's")));
    }
    if let Some(folder) = &config.recorder.folder {
        findings.note("recorder", Warn, recorder(folder));
    }
    let status = service.as_ref().ok().and_then(Option::as_ref);
    if let Some(health) =
        status.and_then(|status| status.waiting.as_ref()).filter(|health| *health != "ok")
    {
        findings.note("bundle", Warn, Err(anyhow::anyhow!("the new one does not answer, since its health is: {health}; mend the profile, or use `sudo onset rollback`")));
    }
    if let Some(rejected) =
        state.rejected.as_ref().or(status.and_then(|status| status.rejected.as_ref()))
    {
        findings.note(
            "bundle",
            Warn,
            Err(anyhow::anyhow!(
                "{} was given up, since {}; install a mended release",
                rejected.bundle,
                rejected.cause
            )),
        );
    }
    findings.note("service", Warn, service.and_then(|status| {
        let status = status.context("it is not running; use `sudo systemctl enable --now onset`, and `journalctl -u onset` if it stops")?;
        ensure!(status.health == "ok", "its health is: {}; check the wiring and the ignition, and `onset signals` for what arrives", status.health);
        Ok("running and healthy".into())
    }));
}

fn driver(wanted: Device) -> Result<String> {
    match device::describe() {
        Err(onset_cuda::Error::NoDriver | onset_cuda::Error::NoGpu) if wanted != Device::Cuda => Ok("no GPU, so models run on the CPU".into()),
        found => found.map_err(|error| anyhow::anyhow!("{error}; install JetPack 5 or later and join the group video, or set device = \"cpu\"")),
    }
}

fn examine_input(input: &Path, is_in_use: bool) -> Result<String> {
    match Address::parse(input)? {
        Some(Address::Can(interface)) => {
            let read = |name: &str| {
                fs::read_to_string(Path::new("/sys/class/net").join(&interface).join(name))
                    .unwrap_or_default()
            };
            // ARPHRD_CAN, and IFF_UP.
            ensure!(
                read("type").trim() == "280",
                "there is no such CAN interface; on a Jetson, `sudo modprobe mttcan` adds it"
            );
            let is_up = u32::from_str_radix(read("flags").trim().trim_start_matches("0x"), 16)
                .is_ok_and(|flags| flags & 1 == 1);
            ensure!(
                is_up,
                "it is down; set its bit rate in /etc/onset/can.conf, and use `sudo systemctl enable --now onset-can@{interface}`"
            );
        }
        // A second reader would take the service's data, and a pipe may rightly be silent.
        None if input == "-" || fs::metadata(input).is_ok_and(|it| it.file_type().is_fifo()) => {}
        Some(_) if is_in_use => {}
        _ => {
            let options = Options { stop: std::sync::Arc::new(true.into()), ..Options::default() };
            if let Err(error) = Reader::open(
                &[input.into()],
                &Reading::default(),
                Wishes::AllBut(Vec::new()),
                &options,
            ) {
                bail!(
                    "{error}; check that it is plugged in, and that its group is among the service's"
                );
            }
        }
    }
    Ok(input.display().to_string())
}

/// `None` if that cannot be told, as for a virtual interface.
fn restarts_by_itself(interface: &str) -> Option<bool> {
    let shown = Command::new("ip")
        .args(["-details", "-json", "link", "show", "dev", interface])
        .output()
        .ok()?;
    let links: serde_json::Value = serde_json::from_slice(&shown.stdout).ok()?;
    Some(links[0]["linkinfo"]["info_data"]["restart_ms"].as_u64()? > 0)
}

fn recorder(folder: &Path) -> Result<String> {
    let made = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let is_read_only =
        |it: rustix::fs::StatVfs| it.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY);
    ensure!(
        made.is_dir() && !rustix::fs::statvfs(made).is_ok_and(is_read_only),
        "no clip can be saved, since {} is a file or read-only; set a folder under /var/lib/onset",
        made.display()
    );
    Ok(folder.display().to_string())
}

fn keys(config: &Config) -> Result<String> {
    let keys = config.keyring().keys()?;
    ensure!(
        !keys.is_empty(),
        "no key is trusted, so no signed bundle installs; add one with `sudo onset trust KEY.pub`"
    );
    Ok(format!("{} trusted", keys.len()))
}

fn store(config: &Config) -> Result<String> {
    let store = config.store();
    let folder = store.0.path();
    let Ok(facts) = fs::metadata(folder) else {
        return Ok(format!("{} is made by the first install", folder.display()));
    };
    let space = rustix::fs::statvfs(folder).with_context(|| folder.display().to_string())?;
    let (name, free) =
        (folder.display(), space.f_bavail.saturating_mul(space.f_frsize) / 1_000_000);
    ensure!(
        !space.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY),
        "{name} is read-only, so nothing installs or rolls back; mount it for writing"
    );
    ensure!(free >= 10, "{name} has only {free} MB free; make room");
    let owner = folder
        .parent()
        .and_then(|parent| fs::metadata(parent).ok())
        .map_or(0, |parent| parent.uid());
    ensure!(
        facts.uid() != 0 || owner == 0,
        "{name} is root's, so the service cannot roll back; use `sudo chown onset: {name}`"
    );
    ensure!(facts.mode() & 0o002 == 0, "anyone may write to {name}; use `sudo chmod o-w` on it");
    Ok(format!("{name}, {free} MB free"))
}

fn bundle(config: &Config, state: &State, board: &Board) -> Result<String> {
    let Some(active) = &state.active else {
        Vehicle::load(config.profile.as_deref(), &config.dbc)
            .context("none is installed, and so none carries this file")?;
        bail!("none is installed; add one with `sudo onset install`");
    };
    let bundle = config.store().open(active).with_context(|| active.to_string())?;
    let step_ms = checks::fits(&bundle, config, board).with_context(|| active.to_string())?;
    Ok(format!(
        "{active} fits this vehicle, passes its golden vectors, and takes {step_ms:.3} ms a step"
    ))
}
