//! Fixed storage for what earlier frames left behind. Frame n lives in slot n mod 64.

use fearless_simd::{Simd, f32x16, prelude::*};

use crate::HISTORY;
use crate::kernel::vector::{copy, load, store, weigh_panel};
use crate::kernel::{LANES, Vector};

/// One value for each slot.
pub(super) type PerSlot<S> = [f32x16<S>; HISTORY / LANES];

/// Where the newest frame goes.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    /// Its place in the history.
    pub slot: usize,
    /// Frames since the history was fresh, up to a whole history. At zero, the frame is a mean frame
    /// that also replaces all earlier ones, as if it had always been the input.
    pub frames: usize,
}

impl Cursor {
    pub(super) const FRESH: Self = Self { slot: HISTORY - 1, frames: 0 };

    pub(super) fn next(self) -> Self {
        Self { slot: (self.slot + 1) % HISTORY, frames: HISTORY.min(self.frames + 1) }
    }

    #[inline(always)]
    fn slots(self, length: usize) -> std::ops::Range<usize> {
        let slot = self.slot & (length - 1);
        if self.frames == 0 { 0..length } else { slot..slot + 1 }
    }
}

/// A row for each recent frame.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    values: Vector,
    width: usize,
    length: usize,
}

impl Rows {
    /// Room for at least `frames` rows, of whole vectors.
    pub fn new(frames: usize, width: usize) -> Self {
        // A power of two divides the history, so the rows wrap when the cursor does.
        let length = frames.next_power_of_two();
        Self { values: Vector::zeros(length * width), width, length }
    }

    #[inline(always)]
    pub fn push<S: Simd>(&mut self, simd: S, cursor: Cursor, row: &[f32]) {
        for slot in cursor.slots(self.length) {
            copy(simd, &mut self.values[slot * self.width..][..self.width], row);
        }
    }

    /// The row of the frame `lag` before the newest.
    #[inline(always)]
    pub fn row(&self, cursor: Cursor, lag: usize) -> &[f32] {
        &self.values[(cursor.slot.wrapping_sub(lag) & (self.length - 1)) * self.width..]
            [..self.width]
    }

    /// Writes the mean of the newest `frames` rows, summed from the newest back.
    #[inline(always)]
    pub fn mean<S: Simd>(&self, simd: S, cursor: Cursor, frames: usize, mean: &mut [f32]) {
        let mut first = 0;
        while first < self.width {
            first += match (self.width - first) / LANES {
                1 => self.mean_of::<S, 1>(simd, cursor, [frames, first], mean),
                2 | 3 => self.mean_of::<S, 2>(simd, cursor, [frames, first], mean),
                _ => self.mean_of::<S, 4>(simd, cursor, [frames, first], mean),
            };
        }
    }

    /// Keeps the sums of `N` vectors from `first` on in registers. Returns how many values that is.
    #[inline(always)]
    fn mean_of<S: Simd, const N: usize>(
        &self,
        simd: S,
        cursor: Cursor,
        [frames, first]: [usize; 2],
        mean: &mut [f32],
    ) -> usize {
        // Adding to this zero changes no value, not even a zero's sign.
        let mut sums = [f32x16::splat(simd, -0.0); N];
        for lag in 0..frames {
            let slot = cursor.slot.wrapping_sub(lag) & (self.length - 1);
            let row = &self.values[slot * self.width + first..][..N * LANES];
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum += load(simd, row, at * LANES);
            }
        }
        for (at, sum) in sums.into_iter().enumerate() {
            store(sum / frames as f32, mean, first + at * LANES);
        }
        N * LANES
    }

    /// All rows, by slot.
    #[inline(always)]
    pub fn by_slot(&self) -> &[f32] {
        &self.values
    }
}

/// A key for each frame, stored by column so that one query scores all frames at once.
#[derive(Clone, Debug)]
pub(super) struct Keys(Vector);

impl Keys {
    pub fn new(width: usize) -> Self {
        Self(Vector::zeros(width * HISTORY))
    }

    #[inline(always)]
    pub fn push(&mut self, cursor: Cursor, key: &[f32]) {
        for slot in cursor.slots(HISTORY) {
            for (column, &value) in self.0.as_chunks_mut::<HISTORY>().0.iter_mut().zip(key) {
                column[slot] = value;
            }
        }
    }

    /// `bias` plus the dot product of `query` with each key.
    #[inline(always)]
    pub fn scores<S: Simd>(&self, simd: S, bias: PerSlot<S>, query: &[f32]) -> PerSlot<S> {
        weigh_panel(simd, [bias], [query], &self.0)[0]
    }
}

/// A value for each lag, stored twice and backwards so that any rotation to slots is one slice.
#[derive(Clone, Debug)]
pub(super) struct LagTable(Vector);

impl LagTable {
    /// Lags beyond `by_lag` get a value so low that a softmax or sigmoid ignores them.
    pub fn new(by_lag: &[f32]) -> Self {
        let value = |at| by_lag.get((2 * HISTORY - at) % HISTORY).copied().unwrap_or(-1e30);
        Self(Vector::new(&(0..2 * HISTORY).map(value).collect::<Vec<_>>()))
    }

    #[inline(always)]
    pub fn by_slot<S: Simd>(&self, simd: S, cursor: Cursor) -> PerSlot<S> {
        let table = &self.0[HISTORY - cursor.slot..];
        [load(simd, table, 0), load(simd, table, 16), load(simd, table, 32), load(simd, table, 48)]
    }
}
