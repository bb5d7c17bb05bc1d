//! Which bundle is active, and how that changes. Nothing here touches a file.

use std::fmt;

use onset::{Bundle, Release};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Crashes after which a bundle on trial is given up. One may have had another cause.
const CRASHES: u32 = 2;

/// A bundle in a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed {
    /// Its [digest](Bundle::digest), which also names its file.
    pub digest: String,
    /// What it was stamped with, unless it is unsigned.
    pub release: Option<Release>,
}

impl Installed {
    /// How `bundle` is known.
    pub fn of(bundle: &Bundle) -> Self {
        Self {
            digest: bundle.digest(),
            release: bundle.release().map(|(release, _)| release.clone()),
        }
    }

    /// The first twelve digits of its digest, which every result carries.
    pub fn id(&self) -> &str {
        self.digest.get(..12).unwrap_or(&self.digest)
    }
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.release {
            Some(release) => write!(f, "{release} ({})", self.id()),
            None => write!(f, "unsigned ({})", self.id()),
        }
    }
}

/// How the active bundle has done since it was installed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// Frames that were healthy and normal.
    pub healthy: u64,
    /// Frames that were not, though the last good bundle's were.
    pub failed: u64,
    /// Runs that ended without a word, and with no reboot.
    pub crashes: u32,
}

/// The last bundle that was given up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Which.
    pub bundle: Installed,
    /// Why.
    pub cause: String,
}

/// All that a store knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The bundle that answers.
    pub active: Option<Installed>,
    /// Set while the active bundle is on trial.
    pub trial: Option<Trial>,
    /// The last good bundle before it.
    pub previous: Option<Installed>,
    /// A candidate that runs beside it, and is only compared.
    pub shadow: Option<Installed>,
    /// What was last rolled back or removed, until the next install.
    pub rejected: Option<Rejection>,
    /// The boot in which a service began to run an unproven bundle, until it stops in good order.
    pub running_in: Option<String>,
}

impl State {
    /// The bundles whose files must be kept.
    pub fn bundles(&self) -> impl Iterator<Item = &Installed> {
        [&self.active, &self.previous, &self.shadow].into_iter().flatten()
    }

