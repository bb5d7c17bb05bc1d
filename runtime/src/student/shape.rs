//! A network's sizes, and the tensors that they imply.

use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use super::{Density, Weights, distance};
use crate::error::require;
use crate::kernel::LANES;
use crate::{HISTORY, Result};

/// The length of the mask gate's queries and keys.
pub const GATE_WIDTH: usize = LANES;
/// The frames that each convolution reads.
pub const TAPS: usize = 3;
/// The largest size of any kind, which keeps int8 sums within 32 bits.
const LARGEST: usize = 65_536;

/// Tensors' names and shapes.
type Tensors = Vec<(String, Vec<usize>)>;

/// The tensors of a linear layer.
pub fn layer(name: &str, rows: usize, columns: usize) -> [(String, Vec<usize>); 2] {
    [(format!("{name}.weight"), vec![rows, columns]), (format!("{name}.bias"), vec![rows])]
}

/// Whether a layer's products are in the model's precision. The heads, the mask's gate and the
/// distances are always exact.
pub fn is_rounded(layer: &str) -> bool {
    ["body.", "sentinel.", "mask.hidden", "mask.select"].iter().any(|it| layer.starts_with(it))
}

/// The sizes of an embedding with its causal convolutions and attention blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrunkShape {
    /// The length of a frame's embedding.
    pub width: usize,
    /// Frames between the taps of each convolution.
    pub dilations: Vec<usize>,
    /// Attention blocks.
    pub blocks: usize,
    /// Heads in each block.
    pub heads: usize,
    /// Frames that attention reads, with the newest.
    pub span: usize,
    /// Hidden units of each block's feed-forward layer.
    pub hidden: usize,
}

impl TrunkShape {
    /// The frames that a result depends on, with the newest.
    pub fn reach(&self) -> usize {
        (TAPS - 1) * self.dilations.iter().sum::<usize>() + self.span
    }

    /// The tensors of a trunk of this name.
    pub fn tensors(&self, name: &str, features: usize) -> Tensors {
        let &Self { width, hidden, .. } = self;
        let mut tensors = Vec::from(layer(&format!("{name}.embed"), width, features));
        for conv in 0..self.dilations.len() {
            tensors.extend(layer(&format!("{name}.conv.{conv}"), width, TAPS * width));
        }
        for block in 0..self.blocks {
            let sizes = [
                ("query", width, width),
                ("key_value", 2 * width, width),
                ("output", width, width),
            ];
            for (part, rows, columns) in
                sizes.into_iter().chain([("up", hidden, width), ("down", width, hidden)])
            {
                tensors.extend(layer(&format!("{name}.block.{block}.{part}"), rows, columns));
            }
            tensors.push((format!("{name}.block.{block}.lag_bias"), vec![self.heads, self.span]));
        }
        tensors
    }

    fn validate(&self) -> Result<()> {
        require!(
            within(&[self.width, self.heads, self.hidden], LARGEST),
            "a size is outside 1 to {LARGEST}"
        );
        require!(
            self.hidden.is_multiple_of(LANES) && self.width.is_multiple_of(self.heads * LANES),
            "the widths of layers and heads must be multiples of {LANES}"
        );
        require!(
            within(&self.dilations, HISTORY)
                && within(&[self.span, self.blocks], HISTORY)
                && self.reach() <= HISTORY,
            "the network must look at no more than {HISTORY} frames"
        );
        Ok(())
    }
}

fn within(sizes: &[usize], most: usize) -> bool {
    sizes.iter().all(|size| (1..=most).contains(size))
}

/// The sizes of a student.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    /// Features in a frame.
    pub features: usize,
    /// Classes, with the background.
    pub classes: usize,
    /// Hidden units of the mask network.
    pub mask_width: usize,
    /// The trunk that tells the classes apart.
    pub body: TrunkShape,
    /// The trunk that tells faulty signals from sound ones.
    pub sentinel: TrunkShape,
    /// The channels or streams that the sentinel has a logit for.
    pub suspects: usize,
    /// The densities that distances are measured in.
    pub densities: Vec<Density>,
}

impl Shape {
    /// The benchmark's sensor shape: 40 features and about 70,000 parameters.
    pub fn sensor() -> Self {
        let body = TrunkShape {
            width: 64,
            dilations: vec![1, 2, 4],
            blocks: 1,
            heads: 4,
            span: 50,
            hidden: 48,
        };
        let sentinel = TrunkShape { width: 16, heads: 1, hidden: 16, ..body.clone() };
        Self {
            features: 40,
            classes: 12,
            suspects: 8,
            mask_width: 16,
            densities: Density::usual(40, 12, &body),
            body,
            sentinel,
        }
    }

