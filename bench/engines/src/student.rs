//! Onset as an [`Engine`].

use anyhow::Result;
use onset::student::Student;
use onset::{Bundle, Evidence, Kernel, Precision};

use crate::engine::{Engine, Frames};

/// The precisions that are timed.
pub const PRECISIONS: &[Precision] = &[Precision::F32, Precision::Int8, Precision::Int4];

pub struct Onset {
    student: Student,
    evidence: Evidence,
    /// A row for each frame of the last call.
    alpha: Vec<f64>,
    frames: usize,
}

impl Onset {
    pub fn new(bundle: &Bundle, precision: Precision, frames: usize) -> Result<Self> {
        let shape = &bundle.manifest().network;
        let student = Student::new(shape, bundle.weights(), precision, Kernel::best())?;
        Ok(Self { student, evidence: Evidence::new(shape.classes), alpha: Vec::new(), frames })
    }
}

impl Engine for Onset {
    fn frames(&self) -> Frames {
        Frames { read: self.frames, judged: self.frames }
    }

    fn call(&mut self, features: &[f32]) -> Result<()> {
        self.alpha.clear();
        self.student.steps(features, &mut self.evidence, |_, evidence| {
            self.alpha.extend_from_slice(evidence.alpha());
        });
        Ok(())
    }

    fn alpha(&self) -> Result<Vec<f32>> {
        Ok(self.alpha.iter().map(|&alpha| alpha as f32).collect())
    }
}
