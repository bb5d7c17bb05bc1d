//! The thread that decodes a video or a camera, and reconnects to one that went away.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use onset::{Streams, Time};
use onset_io::{Error, Notify, Result};

use crate::backlog::Backlog;
use crate::sight::Watcher;
use crate::timeline::Timeline;
use crate::{Address, Decoder, Eye, Next, Picture, Sight};

/// How long a camera may take to give its first picture, and then each next, before it is opened anew.
const CONNECTING: Duration = Duration::from_secs(15);
const SILENCE: Duration = Duration::from_secs(3);
/// The pause before that.
const RETRY: Duration = Duration::from_millis(500);

/// What the thread tells the capture thread.
pub(crate) enum Pulse {
    Picture(Time),
    Tick(Time),
    Failure(Error),
}

/// How a camera is opened.
#[derive(Default)]
pub struct Setup {
    /// When a file or a pipe begins, on the recording's clock.
    pub start: Time,
    /// Is told when a camera goes and comes back. It must not block.
    pub notify: Option<Notify>,
    /// Whether a camera that is not there yet is waited for, and no error.
    pub awaits_devices: bool,
    /// Gets each picture for which it has room.
    pub viewer: Option<SyncSender<Arc<Picture>>>,
}

/// A supply of pictures, or of sights that were computed before. A [`Fusion`](crate::Fusion) reads it.
pub struct Camera {
    pub(crate) backlog: Arc<Backlog>,
    pub(crate) pulses: Receiver<Pulse>,
    /// Whether it is on the live clock.
    pub(crate) is_device: bool,
    thread: Option<JoinHandle<()>>,
}

impl Camera {
    /// Starts decoding, for frames of this `period`.
    pub fn open(address: &Address, eye: Arc<Eye>, period: Time, setup: Setup) -> Self {
        let (backlog, (sender, pulses)) =
            (Arc::new(Backlog::new(eye, period, Vec::new())), channel());
        let mut follower = Follower {
            address: address.clone(),
            timeline: Timeline::new(address, setup.start),
            watcher: Watcher::new(period),
            backlog: backlog.clone(),
            pulses: sender,
            has_worked: false,
            is_away: false,
            setup,
        };
        let thread =
            std::thread::Builder::new().name("decoder".into()).spawn(move || follower.run());
        let thread = Some(thread.expect("the system can start a thread"));
        Self { backlog, pulses, is_device: address.is_camera(), thread }
    }

    /// Plays sights from a cache or from another extractor, in order of time.
    pub fn replay(sights: Vec<Sight>, eye: Arc<Eye>, period: Time) -> Self {
        let (sender, pulses) = channel();
        sights.iter().for_each(|sight| drop(sender.send(Pulse::Picture(sight.time))));
        let backlog = Backlog::new(eye, period, sights).into();
        Self { backlog, pulses, is_device: false, thread: None }
    }

    /// What [`Detector::set_camera`](onset::Detector::set_camera) takes.
    pub fn streams(&self) -> Arc<dyn Streams> {
        self.backlog.clone()
    }
}

impl Drop for Camera {
    fn drop(&mut self) {
        self.backlog.close();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

struct Follower {
    address: Address,
    setup: Setup,
    timeline: Timeline,
    watcher: Watcher,
    backlog: Arc<Backlog>,
    pulses: Sender<Pulse>,
    has_worked: bool,
    /// Whether its absence has been told, so that it is told once.
    is_away: bool,
}

impl Follower {
    fn run(&mut self) {
        loop {
            let outcome = self.follow();
            let is_awaited =
                self.address.is_camera() && (self.has_worked || self.setup.awaits_devices);
            if !is_awaited || self.backlog.state().is_closed {
                return drop(outcome.map_err(|error| self.pulses.send(Pulse::Failure(error))));
            }
            let error = outcome.err().unwrap_or(Error::new(&self.address, "its stream ended"));
            self.tell(true, format!("{error}; waiting for it"));
            for _ in 0..10 {
                std::thread::sleep(RETRY / 10);
                self.tick();
            }
        }
    }

    /// Decodes until the stream ends or fails, or the camera is dropped.
    fn follow(&mut self) -> Result<()> {
        let (mut decoder, mut deadline) =
            (Decoder::open(&self.address)?, Instant::now() + CONNECTING);
        while !self.backlog.state().is_closed {
            let asked = Instant::now();
            let next = decoder.read()?;
            self.timeline.waited(asked.elapsed().as_nanos() as Time);
            self.backlog.state().is_live = self.timeline.is_live();
            match next {
                Next::Picture(picture) => {
                    self.take(picture);
                    deadline = Instant::now() + SILENCE;
                }
                Next::Waiting if self.address.is_camera() && Instant::now() > deadline => {
                    return Err(Error::new(&self.address, "it sends no pictures"));
                }
                Next::Waiting => self.tick(),
                Next::End => break,
            }
        }
        Ok(())
    }

    fn take(&mut self, picture: Picture) {
        let picture = Arc::new(self.timeline.place(picture));
        drop(self.setup.viewer.as_ref().map(|viewer| viewer.try_send(picture.clone())));
        let time = picture.time;
        self.backlog.push(self.watcher.see(&picture), picture);
        drop(self.pulses.send(Pulse::Picture(time)));
        self.has_worked = true;
        if self.is_away {
            self.tell(false, format!("{}: pictures are coming again", self.address));
        }
    }

    fn tick(&mut self) {
        drop(self.timeline.tick().map(|time| self.pulses.send(Pulse::Tick(time))));
    }

    fn tell(&mut self, is_away: bool, line: String) {
        if std::mem::replace(&mut self.is_away, is_away) != is_away
            && let Some(notify) = &self.setup.notify
        {
            notify(line);
        }
    }
}
