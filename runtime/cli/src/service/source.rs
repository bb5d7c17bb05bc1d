//! The service's inputs, which can be asked for another model's channels while they run.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

use onset::pipeline::Source;
use onset::{Channel, Input};
use onset_io::{Recording, Result, Vehicle};

struct Request {
    channels: Vec<Channel>,
    vehicle: Arc<Vehicle>,
    reply: SyncSender<Result<Vec<u16>>>,
}

pub struct Inputs {
    recording: Recording,
    requests: (Sender<Request>, Receiver<Request>),
}

pub struct Asker(Sender<Request>);

impl Inputs {
    pub fn new(recording: Recording) -> Self {
        Self { recording, requests: channel() }
    }

    pub fn asker(&self) -> Asker {
        Asker(self.requests.0.clone())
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
        self.0.send(Request { channels: channels.into(), vehicle, reply }).ok()?;
        answer.recv().ok()
    }
}

impl Source for Inputs {
    type Error = onset_io::Error;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool> {
        if let Ok(Request { channels, vehicle, reply }) = self.requests.1.try_recv() {
            let _ = reply.try_send(self.recording.add_channels(&channels, &vehicle));
        }
        self.recording.read(batch)
    }

    fn is_live(&self) -> bool {
        self.recording.is_live()
    }
}
