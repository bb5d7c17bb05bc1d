//! Onset as an [`Engine`].

use anyhow::Result;
use onset::student::Student;
use onset::{Bundle, Evidence, Kernel, Precision};

use crate::engine::{Engine, Frames};

/// The precisions that are timed.
pub const PRECISIONS: &[Precision] = &[Precision::F32, Precision::Int8];

pub struct Onset {
    student: Student,
    /// One for each frame of a call.
    evidence: Vec<Evidence>,
}

impl Onset {
    pub fn new(bundle: &Bundle, precision: Precision, frames: usize) -> Result<Self> {
        let shape = &bundle.manifest().network;
        let student = Student::new(shape, bundle.weights(), precision, Kernel::best())?;
        Ok(Self { student, evidence: vec![Evidence::new(shape.classes); frames] })
    }
}

impl Engine for Onset {
    fn frames(&self) -> Frames {
        Frames { read: self.evidence.len(), judged: self.evidence.len() }
    }

    fn call(&mut self, features: &[f32]) -> Result<()> {
        let rows = features.chunks_exact(features.len() / self.evidence.len());
        for (row, evidence) in rows.zip(&mut self.evidence) {
            self.student.step(row, evidence);
        }
        Ok(())
    }

    fn alpha(&self) -> Result<Vec<f32>> {
        Ok(self.evidence.iter().flat_map(Evidence::alpha).map(|&alpha| alpha as f32).collect())
    }
}
