//! Does all that the service does with the store: loading bundles, and keeping their trials.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use onset::Detector;
use onset_io::{Options, Recording, Vehicle, Wish};
use onset_store::{Installed, State, Store};

use super::model::{Loaded, Model};
use super::source::{Asker, Inputs};
use crate::board::Board;
use crate::config::Config;
use crate::field::checks;
use crate::log::Log;
use crate::{device, threads};

/// Linux's name for this boot, by which a crash is told from a power cut.
const BOOT: &str = "/proc/sys/kernel/random/boot_id";
/// How often the store is looked at.
const POLL: Duration = Duration::from_millis(40);
/// How often a bundle that does not start is tried again, while there is no other.
const RETRY: Duration = Duration::from_secs(2);

pub enum Job {
    Load(Installed),
    /// Healthy and failed frames of the bundle on trial.
    Count(Installed, [u64; 2]),
}

pub enum News {
    State(Box<State>),
    Loaded(Box<Loaded>),
}

pub struct Keeper<'a> {
    config: &'a Config,
    board: &'a Board,
    store: Store,
    log: Log,
    boot: String,
    /// The state as the service acts on it, and as the disk has it. They differ if that cannot be written.
    state: State,
    stored: State,
    is_stuck: bool,
    /// The last bundle that did not start, why, and when.
    failure: Option<(Installed, String, Instant)>,
}

