//! The distance from a frame to the nearest of some prototypes.

use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::burst::{Burst, Loader, Table};
use super::history::Rows;
use super::trunk::Trunk;
use super::{Shape, TrunkShape, layer};
use crate::HISTORY;
use crate::kernel::vector::{dot, load, padded, starts};
use crate::kernel::{Isa, LANES, Matrix, Vector};

/// What a density is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The standardised features.
    Frame,
    /// The output of the body's convolutions.
    Memory,
    /// The body's last hidden layer.
    Summary,
}

impl Source {
    #[inline(always)]
    pub(super) fn of<'a>(self, frames: &'a Table, body: &'a Trunk) -> &'a Table {
        match self {
            Source::Frame => frames,
            Source::Memory => &body.memory,
            Source::Summary => &body.summary,
        }
    }

    /// The most frames that it can be averaged over within the history.
    pub(super) fn most_frames(self, body: &TrunkShape) -> usize {
        match self {
            Source::Frame => HISTORY,
            Source::Memory => HISTORY + body.span - body.reach(),
            Source::Summary => HISTORY + 1 - body.reach(),
        }
    }
}

/// How a prototype k scores the projection y. W and b are `prototypes.weight` and `prototypes.bias`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// (scale\[k\]·|y|² + W\[k\]·y + b\[k\]) / (1 + Σ reference·y²)
    Spheres,
    /// |W\[k\]·y + b\[k\]|² + offset\[k\], where W\[k\] is square: a Gaussian with a full covariance.
    Ellipsoids,
}

/// Prototypes in a projection of a source's recent mean. Its distance is the least of their scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Density {
    /// What is averaged.
    pub source: Source,
    /// The frames that it is averaged over, or as many as there have been.
    pub frames: usize,
    /// The length of the projection, in whole vectors.
    pub dimensions: usize,
    /// The number of prototypes.
    pub prototypes: usize,
    /// How they score.
    pub form: Form,
}

impl Density {
    /// The densities that the trainer fits: a mixture over the last hidden layer, the classes in it,
    /// a mixture over the last four seconds, the actions over the last ten, and the input over the last two.
    pub fn usual(features: usize, classes: usize, body: &TrunkShape) -> Vec<Self> {
        let hidden = Self {
            source: Source::Summary,
            frames: 1,
            dimensions: body.width.min(64),
            prototypes: classes,
            form: Form::Spheres,
        };
        vec![
            Self { prototypes: 8, form: Form::Ellipsoids, ..hidden },
            hidden,
            Self {
                source: Source::Memory,
                frames: body.span.min(20),
                dimensions: body.width.min(32),
                prototypes: 8,
                form: Form::Ellipsoids,
            },
            Self { source: Source::Memory, frames: body.span.min(48), prototypes: 64, ..hidden },
            Self {
                source: Source::Frame,
                frames: body.reach().min(8),
                dimensions: padded(features.min(64)),
                prototypes: 64,
                ..hidden
            },
        ]
    }

    pub(super) fn tensors(&self, name: &str, shape: &Shape) -> Vec<(String, Vec<usize>)> {
        let &Self { source, dimensions, prototypes, form, .. } = self;
        let width = if source == Source::Frame { shape.features } else { shape.body.width };
        let (rows, vectors) = match form {
            Form::Spheres => (prototypes, vec![("scale", prototypes), ("reference", dimensions)]),
            Form::Ellipsoids => (prototypes * dimensions, vec![("offset", prototypes)]),
        };
        let layers = [
            layer(&format!("{name}.project"), dimensions, width),
            layer(&format!("{name}.prototypes"), rows, dimensions),
        ];
        let vectors =
            vectors.into_iter().map(|(part, length)| (format!("{name}.{part}"), vec![length]));
        layers.into_iter().flatten().chain(vectors).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Nearest {
    pub density: Density,
    project: Matrix,
    prototypes: Matrix,
    /// Each prototype's scale or offset.
    constants: Vector,
    reference: Vector,
    recent: Rows,
    means: Table,
    scores: Table,
}

impl Nearest {
    pub fn new(density: Density, loader: Loader, name: &str) -> Self {
        let values = |part| loader.weights.values(&format!("{name}.{part}"));
        let (constants, reference) = match density.form {
            Form::Spheres => (values("scale"), values("reference")),
            Form::Ellipsoids => (values("offset"), &[][..]),
        };
        Self {
            density,
            project: loader.matrix(&format!("{name}.project")),
            prototypes: loader.matrix(&format!("{name}.prototypes")),
            constants: Vector::new(constants),
            reference: Vector::new(reference),
            recent: Rows::new(density.frames, density.dimensions),
            means: loader.table(density.dimensions),
            scores: loader.table(values("prototypes.bias").len()),
        }
    }

    #[inline(always)]
    pub fn step<I: Isa>(&mut self, isa: I, burst: Burst, source: &Table) {
        // The projection is linear, so it can come before the mean and keep the history small.
        self.project.apply(isa, burst.frames, source, &mut self.means);
        for frame in 0..burst.frames {
            let (cursor, mean) = (burst.cursor(frame), self.means.row_mut(frame));
            self.recent.push(isa, cursor, mean);
            self.recent.mean(isa, cursor, cursor.frames.clamp(1, self.density.frames), mean);
        }
        self.prototypes.apply(isa, burst.frames, &self.means, &mut self.scores);
    }

    /// The distance of a frame of the last burst.
    #[inline(always)]
    pub fn distance<I: Isa>(&self, isa: I, frame: usize) -> f32 {
        let (mean, scores) = (self.means.row(frame), self.scores.row(frame));
        match self.density.form {
            Form::Spheres => self.nearest_sphere(isa, mean, scores),
            Form::Ellipsoids => {
                let mut least = f32::MAX;
                for (at, offset) in self.constants[..self.density.prototypes].iter().enumerate() {
                    let deviation = &scores[at * mean.len()..][..mean.len()];
                    least = least.min(dot(isa, deviation, deviation) + offset);
                }
                least
            }
        }
    }

    #[inline(always)]
    fn nearest_sphere<I: Isa>(&self, isa: I, mean: &[f32], scores: &[f32]) -> f32 {
        let (mut squares, mut reference) = (f32x16::splat(isa, 0.0), f32x16::splat(isa, 0.0));
        for at in starts(mean.len()) {
            let square = load(isa, mean, at) * load(isa, mean, at);
            squares += square;
            reference += square * load(isa, &self.reference, at);
        }
        let length = squares.reduce_sum();
        let (mut least, mut lane) =
            (f32x16::splat(isa, f32::MAX), f32x16::from_fn(isa, |lane| lane as f32));
        for at in starts(scores.len()) {
            let score =
                load(isa, &self.constants, at).mul_add_precise(length, load(isa, scores, at));
            least = lane.simd_lt(self.density.prototypes as f32).select(score.min(least), least);
            lane += LANES as f32;
        }
        least.reduce_min() / (1.0 + reference.reduce_sum())
    }
}