    /// Refuses a release of the active bundle's name whose number is no higher.
    pub fn check_newer(&self, new: &Installed) -> Result<()> {
        let Some(active) = self.active.as_ref().filter(|active| *active != new) else {
            return Ok(());
        };
        match (&active.release, &new.release) {
            (Some(old), Some(release))
                if old.name == release.name && release.number <= old.number =>
            {
                Err(Error::Older { new: new.to_string(), active: active.to_string() })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn activate(&mut self, new: Installed) {
        self.shadow.take_if(|shadow| *shadow == new);
        if self.active.as_ref() == Some(&new) {
            return;
        }
        if self.trial.is_some() && self.previous.as_ref() == Some(&new) {
            let _ = self.roll_back("the bundle before it was installed again");
            return;
        }
        let old = self.active.replace(new);
        // One that was still on trial does not take the place of a good one.
        if self.trial.is_none() || self.previous.is_none() {
            self.previous = old;
        }
        (self.trial, self.rejected) = (Some(Trial::default()), None);
    }

    /// Gives the active bundle up for the last good one.
    pub fn roll_back(&mut self, cause: &str) -> Result<()> {
        let previous = self.previous.take().ok_or(Error::NothingEarlier)?;
        self.shadow.take_if(|shadow| *shadow == previous);
        self.rejected =
            self.active.replace(previous).map(|bundle| Rejection { bundle, cause: cause.into() });
        self.trial = None;
        Ok(())
    }

    /// Gives up a bundle that does not work, in whichever role. An active one with none before it stays.
    pub fn reject(&mut self, bundle: &Installed, cause: &str) {
        if self.active.as_ref() == Some(bundle) {
            let _ = self.roll_back(cause);
        } else if let Some(bundle) = self.shadow.take_if(|shadow| shadow == bundle) {
            self.rejected = Some(Rejection { bundle, cause: cause.into() });
        }
    }

    /// Counts frames towards the trial of `bundle`, which ends when either kind has reached `needed`.
    pub fn count_frames(&mut self, bundle: &Installed, [healthy, failed]: [u64; 2], needed: u64) {
        let Some(trial) = self.trial.as_mut().filter(|_| self.active.as_ref() == Some(bundle))
        else {
            return;
        };
        trial.healthy = trial.healthy.saturating_add(healthy);
        trial.failed = trial.failed.saturating_add(failed);
        if trial.healthy >= needed {
            self.trial = None;
        } else if trial.failed >= needed {
            let cause = format!(
                "{} of its frames were unhealthy or abnormal where the last good bundle's were not",
                trial.failed
            );
            self.reject(bundle, &cause);
        }
    }

    /// Judges how the last run ended, as a service starts in the boot called `boot`. After a power cut
    /// the boot is another, so that counts against no bundle.
    pub fn recover(&mut self, boot: &str) {
        if self.running_in.take().as_deref() != Some(boot) {
            return;
        }
        if let Some(shadow) = self.shadow.clone() {
            self.reject(&shadow, "the service crashed while it ran as the shadow");
        } else if let Some(trial) = &mut self.trial {
            trial.crashes = trial.crashes.saturating_add(1);
            if trial.crashes >= CRASHES {
                let _ = self.roll_back("the service crashed twice during its trial");
            }
        }
    }

    /// Notes that a service runs in `boot`, if there is anything unproven that a crash could be due to.
    pub fn mark_running(&mut self, boot: &str) {
        self.running_in = (self.trial.is_some() || self.shadow.is_some()).then(|| boot.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(number: u64) -> Installed {
        Installed {
            digest: number.to_string(),
            release: Some(Release { name: "driving".into(), number, boards: Vec::new() }),
        }
    }

    /// Release 1 has passed its trial, and release 2 is on it.
    fn on_trial() -> State {
        let mut state = State::default();
        state.activate(release(1));
        state.count_frames(&release(1), [10, 0], 10);
        state.activate(release(2));
        state
    }

    #[test]
    fn the_last_good_bundle_outlasts_unproven_ones() {
        let mut state = on_trial();
        state.activate(release(3));
        state.roll_back("").unwrap();
        assert_eq!((&state.active, state.trial), (&Some(release(1)), None));
        assert!(matches!(state.roll_back(""), Err(Error::NothingEarlier)));
    }

    #[test]
    fn installing_the_last_good_bundle_again_keeps_it_good() {
        let mut state = on_trial();
        state.activate(release(1));
        state.activate(release(3));
        assert_eq!(state.previous, Some(release(1)));
    }

    #[test]
    fn crashes_roll_back_and_power_cuts_do_not() {
        for (boots, active) in
            [(["a", "b", "c", "d"], 2), (["a", "a", "b", "c"], 2), (["a", "a", "b", "b"], 1)]
        {
            let mut state = on_trial();
            for boot in boots {
                state.recover(boot);
                state.mark_running(boot);
            }
            assert_eq!(state.active, Some(release(active)), "{boots:?}");
        }
    }

    #[test]
    fn counts_that_are_at_their_limit_do_not_wrap() {
        let trial = Some(Trial { healthy: 0, failed: u64::MAX, crashes: u32::MAX });
        let [mut failing, mut crashing] = [(); 2].map(|()| State { trial, ..on_trial() });
        failing.count_frames(&release(2), [0, 1], 10);
        crashing.mark_running("a");
        crashing.recover("a");
        assert_eq!([failing.active, crashing.active], [Some(release(1)), Some(release(1))]);
    }

    #[test]
    fn a_trial_ends_by_whichever_frames_come_first() {
        for (frames, active) in [([5, 4], 2), ([4, 5], 1)] {
            let mut state = on_trial();
            state.count_frames(&release(1), [99, 0], 10);
            state.count_frames(&release(2), frames, 10);
            assert!(state.trial.is_some());
            state.count_frames(&release(2), frames, 10);
            assert_eq!((state.active, state.trial), (Some(release(active)), None));
        }
    }
}