impl<'a> Keeper<'a> {
    pub fn open(config: &'a Config, board: &'a Board, log: Log) -> Result<Self> {
        let (store, boot) =
            (config.store(), std::fs::read_to_string(BOOT).context(BOOT)?.trim().to_owned());
        let state = store.state()?;
        let mut keeper = Self {
            config,
            board,
            store,
            log,
            boot: boot.clone(),
            stored: state.clone(),
            state,
            is_stuck: false,
            failure: None,
        };
        let previous = keeper.state.previous.as_ref().filter(|_| keeper.state.trial.is_some());
        let is_damaged = previous.is_some_and(|previous| {
            matches!(keeper.store.open(previous), Err(onset_store::Error::Altered(_)))
        });
        let has_crashed = keeper.state.running_in.as_ref() == Some(&boot);
        let is_unfit =
            has_crashed && previous.is_some_and(|previous| keeper.prepare(previous).is_err());
        keeper.change(|state| {
            // Neither is anything to go back to, but one that does not start may be mended.
            state.previous.take_if(|_| is_damaged);
            let unfit = state.previous.take_if(|_| is_unfit);
            state.recover(&boot);
            state.previous = state.previous.take().or(unfit);
            state.mark_running(&boot);
        });
        if keeper.state.active.is_none() {
            keeper.log.tell("note", "no bundle is installed; waiting for one");
        }
        Ok(keeper)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Changes the state on the disk, or if that fails at least for this run.
    fn change(&mut self, change: impl Fn(&mut State)) {
        let (before, mut wanted) = (self.state.clone(), self.state.clone());
        change(&mut wanted);
        if wanted == before {
            return;
        }
        let is_in_step = self.stored == before;
        let changed = self.store.change(|state| {
            if !is_in_step && *state == self.stored {
                state.clone_from(&before);
            }
            change(state);
            Ok(())
        });
        match changed {
            Ok(state) => (self.stored, self.state, self.is_stuck) = (state.clone(), state, false),
            Err(error) => {
                if !std::mem::replace(&mut self.is_stuck, true) {
                    self.log.tell("warning", format!("the trial is not saved, and a rollback lasts only for this run: {error}"));
                }
                self.state = wanted;
            }
        }
        if let Some(rejected) =
            self.state.rejected.as_ref().filter(|_| self.state.rejected != before.rejected)
        {
            self.log
                .tell("warning", format!("gave up {}, since {}", rejected.bundle, rejected.cause));
        } else if let Some(active) = self
            .state
            .active
            .as_ref()
            .filter(|_| before.trial.is_some() && self.state.trial.is_none())
        {
            self.log.tell("note", format!("{active} has passed its trial"));
        }
    }

    /// Takes in what `install` and `rollback` have done. It marks the run before anything new is loaded.
    fn look(&mut self) {
        if let Some(state) = self.store.state().ok().filter(|state| *state != self.stored) {
            (self.stored, self.state) = (state.clone(), state);
        }
        let boot = self.boot.clone();
        self.change(|state| state.mark_running(&boot));
    }

    fn prepare(&self, installed: &Installed) -> Result<(Model, Detector, Arc<Vehicle>)> {
        let bundle = self.store.open(installed)?;
        let vehicle = checks::vehicle(self.config, &bundle)?;
        let detector = device::detector(&bundle, self.board.device)?;
        let mut manifest = bundle.into_manifest();
        crate::board::release_memory();
        manifest.channels = vehicle.paced(&manifest.channels);
        let (runs_on, fallback, file) =
            (detector.runs_on(), detector.fallback(), self.store.hold(installed)?);
        Ok((
            Model { installed: installed.clone(), manifest, runs_on, fallback, file },
            detector,
            vehicle.into(),
        ))
    }

    fn fail(&mut self, installed: &Installed, error: &anyhow::Error) {
        let cause = format!("it does not start: {error:#}");
        // Unless the last good bundle starts, the vehicle or the config may be at fault.
        let starts = |previous: &Installed| self.prepare(previous).is_ok();
        // With one that has passed its trial, the board's own files must have changed.
        let is_boards_fault = self.state.trial.is_none() && error.is::<onset_io::Error>();
        if self.state.active.as_ref() != Some(installed)
            || (!is_boards_fault && self.state.previous.as_ref().is_some_and(starts))
        {
            self.change(|state| state.reject(installed, &cause));
        }
        let is_told =
            self.failure.as_ref().is_some_and(|(last, why, _)| last == installed && *why == cause);
        if !is_told && self.state.bundles().any(|bundle| bundle == installed) {
            self.log.tell("warning", format!("{installed}: {cause}"));
        }
        self.failure = Some((installed.clone(), cause, Instant::now()));
    }

    /// Tries to load the active bundle, and to open the inputs for it. `idle` is called while a pipe
    /// keeps that waiting, and parks this thread.
    pub fn first(
        &mut self,
        stop: &Arc<AtomicBool>,
        mut idle: impl FnMut(),
    ) -> Option<Result<(Loaded, Inputs)>> {
        self.look();
        let active = self.state.active.clone()?;
        if self
            .failure
            .as_ref()
            .is_some_and(|(last, _, when)| *last == active && when.elapsed() < RETRY)
        {
            return None;
        }
        let (model, detector, vehicle) =
            self.prepare(&active).inspect_err(|error| self.fail(&active, error)).ok()?;
        let notify = Some(self.log.clone().notify());
        let options = Options { vehicle, stop: stop.clone(), notify, awaits_devices: true };
        let (waiter, (sender, opened)) = (std::thread::current(), channel());
        let opened = std::thread::scope(|scope| {
            threads::spawn_in(scope, "opener", || {
                let _ = sender.send(Recording::open_with(
                    &self.config.inputs,
                    &model.manifest,
                    &options,
                ));
                waiter.unpark();
            });
            loop {
                match opened.try_recv() {
                    Ok(opened) => break opened,
                    Err(_) => idle(),
                }
            }
        });
        match opened {
            Ok(recording) => {
                recording.notes().iter().for_each(|note| self.log.tell("note", note));
                let rules = checks::rules(self.config, &model.manifest, &options.vehicle);
                Some(Ok((
                    Loaded::new(model, detector, None, self.config),
                    Inputs::new(recording, rules),
                )))
            }
            Err(_) if stop.load(Ordering::Relaxed) => None,
            Err(error) if error.is_of_channels() && self.asks_anew(&model, &options.vehicle) => {
                self.fail(&active, &error.into());
                None
            }
            Err(error) => Some(Err(error.into())),
        }
    }

    /// Whether an unproven bundle may be why the inputs failed over a channel.
    pub fn may_be_to_blame(&self) -> bool {
        let active = self.state.active.as_ref().and_then(|active| self.prepare(active).ok());
        self.state.shadow.is_some()
            || active.is_none_or(|(model, _, vehicle)| self.asks_anew(&model, &vehicle))
    }

    /// Whether a model on trial asks other things of the inputs than the last good one does.
    fn asks_anew(&self, model: &Model, vehicle: &Vehicle) -> bool {
        let wishes =
            |model: &Model| model.manifest.channels.iter().map(Wish::from).collect::<Vec<_>>();
        let previous = self.state.previous.as_ref().filter(|_| self.state.trial.is_some());
        let prepared = previous.and_then(|previous| self.prepare(previous).ok());
        prepared.is_some_and(|(old, _, its)| wishes(&old) != wishes(model) || !its.is_same(vehicle))
    }

    /// Works on a thread of its own, until the sender of its jobs is dropped.
    pub fn spawn<'scope>(
        &'scope mut self,
        scope: &'scope Scope<'scope, '_>,
        asker: Asker,
    ) -> (Sender<Job>, Receiver<News>) {
        let ((jobs, received), (sender, news)) = (channel(), channel());
        threads::spawn_in(scope, "keeper", move || {
            let mut told = self.state.clone();
            loop {
                match received.recv_timeout(POLL) {
                    Ok(Job::Load(installed)) => self
                        .load(installed, &asker)
                        .into_iter()
                        .for_each(|loaded| drop(sender.send(News::Loaded(loaded.into())))),
                    Ok(Job::Count(installed, frames)) => {
                        let needed = self.config.trial_frames;
                        self.change(|state| state.count_frames(&installed, frames, needed));
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                self.look();
                if told != self.state {
                    told.clone_from(&self.state);
                    let _ = sender.send(News::State(told.clone().into()));
                }
            }
        });
        (jobs, news)
    }

    fn load(&mut self, installed: Installed, asker: &Asker) -> Option<Loaded> {
        let load = || {
            let (model, detector, vehicle) = self.prepare(&installed)?;
            let channels = asker.ask(&model.manifest.channels, vehicle).transpose()?;
            anyhow::Ok(
                channels.map(|channels| Loaded::new(model, detector, Some(channels), self.config)),
            )
        };
        load().inspect_err(|error| self.fail(&installed, error)).ok()?
    }

    /// Notes that the run has ended in good order.
    pub fn close(&mut self) {
        self.change(|state| state.running_in = None);
    }
}
