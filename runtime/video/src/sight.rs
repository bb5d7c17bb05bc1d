//! What is known of a frame from its pictures. Training and the board both get it here.

use std::path::Path;

use onset::Time;
use onset_io::Result;

use crate::motion::{Motion, Thumbnail};
use crate::timeline::Timeline;
use crate::{Address, Decoder, Eye, Picture};

/// A picture with no part brighter than this, of 0 to 1, is black.
const BLACK: f32 = 0.06;

/// A frame, as of its newest picture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sight {
    /// That picture's time.
    pub time: Time,
    /// The backbone's features of it.
    pub appearance: Vec<f32>,
    /// The movement since the frame before.
    pub motion: Vec<f32>,
    /// Whether it is black.
    pub is_black: bool,
    /// For how long the pictures have been the same.
    pub unchanged: Time,
}

/// Follows a stream's pictures, with all the work that is cheap enough to do for each.
pub(crate) struct Watcher {
    period: Time,
    /// The frame's number and its movement.
    frame: Option<(Time, Motion)>,
    changed_at: Time,
}

impl Watcher {
    pub fn new(period: Time) -> Self {
        Self { period, frame: None, changed_at: 0 }
    }

    /// The sight has no appearance yet.
    pub fn see(&mut self, picture: &Picture) -> Sight {
        let (time, thumbnail) = (picture.time, Thumbnail::of(picture));
        let (number, is_black) = (time.div_euclid(self.period), thumbnail.brightest() < BLACK);
        if self.frame.as_ref().is_none_or(|(_, motion)| *motion.last() != thumbnail) {
            self.changed_at = time;
        }
        let mut motion = match self.frame.take() {
            Some((open, motion)) if open == number => motion,
            Some((_, motion)) => Motion::since(motion.last().clone()),
            None => Motion::since(thumbnail.clone()),
        };
        motion.add(thumbnail);
        let motion = self.frame.insert((number, motion)).1.features();
        Sight { time, appearance: Vec::new(), motion, is_black, unchanged: time - self.changed_at }
    }
}

/// The sight of each frame that has a picture, in a video that begins at `start`.
pub fn sights(path: &Path, eye: &Eye, period: Time, start: Time) -> Result<Vec<Sight>> {
    let address = Address::File(path.into());
    let (mut decoder, mut timeline) = (Decoder::open(&address)?, Timeline::new(&address, start));
    let (mut watcher, mut sights, mut newest) = (Watcher::new(period), Vec::new(), None);
    loop {
        let next = decoder.picture()?.map(|picture| timeline.place(picture));
        let frame = next.as_ref().map(|picture| picture.time.div_euclid(period));
        let is_over = |(sight, _): &mut (Sight, _)| Some(sight.time.div_euclid(period)) != frame;
        if let Some((sight, picture)) = newest.take_if(is_over) {
            sights.push(Sight { appearance: eye.appearance(&picture)?, ..sight });
        }
        let Some(picture) = next else { return Ok(sights) };
        newest = Some((watcher.see(&picture), picture));
    }
}
