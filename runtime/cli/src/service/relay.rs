//! Keeps the store's bundles running in the pipeline, and decides which of them answers.
//!
//! A new bundle takes over once its history is full. While it is on trial, the last good one runs on
//! as a witness: only frames that are bad where the witness's are good count against it, and
//! meanwhile the witness answers.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use onset::pipeline::{Delivery, Lane, Pipeline};
use onset::{Fault, HISTORY, Output, Time};
use onset_store::{Installed, State};

use super::keeper::{Job, News};
use super::model::{Loaded, Model};
use super::recorder::Recorder;
use super::shadow::Comparison;
use super::status::Meter;
use super::teller::Teller;
use super::view::View;
use crate::config::Config;

/// How often in a trial its count is saved. A power cut loses what came since.
const SAVES: u64 = 20;
/// How long after a bundle was asked for it is asked for again, if it has not come.
const RETRY: Duration = Duration::from_secs(10);

pub struct Running {
    lane: Lane,
    pub model: Arc<Model>,
    pub view: View,
    pub meter: Meter,
    recorder: Option<Recorder>,
    /// The good frames of the witness since this one had any.
    missed: usize,
    /// For each channel, whether the witness has had a sample of it since this one began.
    is_sent: Vec<bool>,
}

pub struct Relay<'a> {
    config: &'a Config,
    state: State,
    jobs: Sender<Job>,
    news: Receiver<News>,
    /// The first is the one that answers.
    running: Vec<Running>,
    /// Bundles that the keeper was asked for, and those of them that wait for a lane.
    asked: Vec<(Installed, Instant)>,
    waiting: Vec<Loaded>,
    /// Healthy and failed frames of the trial that are not saved yet.
    unsaved: [u64; 2],
    pub comparison: Option<Comparison>,
}

impl Running {
    fn new(lane: Lane, model: Arc<Model>, config: &Config) -> Self {
        let recorder =
            config.recorder.folder.as_ref().map(|_| Recorder::new(&config.recorder, model.clone()));
        Self {
            lane,
            meter: Meter::new(&model.manifest),
            is_sent: vec![false; model.manifest.channels.len()],
            model,
            view: View::default(),
            recorder,
            missed: 0,
        }
    }

    fn is(&self, bundle: &Option<Installed>) -> bool {
        bundle.as_ref() == Some(&self.model.installed)
    }

    pub fn health(&self) -> String {
        let health = self.view.health.describe(&self.model.manifest.channels);
        self.view.time.map_or("no data".into(), |_| health.to_string())
    }

    /// Whether all that it lacks is the first value of channels that are sent on change, and have not been.
    fn awaits_change(&self) -> bool {
        let (faults, channels) = (self.view.health.faults(), &self.model.manifest.channels);
        let is_awaited = |&(at, fault): &(u16, Fault)| {
            fault == Fault::Missing
                && channels[usize::from(at)].timeout.is_none()
                && !self.is_sent[usize::from(at)]
        };
        !faults.is_empty() && faults.iter().all(is_awaited)
    }

    /// Its first frame began before it did, so that one must have left the history.
    fn is_warm(&self) -> bool {
        self.view.frames > HISTORY
    }
}

impl<'a> Relay<'a> {
    pub fn new(
        config: &'a Config,
        first: Arc<Model>,
        state: State,
        (jobs, news): (Sender<Job>, Receiver<News>),
    ) -> Self {
        let (running, comparison) = (
            vec![Running::new(Pipeline::FIRST, first, config)],
            state.shadow.as_ref().map(|_| Comparison::default()),
        );
        Self {
            config,
            state,
            jobs,
            news,
            running,
            asked: Vec::new(),
            waiting: Vec::new(),
            unsaved: [0; 2],
            comparison,
        }
    }

    pub fn answering(&self) -> &Running {
        &self.running[0]
    }

