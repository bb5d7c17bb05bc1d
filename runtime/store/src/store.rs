//! A folder of bundles and their state.

use std::io::{self, ErrorKind};

use onset::Bundle;
use serde::{Deserialize, Serialize};

use crate::{Disk, Error, Folder, Installed, Result, State};

/// The format that this release writes. It reads this one and all before it.
const FORMAT: u64 = 1;
const STATE: &str = "state.json";

/// `state.json`
#[derive(Serialize, Deserialize)]
struct Stored<S> {
    format: u64,
    state: S,
}

/// What a bundle is installed as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The one that answers. It must be newer than the active one, unless that is waived.
    Active {
        /// Whether an earlier release will do.
        may_be_older: bool,
    },
    /// A candidate that is only compared with it.
    Shadow,
}

/// See the [crate](crate).
#[derive(Clone, Debug)]
pub struct Store<D = Folder>(pub D);

fn file_name(bundle: &Installed) -> String {
    format!("{}.onset", bundle.digest)
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Store {
    /// An installed bundle's file, which stays readable through this after the store has dropped it.
    pub fn hold(&self, installed: &Installed) -> Result<std::fs::File> {
        std::fs::File::open(self.0.0.join(file_name(installed)))
            .map_err(|cause| self.failure(cause))
    }
}

impl<D: Disk> Store<D> {
    fn failure(&self, cause: io::Error) -> Error {
        Error::Disk { path: self.0.path().into(), cause }
    }

    /// The state now. It needs no lock, since it is only ever replaced whole.
    pub fn state(&self) -> Result<State> {
        let bytes = match self.0.read(STATE) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(State::default()),
            read => read.map_err(|cause| self.failure(cause))?,
        };
        let damaged = || {
            Error::Other(format!(
                "{} is damaged; remove it, and install a bundle again",
                self.0.path().join(STATE).display()
            ))
        };
        let stored: Stored<serde_json::Value> =
            serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        if stored.format > FORMAT {
            return Err(Error::NewerFormat("the store", stored.format));
        }
        let state = State::deserialize(stored.state).ok();
        state
            .filter(|state| state.bundles().all(|bundle| is_digest(&bundle.digest)))
            .ok_or_else(damaged)
    }

    /// Reads an installed bundle, and checks that it is the one.
    pub fn open(&self, installed: &Installed) -> Result<Bundle> {
        let bytes = self.0.read(&file_name(installed)).map_err(|cause| self.failure(cause))?;
        let bundle =
            Some(Bundle::from_bytes(&bytes)?).filter(|bundle| bundle.digest() == installed.digest);
        bundle.ok_or_else(|| Error::Altered("it is not the one that was installed".into()))
    }

    /// Adds `bundle`, whose file is `bytes`, and switches to it. Whether it may run here is the
    /// caller's to check.
    pub fn install(&self, bundle: &Bundle, bytes: &[u8], role: Role) -> Result<State> {
        let new = Installed::of(bundle);
        self.change(|state| {
            if role == (Role::Active { may_be_older: false }) {
                state.check_newer(&new)?;
            }
            self.tidy(state)
                .and_then(|()| self.0.replace(&file_name(&new), bytes))
                .map_err(|cause| self.failure(cause))?;
            // An earlier crash was not this bundle's. A service that is running marks its run anew.
            state.running_in = None;
            match role {
                Role::Active { .. } => state.activate(new),
                Role::Shadow => {
                    state.shadow = Some(new).filter(|new| state.active.as_ref() != Some(new))
                }
            }
            Ok(())
        })
    }

    /// Goes back to the last good bundle, if that can still be read.
    pub fn roll_back(&self) -> Result<State> {
        self.change(|state| {
            self.open(state.previous.as_ref().ok_or(Error::NothingEarlier)?)?;
            state.roll_back("it was rolled back by hand")
        })
    }

    /// Changes the state durably, with others locked out, and returns it.
    pub fn change(&self, change: impl FnOnce(&mut State) -> Result<()>) -> Result<State> {
        let _lock = self.0.lock().map_err(|cause| self.failure(cause))?;
        let before = self.state()?;
        let mut state = before.clone();
        change(&mut state)?;
        if state != before {
            let bytes = serde_json::to_vec_pretty(&Stored { format: FORMAT, state: &state })
                .expect("it has only text keys");
            self.0.replace(STATE, &bytes).map_err(|cause| self.failure(cause))?;
        }
        if !before.bundles().all(|old| state.bundles().any(|kept| kept == old)) {
            // The change is made, and what is left over goes with the next.
            let _ = self.tidy(&state);
        }
        Ok(state)
    }

    /// Removes the bundles that `state` does not name, and what an interrupted install left.
    fn tidy(&self, state: &State) -> io::Result<()> {
        // A program that was killed may have left a state that is not durable yet.
        self.0.sync_folder()?;
        for name in self.0.list()? {
            let is_ours = name
                .trim_start_matches('.')
                .trim_end_matches(".part")
                .strip_suffix(".onset")
                .is_some_and(is_digest);
            if is_ours && state.bundles().all(|kept| file_name(kept) != name) {
                self.0.remove(&name)?;
            }
        }
        Ok(())
    }
}
