//! Whether a bundle may run on this board and in this vehicle.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use onset::{Bundle, Manifest};
use onset_io::{Address, FileRule, Reading, Vehicle};
use onset_store::{Error, Result};

use crate::board::Board;
use crate::config::Config;
use crate::{bench, device};

/// How long the steps are timed.
const TIMING: Duration = Duration::from_millis(30);

/// The vehicle's profile and DBCs. Where the bundle carries a file of the same name, that is taken.
pub fn vehicle(config: &Config, bundle: &Bundle) -> onset_io::Result<Vehicle> {
    load_vehicle(config, bundle).0
}

/// The vehicle, and the carried files that it was not read from.
fn load_vehicle<'a>(
    config: &Config,
    bundle: &'a Bundle,
) -> (onset_io::Result<Vehicle>, Vec<&'a String>) {
    let unused = RefCell::new(bundle.files().keys().collect::<Vec<_>>());
    let vehicle = Vehicle::load_with(config.profile.as_deref(), &config.dbc, |path| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        unused.borrow_mut().retain(|unused| *unused != name);
        bundle.files().get(name).cloned().map_or_else(|| std::fs::read(path), Ok)
    });
    (vehicle, unused.into_inner())
}

/// Says so if the bundle carries files that nothing on this board names.
pub fn unused_files(config: &Config, bundle: &Bundle) -> Option<String> {
    let unused = Some(load_vehicle(config, bundle).1).filter(|unused| !unused.is_empty())?;
    Some(format!(
        "the bundle carries {unused:?}, which neither the config nor the profile names, so that is not used"
    ))
}

/// Checks that the vehicle's files can be read, and have the bundle's channels.
pub fn is_supplied(bundle: &Bundle, config: &Config) -> Result<()> {
    let is_can = |input: &PathBuf| matches!(Address::parse(input), Ok(Some(Address::Can(_))));
    let has_only_can = !config.inputs.is_empty() && config.inputs.iter().all(is_can);
    let checked = match load_vehicle(config, bundle) {
        (Ok(vehicle), _) => vehicle.check(&bundle.manifest().channels, has_only_can),
        // None of the files was the bundle's.
        (Err(error), unused) if unused.len() == bundle.files().len() => {
            return Err(Error::Other(format!("{error}; mend it, or the config that names it")));
        }
        (Err(error), _) => Err(error),
    };
    checked.map_err(|error| Error::Channels(error.to_string()))
}

/// The reading rules of a model, as far as they bear on the config's inputs.
pub fn rules(config: &Config, manifest: &Manifest, vehicle: &Vehicle) -> Vec<FileRule> {
    let rules = vehicle.rules_for(&config.inputs, &Reading::of(manifest).unwrap_or_default());
    let bearing = |(rule, input): (FileRule, &PathBuf)| match Address::parse(input) {
        Ok(Some(Address::Can(_))) => FileRule::default(),
        Ok(Some(_)) => {
            FileRule { pattern: Default::default(), rate: None, time_format: None, ..rule }
        }
        _ => FileRule { pattern: Default::default(), ..rule },
    };
    rules.into_iter().zip(&config.inputs).map(bearing).collect()
}

/// Whether a running service reads its inputs by other rules than `bundle` asks for. It takes those
/// only when it opens them.
pub fn needs_restart(bundle: &Bundle, config: &Config) -> bool {
    let opened = super::status::ask(config).ok().flatten().and_then(|status| status.rules);
    let vehicle = opened.as_ref().and_then(|_| vehicle(config, bundle).ok());
    opened.zip(vehicle).is_some_and(|(opened, it)| opened != rules(config, bundle.manifest(), &it))
}

/// Checks the hardware, the channels, the golden vectors and the latency. Returns a step's
/// milliseconds, at the 99th percentile.
pub fn fits(bundle: &Bundle, config: &Config, board: &Board) -> Result<f64> {
    let (manifest, boards) =
        (bundle.manifest(), bundle.release().map_or(&[][..], |(release, _)| &release.boards));
    if !boards.is_empty() && !boards.contains(&board.name) {
        return Err(Error::OtherHardware {
            boards: boards.join(" or "),
            board: board.name.clone(),
        });
    }
    if manifest.features.has_camera() {
        return Err(Error::Other("the service runs no camera model; use `onset run`".into()));
    }
    if manifest.channels.is_empty() {
        return Err(Error::Channels(
            "it reads no channels, but features that are computed elsewhere".into(),
        ));
    }
    is_supplied(bundle, config)?;

    let mut detector =
        device::detector(bundle, board.device).map_err(|error| match error.downcast_ref() {
            Some(onset_cuda::Error::NoDriver | onset_cuda::Error::NoGpu) => {
                Error::Other(format!("{error:#}; `onset doctor` checks the driver"))
            }
            _ => Error::Golden(format!("{error:#}")),
        })?;
    let budget_ms = 1e3 * config.step_budget * onset::seconds(manifest.framing.period);
    // The best of three, since a busy moment of the board is not the bundle's fault.
    let mut step = bench::stepper(bundle, &mut detector);
    let mut took_ms = f64::INFINITY;
    for _ in 0..3 {
        took_ms = took_ms.min(bench::percentiles(TIMING, Duration::ZERO, &mut step)[1] / 1e3);
        if took_ms <= budget_ms {
            return Ok(took_ms);
        }
    }
    Err(Error::TooSlow { took_ms, budget_ms })
}
