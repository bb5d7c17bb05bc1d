//! CAN out, and what is said when its frames cannot go.

use anyhow::{Context, Result, anyhow};
use onset::Manifest;
use onset_io::outputs::Status;
use onset_io::outputs::can::{Id, Sender};

use super::Tell;

/// Frames in a row that end an outage, so that a queue on the edge does not flood the log.
const RECOVERED: u32 = 10;

pub struct Can {
    sender: Sender,
    pub unsent: u64,
    /// In an outage, the frames that have been sent since the last that was not.
    sent_since: Option<u32>,
}

/// The interface and the identifier of a `place` such as `can0:0x6A0`.
pub fn parse(place: &str) -> Result<(&str, Id)> {
    let context = || format!("CAN out {place:?}");
    let (interface, id) =
        place.rsplit_once(':').context("write it as in can0:0x6A0").with_context(context)?;
    Ok((interface, id.parse().map_err(|cause: &str| anyhow!(cause)).with_context(context)?))
}

impl Can {
    pub fn open(place: &str, manifest: &Manifest, awaits_device: bool) -> Result<Self> {
        let (interface, id) = parse(place)?;
        let mut sender = Sender::new(interface, id, manifest)?;
        if !awaits_device {
            sender.connect()?;
        }
        Ok(Self { sender, unsent: 0, sent_since: None })
    }

    pub fn send(&mut self, manifest: &Manifest, status: &Status, tell: &Tell) {
        match (self.sender.send(manifest, status), self.sent_since) {
            (Err(error), outage) => {
                if outage.is_none() {
                    tell("warning", format!("{error}; dropping results until it takes them"));
                }
                (self.unsent, self.sent_since) = (self.unsent + 1, Some(0));
            }
            (Ok(()), Some(RECOVERED)) => {
                tell("note", "results go out on CAN again".into());
                self.sent_since = None;
            }
            (Ok(()), sent) => self.sent_since = sent.map(|sent| sent + 1),
        }
    }

    pub fn finish(self, tell: &Tell) {
        let unsent = self.unsent + u64::from(self.sender.finish().is_err());
        if unsent > 0 {
            tell("warning", format!("{unsent} CAN frames could not be sent"));
        }
    }
}
