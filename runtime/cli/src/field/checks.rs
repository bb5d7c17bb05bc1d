//! Whether a bundle may run on this board and in this vehicle.

use std::time::Duration;

use onset::Bundle;
use onset_io::{Address, Vehicle};
use onset_store::{Error, Result};

use crate::board::Board;
use crate::config::Config;
use crate::{bench, device};

/// How long the steps are timed.
const TIMING: Duration = Duration::from_millis(30);

/// The vehicle's profile and DBCs. Where the bundle carries a file of the same name, that is taken.
pub fn vehicle(config: &Config, bundle: &Bundle) -> onset_io::Result<Vehicle> {
    Vehicle::load_with(config.profile.as_deref(), &config.dbc, |path| {
        let carried = path.file_name().and_then(|name| bundle.files().get(name.to_str()?));
        carried.cloned().map_or_else(|| std::fs::read(path), Ok)
    })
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
    let is_can =
        |input: &std::path::PathBuf| matches!(Address::parse(input), Ok(Some(Address::Can(_))));
    let has_only_can = !config.inputs.is_empty() && config.inputs.iter().all(is_can);
    let supplied =
        vehicle(config, bundle).and_then(|vehicle| vehicle.check(&manifest.channels, has_only_can));
    supplied.map_err(|error| Error::Channels(error.to_string()))?;

    let mut detector = device::detector(bundle, board.device)
        .map_err(|error| Error::Golden(format!("{error:#}")))?;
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