    /// The active bundle, if it runs and another answers.
    pub fn waiting(&self) -> Option<&Running> {
        self.running[1..].iter().find(|running| running.is(&self.state.active))
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn begin(&self, teller: &mut Teller) -> Result<()> {
        teller.announce(&self.answering().model)
    }

    /// Adds and removes lanes until they are what the store says.
    pub fn follow_store(&mut self, pipeline: &mut Pipeline) {
        for news in self.news.try_iter() {
            match news {
                News::Loaded(loaded) => self.waiting.push(*loaded),
                News::State(state) => {
                    if state.active != self.state.active {
                        self.unsaved = [0; 2];
                    }
                    if (&state.shadow, &state.active) != (&self.state.shadow, &self.state.active) {
                        self.comparison = state.shadow.as_ref().map(|_| Comparison::default());
                    }
                    self.state = *state;
                }
            }
        }
        let State { active, previous, shadow, trial, .. } = &self.state;
        let wanted =
            || active.iter().chain(previous.iter().filter(|_| trial.is_some())).chain(shadow);
        let is_wanted = |bundle: &Installed| wanted().any(|wanted| wanted == bundle);
        self.asked.retain(|(bundle, when)| is_wanted(bundle) && when.elapsed() < RETRY);
        self.waiting.retain(|loaded| is_wanted(&loaded.model.installed));
        for running in self.running.extract_if(1.., |running| !is_wanted(&running.model.installed))
        {
            pipeline.remove(running.lane);
        }
        while let Some(Loaded { model, detector, wiring }) =
            self.waiting.pop_if(|_| pipeline.has_room())
        {
            self.asked.retain(|(asked, _)| *asked != model.installed);
            if self.running.iter().all(|running| running.model.installed != model.installed) {
                self.running.push(Running::new(pipeline.add(detector, wiring), model, self.config));
            }
        }
        for bundle in wanted() {
            if self.asked.iter().all(|(asked, _)| asked != bundle)
                && self.running.iter().all(|running| running.model.installed != *bundle)
            {
                self.asked.push((bundle.clone(), Instant::now()));
                let _ = self.jobs.send(Job::Load(bundle.clone()));
            }
        }
    }

    pub fn deliver(&mut self, delivery: &Delivery, teller: &mut Teller) -> Result<()> {
        let mut at = self
            .running
            .iter()
            .position(|running| running.lane == delivery.lane)
            .expect("only running lanes deliver");
        let time = delivery.frame().map(|frame| frame.time);
        // If the old bundle has yet to answer for this frame the new one does, and otherwise from the next.
        let is_ahead = time > self.answering().view.time
            && time.is_some_and(|time| self.running[at].view.time < Some(time));
        if is_ahead
            && self.may_take_over(at)
            && self.running[at].view.time <= self.answering().view.time
        {
            self.take_over(std::mem::take(&mut at), teller)?;
        }
        let running = &mut self.running[at];
        let mut told = Ok(());
        delivery.outputs(|output| {
            running.view.observe(output);
            if at == 0 && told.is_ok() {
                told = teller.output(&running.model, output);
            }
        });
        told?;
        if at == 0 {
            teller.end_step(&running.model, delivery);
        }
        running.meter.observe(delivery);
        let clip =
            running.recorder.as_mut().and_then(|recorder| recorder.observe(delivery, at == 0));
        clip.into_iter().for_each(|clip| teller.save(clip));
        let Some(time) = time else { return Ok(()) };
        self.count_trial(at, delivery);
        self.compare(at, time, teller);
        if Some(time) == self.answering().view.time && self.may_take_over(at) {
            self.take_over(at, teller)?;
        }
        Ok(())
    }

    fn may_take_over(&self, at: usize) -> bool {
        let (new, old) = (&self.running[at], self.answering());
        let is_witness =
            |running: &Running| self.state.trial.is_some() && running.is(&self.state.previous);
        let is_old_well =
            old.view.health.is_ok() && old.view.time.is_some() && old.missed <= HISTORY;
        if at == 0 {
            false
        } else if new.is(&self.state.active) {
            // One on trial waits while it is unhealthy, as for a signal that is rarely sent.
            let must_answer = self.state.trial.is_none() || !(is_old_well || is_witness(old));
            // One that was given up has no full history to offer either.
            let is_old_spent =
                self.state.trial.is_none() && !old.is_warm() && new.view.time.is_some();
            old.view.time.is_none()
                || is_old_spent
                || (new.is_warm() && (new.view.health.is_ok() || must_answer))
        } else {
            is_witness(new) && new.is_warm() && new.view.health.is_ok() && !is_old_well
        }
    }

    fn take_over(&mut self, at: usize, teller: &mut Teller) -> Result<()> {
        self.running.swap(0, at);
        let clip = self.running[at].recorder.as_mut().and_then(Recorder::cut);
        clip.into_iter().for_each(|clip| teller.save(clip));
        let [new, old] = [0, at].map(|at| &self.running[at]);
        let manifests = [new, old].map(|running| &running.model.manifest);
        if let Some(end) = old
            .view
            .end()
            .filter(|_| old.view.action(manifests[1]) != new.view.action(manifests[0]))
        {
            teller.output(&old.model, Output::Event(&end))?;
        }
        teller.announce(&new.model)?;
        let events = new.view.since(
            manifests[0],
            (&old.view, manifests[1]),
            old.view.time.or(new.view.time).unwrap_or(0),
        );
        events.iter().try_for_each(|event| teller.output(&new.model, Output::Event(event)))
    }

    /// Counts a frame towards the trial. With a silent bus, it is neither healthy nor failed.
    fn count_trial(&mut self, at: usize, delivery: &Delivery) {
        let tried = self.running.iter().position(|running| running.is(&self.state.active));
        let Some(tried) = tried.filter(|_| self.state.trial.is_some()) else { return };
        let own = &self.running[at];
        let is_witnessed = own.is(&self.state.previous) && own.is_warm() && own.view.is_good();
        let witness = own.is(&self.state.previous).then(|| own.model.clone());
        let (is_own, tried) = (at == tried, &mut self.running[tried]);
        // The frame in which a lane begins has samples from before it.
        if let Some(witness) = witness.filter(|_| tried.view.frames > 1) {
            let counted = || witness.manifest.channels.iter().zip(&delivery.counts);
            let channels = tried.model.manifest.channels.iter().zip(&mut tried.is_sent);
            for (channel, is_sent) in channels.filter(|(channel, _)| channel.timeout.is_none()) {
                *is_sent |=
                    counted().any(|(other, &count)| count > 0 && other.name == channel.name);
            }
        }
        tried.missed = if is_own { 0 } else { tried.missed + usize::from(is_witnessed) };
        let is_failing = tried.missed > HISTORY
            || (tried.is_warm() && !tried.view.is_good() && !tried.awaits_change());
        self.unsaved[0] += u64::from(is_own && at == 0 && tried.view.is_good());
        self.unsaved[1] += u64::from(is_witnessed && is_failing);
        if self.unsaved.iter().sum::<u64>() >= self.config.trial_frames.div_ceil(SAVES) {
            self.save_trial();
        }
    }

    fn save_trial(&mut self) {
        let frames = std::mem::take(&mut self.unsaved);
        self.state
            .active
            .iter()
            .for_each(|active| drop(self.jobs.send(Job::Count(active.clone(), frames))));
    }

    /// Compares the shadow's open action with the answer, once both have had the frame at `time`.
    fn compare(&mut self, at: usize, time: Time, teller: &mut Teller) {
        let answering = &self.running[0];
        let found = self
            .running
            .iter()
            .enumerate()
            .skip(1)
            .find(|(_, running)| running.is(&self.state.shadow) && running.is_warm());
        let Some(((own, shadow), comparison)) = found.zip(self.comparison.as_mut()) else { return };
        let pair = [answering, shadow];
        let is_due = match pair.map(|running| running.model.manifest.framing.period) {
            [one, other] if one == other => {
                [0, own].contains(&at) && answering.view.time == shadow.view.time
            }
            _ => at == 0,
        };
        if is_due
            && let Some(ended) = comparison
                .compare(time, pair.map(|running| running.view.action(&running.model.manifest)))
        {
            teller.disagree(&answering.model, &shadow.model, &ended);
        }
    }

    pub fn close(mut self, teller: &mut Teller) {
        self.save_trial();
        self.running[0]
            .recorder
            .as_mut()
            .and_then(Recorder::cut)
            .into_iter()
            .for_each(|clip| teller.save(clip));
    }
}
