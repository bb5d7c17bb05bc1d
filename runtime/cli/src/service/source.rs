//! The service's inputs, which can be asked for another model's channels while they run.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, Weak};

use onset::pipeline::Source;
use onset::{Channel, Input, Time};
use onset_io::{FileRule, Recording, Result, Vehicle};

struct Request {
    channels: Vec<Channel>,
    vehicle: Arc<Vehicle>,
    reply: SyncSender<Result<Vec<u16>>>,
}

pub struct Inputs {
    recording: Recording,
    pub rules: Vec<FileRule>,
    /// Not a channel, whose receiver spins on a sender that is half done: at real-time priority on
    /// the sender's core, it would for ever.
    request: Arc<Mutex<Option<Request>>>,
}

pub struct Asker(Weak<Mutex<Option<Request>>>);

impl Inputs {
    pub fn new(recording: Recording, rules: Vec<FileRule>) -> Self {
        Self { recording, rules, request: Arc::default() }
    }

    pub fn asker(&self) -> Asker {
        Asker(Arc::downgrade(&self.request))
    }

    /// Ends the wait of whoever has asked, and returns the warnings.
    pub fn close(self) -> Vec<String> {
        self.recording.warnings()
    }
}

impl Asker {
    /// The inputs' number for each of `channels`, or `None` if they have ended.
    pub fn ask(&self, channels: &[Channel], vehicle: Arc<Vehicle>) -> Option<Result<Vec<u16>>> {
        let (reply, answer) = sync_channel(1);
        *self.0.upgrade()?.lock().ok()? =
            Some(Request { channels: channels.into(), vehicle, reply });
        answer.recv().ok()
    }
}

impl Source for Inputs {
    type Error = onset_io::Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        let request = self.request.try_lock().ok().and_then(|mut request| request.take());
        if let Some(Request { channels, vehicle, reply }) = request {
            let _ = reply.try_send(self.recording.add_channels(&channels, &vehicle));
        }
        self.recording.read(batch)
    }

    fn is_live(&self) -> bool {
        self.recording.is_live()
    }

    fn allow_rest(&mut self, length: Time) {
        self.recording.allow_rest(length);
    }
}
