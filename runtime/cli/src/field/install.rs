//! `onset verify`, `install` and `rollback`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use onset::Bundle;
use onset_store::{Error, Installed, Role};
use serde_json::json;

use super::{Common, Report, checks};
use crate::board::Board;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Candidate {
    /// The bundle
    model: PathBuf,
    /// Take a bundle that is not signed
    #[arg(long)]
    allow_unsigned: bool,
    /// Take a release that is not newer than the active one
    #[arg(long)]
    allow_older: bool,
    /// Run it beside the active bundle, only to compare them
    #[arg(long)]
    shadow: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// Remove the shadow bundle instead
    #[arg(long)]
    shadow: bool,
    #[command(flatten)]
    common: Common,
}

impl Candidate {
    /// The bundle and its bytes, if it passes all that `install` asks, and what was found.
    fn check(&self, config: &Config) -> Result<(Bundle, Vec<u8>, Report)> {
        let (board, state) = (Board::of(config)?, config.store().state()?);
        // Read once, so that what is checked is what is stored, also if the stick is pulled.
        let bytes = Bundle::read(&self.model).map_err(Error::from)?;
        let check = || {
            let bundle = Bundle::from_bytes(&bytes)?;
            let key = match config.keyring().verify(&bundle) {
                Err(Error::Unsigned) if self.allow_unsigned => None,
                key => Some(key?.to_string()),
            };
            if !self.allow_older && !self.shadow {
                state.check_newer(&Installed::of(&bundle))?;
            }
            onset_store::Result::Ok((checks::fits(&bundle, config, &board)?, key, bundle))
        };
        let (step_ms, key, bundle) = check().with_context(|| self.model.display().to_string())?;
        ensure!(
            !checks::needs_restart(&bundle, config),
            "{}: it reads the inputs by other [[files]] rules than the service does now; stop the service, \
             install it, start the service, and check `onset status`",
            self.model.display()
        );
        checks::unused_files(config, &bundle)
            .into_iter()
            .for_each(|unused| crate::tell("warning", unused));
        let (name, signed) = (
            Installed::of(&bundle),
            key.as_ref().map_or("not signed".into(), |key| format!("signed by {key}")),
        );
        let text = format!(
            "{name}: {signed}, golden vectors pass on {}, a step takes {step_ms:.3} ms\n",
            board.name
        );
        let report = Report::new(
            text,
            json!({"bundle": name, "key": key, "board": board.name, "step_ms": step_ms}),
        );
        Ok((bundle, bytes, report))
    }

    pub fn verify(self) -> Result<ExitCode> {
        self.common.run(|config| Ok(self.check(config)?.2))
    }

    pub fn install(self) -> Result<ExitCode> {
        self.common.run(|config| {
            let (bundle, bytes, mut report) = self.check(config)?;
            let role = if self.shadow {
                Role::Shadow
            } else {
                Role::Active { may_be_older: self.allow_older }
            };
            let state = config.store().install(&bundle, &bytes, role)?;
            report.text += &match (state.active == Some(Installed::of(&bundle)), state.trial) {
                (false, _) => {
                    "Installed as the shadow. `onset status` shows where it disagrees.".into()
                }
                (true, None) => "It is active, and has passed its trial.".into(),
                (true, Some(_)) => format!(
                    "Installed. It is on trial until it has given {} healthy frames.",
                    config.trial_frames
                ),
            };
            report.json["store"] = json!(state);
            Ok(report)
        })
    }
}

impl Rollback {
    pub fn run(self) -> Result<ExitCode> {
        self.common.run(|config| {
            let store = config.store();
            let (state, text) = if self.shadow {
                ensure!(store.state()?.shadow.is_some(), "there is no shadow bundle");
                let remove = |state: &mut onset_store::State| {
                    state.shadow = None;
                    Ok(())
                };
                (store.change(remove)?, "Removed the shadow bundle.".into())
            } else {
                let before = store.state()?;
                let previous = before.previous.as_ref().ok_or(Error::NothingEarlier)?;
                let bundle = store.open(previous)?;
                // The active one is deleted, so the other must be able to start.
                checks::is_supplied(&bundle, config).with_context(|| previous.to_string())?;
                let mut text = format!("Rolled back to {previous}.");
                if checks::needs_restart(&bundle, config) {
                    text += " It reads the inputs by other rules, so use `sudo systemctl restart onset`.";
                }
                let state = store.roll_back()?;
                (state, text)
            };
            Ok(Report::new(text, json!({"store": state})))
        })
    }
}
