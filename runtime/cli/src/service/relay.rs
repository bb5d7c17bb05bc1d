//! Keeps the store's bundles running in the pipeline, and decides which of them answers.
//!
//! A new bundle takes over once its history is full. While it is on trial, the last good one runs on
//! as a witness: only frames that are bad where the witness's are good count against it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use anyhow::Result;
use onset::pipeline::{Delivery, Lane, Pipeline};
use onset::{HISTORY, Output, Time};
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

pub struct Running {
    lane: Lane,
    pub model: Arc<Model>,
    pub view: View,
    pub meter: Meter,
    recorder: Option<Recorder>,
}

pub struct Relay<'a> {
    config: &'a Config,
    state: State,
    jobs: Sender<Job>,
    news: Receiver<News>,
    /// The first is the one that answers.
    running: Vec<Running>,
    /// Bundles that the keeper was asked for, and those of them that wait for a lane.
    asked: Vec<Installed>,
    waiting: Vec<Loaded>,
    /// Healthy and failed frames of the trial that are not saved yet.
    unsaved: [u64; 2],
    pub comparison: Option<Comparison>,
}

impl Running {
    fn new(lane: Lane, model: Arc<Model>, config: &Config) -> Self {
        let recorder =
            config.recorder.folder.as_ref().map(|_| Recorder::new(&config.recorder, model.clone()));
        Self { lane, meter: Meter::new(&model.manifest), model, view: View::default(), recorder }
    }

    fn is(&self, bundle: &Option<Installed>) -> bool {
        bundle.as_ref() == Some(&self.model.installed)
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
        self.asked.retain(is_wanted);
        self.waiting.retain(|loaded| is_wanted(&loaded.model.installed));
        for running in self.running.extract_if(1.., |running| !is_wanted(&running.model.installed))
        {
            pipeline.remove(running.lane);
        }
        while let Some(Loaded { model, detector, wiring }) =
            self.waiting.pop_if(|_| pipeline.has_room())
        {
            self.asked.retain(|asked| *asked != model.installed);
            if self.running.iter().all(|running| running.model.installed != model.installed) {
                self.running.push(Running::new(pipeline.add(detector, wiring), model, self.config));
            }
        }
        for bundle in wanted() {
            if !self.asked.contains(bundle)
                && self.running.iter().all(|running| running.model.installed != *bundle)
            {
                self.asked.push(bundle.clone());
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
        running.meter.observe(delivery);
        let clip =
            running.recorder.as_mut().and_then(|recorder| recorder.observe(delivery, at == 0));
        clip.into_iter().for_each(|clip| teller.save(clip));
        let Some(time) = time else { return Ok(()) };
        if at == 0 {
            self.count_trial();
        }
        self.compare(at, time, teller);
        if Some(time) == self.answering().view.time && self.may_take_over(at) {
            self.take_over(at, teller)?;
        }
        Ok(())
    }

    /// A new bundle waits while it is unhealthy and the old one is not, as for a signal that is rarely sent.
    fn may_take_over(&self, at: usize) -> bool {
        let (new, old) = (&self.running[at], self.answering());
        let is_no_worse = new.view.health.is_ok() || !old.view.health.is_ok();
        at > 0
            && new.is(&self.state.active)
            && (new.is_warm() && is_no_worse || old.view.time.is_none())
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

    /// Counts a frame of the bundle on trial. With a silent bus, it is neither healthy nor failed.
    fn count_trial(&mut self) {
        let find = |bundle| self.running.iter().find(|running| running.is(bundle));
        let Some(tried) = find(&self.state.active).filter(|_| self.state.trial.is_some()) else {
            return;
        };
        let is_witnessed = find(&self.state.previous)
            .is_some_and(|witness| witness.is_warm() && witness.view.is_good());
        if tried.view.is_good() {
            self.unsaved[0] += u64::from(tried.lane == self.answering().lane);
        } else {
            self.unsaved[1] += u64::from(tried.is_warm() && is_witnessed);
        }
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
