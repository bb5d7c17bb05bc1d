//! What the host and the kernel agree on. kernel/task.cuh is the other half.

use bytemuck::{Pod, Zeroable};

/// The threads in a block.
pub const THREADS: usize = 256;
pub const WARP: usize = 32;
/// The longest input of a product, which must fit a block's shared memory.
pub const WIDEST: usize = 8192;
/// The 16-byte loads of weights that a thread has in flight.
pub const AHEAD: usize = 6;

/// What a [`Task`] does, and with which of its fields.
pub mod kind {
    /// The features from `input` on, less `bias`, times `scales`.
    pub const STANDARDISE: u32 = 1;
    /// `weights`·`input` + `bias`, with `threads` on each row. A convolution's dilation is `lag`.
    pub const PRODUCT_F32: u32 = 2;
    /// The same in bytes, whose rows have `scales`.
    pub const PRODUCT_INT8: u32 = 3;
    /// Each slot's gate, from the query at `input`, the key at `other` and each lag's `bias`.
    pub const GATE: u32 = 4;
    /// One head, with the same fields. Its value lies `rows` after its key.
    pub const ATTEND: u32 = 5;
    /// The mean of `input` over `lag` frames.
    pub const MEAN: u32 = 6;
    /// The distance, from the scores at `input`, the projection at `other`, each prototype's scale
    /// in `bias`, and the reference in `scales`.
    pub const SPHERES: u32 = 7;
    /// The distance, from the deviations at `input` and each prototype's offset in `bias`.
    pub const ELLIPSOIDS: u32 = 8;
}

pub mod flag {
    pub const NORMALISE: u32 = 1;
    pub const CONVOLVE: u32 = 2;
    pub const REMEMBER: u32 = 4;
    pub const SILU: u32 = 8;
    pub const ADD: u32 = 16;
    pub const SELECT: u32 = 32;
    pub const GATED: u32 = 64;
    pub const READING: u32 = 128;
}

/// One block's share of one operation. All zeros ends a block's list.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Task {
    pub kind: u32,
    pub flags: u32,
    pub input: u32,
    pub other: u32,
    pub gates: u32,
    pub output: u32,
    pub weights: u32,
    pub bias: u32,
    pub scales: u32,
    pub history: u32,
    pub rows: u32,
    pub columns: u32,
    pub threads: u32,
    pub lag: u32,
}

/// The kernel's argument: addresses on the GPU, and the newest frame.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Step {
    pub tasks: u64,
    pub constants: u64,
    pub history: u64,
    pub words: u64,
    pub features: u64,
    pub readings: u64,
    pub tag: u32,
    pub slot: u32,
    pub frames: u32,
}