    /// The benchmark's paper shape: 3,072 features and about 18.7 million parameters.
    pub fn paper() -> Self {
        let Self { body, sentinel, .. } = Self::sensor();
        let body = TrunkShape { width: 768, blocks: 2, heads: 12, hidden: 1520, ..body };
        Self {
            features: 3072,
            classes: 22,
            suspects: 2,
            mask_width: 256,
            densities: Density::usual(3072, 22, &body),
            body,
            sentinel,
        }
    }

    /// The tensors of the mask network.
    pub fn mask_tensors(&self) -> Tensors {
        let layers = [
            layer("mask.hidden", self.mask_width, self.features),
            layer("mask.select", self.features, self.mask_width),
            layer("mask.gate", 2 * GATE_WIDTH, self.mask_width),
        ];
        layers
            .into_iter()
            .flatten()
            .chain([("mask.lag_bias".into(), vec![self.body.reach()])])
            .collect()
    }

    /// The tensors of the body, with its heads for the classes and for the teacher's doubt.
    pub fn body_tensors(&self) -> Tensors {
        let heads =
            [layer("head", self.classes, self.body.width), layer("doubt", 1, self.body.width)];
        self.body
            .tensors("body", self.features)
            .into_iter()
            .chain(heads.into_iter().flatten())
            .collect()
    }

    /// The tensors of the sentinel, with its head.
    pub fn sentinel_tensors(&self) -> Tensors {
        self.sentinel
            .tensors("sentinel", self.features)
            .into_iter()
            .chain(layer("fault", self.suspects, self.sentinel.width))
            .collect()
    }

    /// Every tensor in `weights.safetensors`.
    pub fn tensors(&self) -> Tensors {
        let input = ["input.mean", "input.scale"].map(|name| (name.into(), vec![self.features]));
        [
            input.into(),
            self.mask_tensors(),
            self.body_tensors(),
            self.sentinel_tensors(),
            distance::tensors(self),
        ]
        .concat()
    }

    /// The number of parameters that are trained by gradient descent.
    pub fn parameters(&self) -> usize {
        let trained = [self.mask_tensors(), self.body_tensors(), self.sentinel_tensors()].concat();
        trained.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum()
    }

    /// Floating-point operations in one step's products, counting a multiply-add as two.
    pub fn flops(&self) -> usize {
        let weights = self.tensors().into_iter().filter(|(name, _)| name.ends_with(".weight"));
        let weights: usize = weights.map(|(_, shape)| shape.iter().product::<usize>()).sum();
        let attention = |trunk: &TrunkShape| 2 * trunk.span * trunk.blocks * trunk.width;
        2 * (weights
            + self.body.span * GATE_WIDTH
            + attention(&self.body)
            + attention(&self.sentinel))
    }

    /// The values that an [`Accelerator`](super::Accelerator) gives for each frame.
    pub fn readings(&self) -> usize {
        self.classes + 1 + self.suspects + self.densities.len()
    }

    /// Seeded random weights of a usual size, for benchmarks and tests.
    pub fn random_weights(&self, seed: u64) -> Weights {
        let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
        let mut weights = Weights::default();
        for (name, shape) in self.tensors() {
            let bound = if shape.len() == 2 { (3.0 / shape[1] as f32).sqrt() } else { 0.2 };
            let draw = |at: usize| {
                let noise = random.random_range(-bound..bound);
                // Scales and variances are positive, and knots rise.
                match name.rsplit('.').next() {
                    Some("knots") => 0.5 * (at / shape[1]) as f32 - 2.0,
                    Some("scale" | "reference") => 1.0 + noise,
                    _ if name.starts_with("distance.") => 0.25 + 0.2 * noise,
                    _ => noise,
                }
            };
            let values = (0..shape.iter().product()).map(draw).collect();
            weights.insert(name, &shape, values);
        }
        weights
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require!(
            within(&[self.features, self.classes, self.mask_width, self.suspects], LARGEST),
            "a size is outside 1 to {LARGEST}"
        );
        require!(self.classes >= 2, "a model needs at least two classes");
        self.body.validate()?;
        self.sentinel.validate()?;
        require!(self.densities.len() <= distance::MAX_DENSITIES, "there are too many densities");
        for density in &self.densities {
            require!(
                density.dimensions.is_multiple_of(LANES),
                "a density's dimensions must be a multiple of {LANES}"
            );
            require!(
                within(&[density.dimensions, density.prototypes], LARGEST),
                "a size is outside 1 to {LARGEST}"
            );
            require!(
                within(&[density.frames], density.source.most_frames(&self.body)),
                "a density looks beyond {HISTORY} frames"
            );
        }
        Ok(())
    }
}
