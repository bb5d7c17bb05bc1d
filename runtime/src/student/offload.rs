//! Runs the student's network on another device, and takes it back if that device fails.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{Cursor, Evidence, Shape, Student};
use crate::HISTORY;

/// A device that holds a student's weights and history.
pub trait Accelerator: fmt::Debug + Send + Sync {
    /// A short name for messages, such as `cuda`.
    fn name(&self) -> &'static str;

    /// Puts the frame of these `features` at `cursor`, and writes its [`Shape::readings`]: the
    /// classes' logits, the doubt, the suspects' logits and each density's distance, in that order.
    /// It must not allocate or log. After an error it is not called again.
    fn step(
        &mut self,
        cursor: Cursor,
        features: &[f32],
        readings: &mut [f32],
    ) -> Result<(), DeviceFault>;
}

/// How an [`Accelerator`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceFault {
    /// What went wrong.
    pub what: &'static str,
    /// The driver's name for its error, if it gave one.
    pub code: Option<&'static str>,
}

impl fmt::Display for DeviceFault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.what)?;
        self.code.map_or(Ok(()), |code| write!(f, " ({code})"))
    }
}

impl std::error::Error for DeviceFault {}

/// Tells any thread whether a detector has left its accelerator for the CPU.
#[derive(Clone, Debug, Default)]
pub struct Fallback(Arc<OnceLock<DeviceFault>>);

impl Fallback {
    /// Why it has, if it has. This never waits.
    pub fn cause(&self) -> Option<DeviceFault> {
        self.0.get().copied()
    }
}

/// A student, and the accelerator that stands in for it while there is a sound one.
#[derive(Debug)]
pub(crate) struct Engine {
    pub student: Student,
    pub fallback: Fallback,
    /// Kept after a fault, since dropping it would free memory on the inference thread.
    offload: Option<Offload>,
}

#[derive(Debug)]
struct Offload {
    accelerator: Box<dyn Accelerator>,
    /// The newest frame that the accelerator has finished.
    cursor: Cursor,
    /// The features of the history's frames by slot, from which the student can catch up.
    frames: Vec<f32>,
    mean_frame: Vec<f32>,
    readings: Vec<f32>,
}

impl Engine {
    pub fn new(student: Student) -> Self {
        Self { student, fallback: Fallback::default(), offload: None }
    }

    /// Hands the work to `accelerator`, with a fresh history.
    pub fn offload(&mut self, shape: &Shape, accelerator: Box<dyn Accelerator>) {
        self.offload = Some(Offload {
            accelerator,
            cursor: Cursor::FRESH,
            frames: vec![0.0; HISTORY * shape.features],
            mean_frame: vec![f32::NAN; shape.features],
            readings: vec![0.0; shape.readings()],
        });
        self.reset();
    }

    fn sound(&self) -> Option<&Offload> {
        self.offload.as_ref().filter(|_| self.fallback.cause().is_none())
    }

    /// The accelerator's name, or else the CPU kernel's.
    pub fn name(&self) -> &'static str {
        self.sound().map_or(self.student.kernel().name(), |offload| offload.accelerator.name())
    }

    pub fn reset(&mut self) {
        if let (Some(offload), None) = (&mut self.offload, self.fallback.cause()) {
            match offload.run(None) {
                Ok(()) => return,
                Err(fault) => _ = self.fallback.0.set(fault),
            }
        }
        self.student.reset();
    }

    /// Takes one or more of `frames` through the network, and returns how many.
    pub fn advance<'a>(&mut self, mut frames: impl Iterator<Item = &'a [f32]>) -> usize {
        let (Some(offload), None) = (&mut self.offload, self.fallback.cause()) else {
            return self.student.advance(frames, true);
        };
        let Some(features) = frames.next() else { return 0 };
        if let Err(fault) = offload.run(Some(features)) {
            _ = self.fallback.0.set(fault);
            self.student.replay(offload.cursor, &offload.frames);
            return self.student.advance([features].into_iter(), true);
        }
        self.student.take(&offload.readings);
        1
    }

    /// Judges one of the frames that [`Engine::advance`] took last.
    pub fn conclude(&mut self, frame: usize, evidence: &mut Evidence) {
        self.student.conclude(frame, evidence);
    }
}

impl Offload {
    /// Adds a frame. With none, makes the history fresh.
    fn run(&mut self, features: Option<&[f32]>) -> Result<(), DeviceFault> {
        let (cursor, features) = match features {
            Some(features) => (self.cursor.next(), features),
            None => (Cursor::FRESH, &self.mean_frame[..]),
        };
        assert_eq!(features.len(), self.mean_frame.len(), "features for another model");
        self.accelerator.step(cursor, features, &mut self.readings)?;
        if self.readings.iter().any(|reading| reading.is_nan()) {
            return Err(DeviceFault { what: "a result is not a number", code: None });
        }
        self.frames[cursor.slot * features.len()..][..features.len()].copy_from_slice(features);
        self.cursor = cursor;
        Ok(())
    }
}

impl Clone for Engine {
    /// A device's memory has one owner, so the copy goes on from the same history on the CPU.
    fn clone(&self) -> Self {
        let mut student = self.student.clone();
        if let Some(offload) = self.sound() {
            student.replay(offload.cursor, &offload.frames);
        }
        Self::new(student)
    }
}
