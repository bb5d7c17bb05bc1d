//! All that the service says: to the log, to its sockets, to its other outputs and to the clips' shelf.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;
use onset::pipeline::{Counts, Delivery};
use onset::{BACKGROUND, Output, seconds};
use onset_io::outputs::traced_line;
use onset_io::{FileRule, Format};
use serde_json::json;

use super::clip::Clip;
use super::model::Model;
use super::relay::{Relay, Running};
use super::shadow::Disagreement;
use super::shelf::Shelf;
use super::sockets::Socket;
use super::status::Status;
use super::view::View;
use crate::board::Board;
use crate::config::Config;
use crate::device;
use crate::log::Log;
use crate::outputs::Outputs;

/// The lines that `onset status` shows.
const RECENT: usize = 8;

pub struct Teller<'a> {
    config: &'a Config,
    board: &'a Board,
    pub log: Log,
    /// Whether a bundle is loaded, and a pipe has yet to send its first lines.
    pub awaits_input: bool,
    pub rules: Option<Vec<FileRule>>,
    events: Socket,
    status: Socket,
    outputs: Option<Outputs>,
    shelf: Option<Shelf>,
    fallback: Option<onset::Fallback>,
    started: Instant,
    shortfall: Option<String>,
    frames: u64,
    recent: VecDeque<String>,
}

fn line(model: &Model, format: Format, output: Output) -> Vec<u8> {
    (traced_line(&model.manifest, output, format, Some(model.installed.id())) + "\n").into()
}

fn announcement(Model { installed, .. }: &Model) -> Vec<u8> {
    format!("{}\n", json!({"type": "bundle", "bundle": installed.id(), "digest": installed.digest, "release": installed.release})).into()
}

impl<'a> Teller<'a> {
    pub fn open(config: &'a Config, board: &'a Board) -> Result<Self> {
        let (log, status, events) =
            (Log::open(), Socket::open(&config.status)?, Socket::open(&config.events)?);
        let shortfall = board.shortfall().inspect(|shortfall| log.tell("warning", shortfall));
        let shelf =
            config.recorder.folder.as_ref().map(|folder| Shelf::open(folder, config, log.clone()));
        let (started, recent) = (Instant::now(), VecDeque::new());
        Ok(Self {
            config,
            board,
            log,
            awaits_input: false,
            rules: None,
            events,
            status,
            outputs: None,
            shelf,
            fallback: None,
            started,
            shortfall,
            frames: 0,
            recent,
        })
    }

    fn remember(&mut self, line: String) {
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(line.clone());
        self.log.result(line);
    }

    /// Says that `model` answers from now on.
    pub fn announce(&mut self, model: &Model) -> Result<()> {
        if self.outputs.is_none() {
            let log = self.log.clone();
            let tell = Box::new(move |kind, line: String| log.tell(kind, line));
            self.outputs =
                Some(Outputs::open_with(&self.config.output, &model.manifest, true, tell)?);
        }
        self.fallback = Some(model.fallback.clone());
        self.events.publish(&announcement(model));
        self.remember(format!("bundle {} answers, on {}\n", model.installed, model.runs_on));
        Ok(())
    }

    pub fn output(&mut self, model: &Model, output: Output) -> Result<()> {
        let is_event = matches!(output, Output::Event(_));
        if (is_event || self.config.frames) && self.events.has_subscribers() {
            self.events.publish(&line(model, Format::Json, output));
        }
        if is_event {
            self.remember(String::from_utf8_lossy(&line(model, Format::Text, output)).into());
        }
        self.frames += u64::from(!is_event);
        device::failure(&mut self.fallback)
            .into_iter()
            .for_each(|failure| self.log.tell("warning", failure));
        self.outputs.as_mut().map_or(Ok(()), |outputs| outputs.write(&model.manifest, output))
    }

    /// Follows the outputs of each step of the model that answers.
    pub fn end_step(&mut self, model: &Model, delivery: &Delivery) {
        self.outputs.iter_mut().for_each(|outputs| outputs.end_step(&model.manifest, delivery));
    }

    pub fn disagree(
        &mut self,
        answering: &Model,
        shadow: &Model,
        Disagreement { span, actions }: &Disagreement,
    ) {
        let ([t, until], [action, other]) = (
            span.map(seconds),
            actions.each_ref().map(|action| action.as_deref().unwrap_or(BACKGROUND)),
        );
        let line = json!({
            "type": "disagree", "t": t, "until": until, "action": action, "shadow_action": other,
            "bundle": answering.installed.id(), "shadow": shadow.installed.id(),
        });
        self.events.publish(format!("{line}\n").as_bytes());
        self.remember(format!(
            "{t:9.2} s  disagree  {action}, but the shadow had {other}, for {:.1} s\n",
            until - t
        ));
    }

    pub fn save(&mut self, clip: Clip) {
        self.shelf.iter().next().expect("clips are made only with a folder").put(clip);
    }

    /// Serves whoever has connected. A subscriber first hears what holds now.
    pub fn answer(&mut self, relay: Option<&Relay>, counts: Counts) {
        self.outputs.iter().for_each(|outputs| outputs.count(counts));
        let answering = relay.map(Relay::answering);
        self.events.greet(true, || {
            let Some((model, view)) = answering.map(|running| (&running.model, &running.view))
            else {
                return Vec::new();
            };
            let events = view.since(
                &model.manifest,
                (&View::default(), &model.manifest),
                view.time.unwrap_or(0),
            );
            let lines =
                events.iter().flat_map(|event| line(model, Format::Json, Output::Event(event)));
            announcement(model).into_iter().chain(lines).collect()
        });
        self.status.greet(false, || {
            let mut status = Status {
                uptime_s: self.started.elapsed().as_secs(),
                board: self.board.name.clone(),
                shortfall: self.shortfall.clone(),
                device: "idle".into(),
                health: if self.awaits_input { "no data" } else { "no bundle runs" }.into(),
                frames: self.frames,
                dropped_frames: counts.dropped_frames,
                dropped_samples: counts.dropped_inputs,
                late_samples: counts.late_samples,
                dropped_lines: self.log.dropped(),
                dropped_subscribers: self.events.dropped,
                shadow_frames: relay.and_then(|relay| Some(relay.comparison.as_ref()?.frames)),
                rules: self.rules.clone(),
                waiting: relay.and_then(Relay::waiting).map(Running::health),
                rejected: relay.and_then(|relay| relay.state().rejected.clone()),
                clips: self.shelf.as_ref().map(Shelf::counts),
                recent: self.recent.iter().map(|line| line.trim().into()).collect(),
                ..Status::default()
            };
            if let Some(running) = answering {
                let (Model { installed, manifest, runs_on, fallback, .. }, view) =
                    (&*running.model, &running.view);
                status.device = fallback.cause().map_or((*runs_on).into(), |cause| {
                    format!("the CPU, since the GPU failed: {cause}")
                });
                status.health = running.health();
                (status.answering, status.abnormal, status.action) =
                    (Some(installed.clone()), view.abnormal, view.action(manifest).map(Into::into));
                (status.channels, status.latency_us) =
                    (running.meter.channels(manifest, view), running.meter.latency_us());
            }
            serde_json::to_vec(&status).expect("it has only text keys")
        });
    }

    pub fn close(self) {
        drop(self.outputs);
        self.shelf.into_iter().for_each(Shelf::close);
        self.log.flush();
    }
}
