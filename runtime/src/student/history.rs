//! Fixed storage for what earlier frames left behind. Frame n lives in slot n mod 64.

use fearless_simd::{Simd, f32x16};

use crate::HISTORY;
use crate::kernel::vector::{copy, load, weigh_rows};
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

    /// `bias` plus the dot product of `query` with each key's values from `first` on.
    #[inline(always)]
    pub fn scores<S: Simd>(
        &self,
        simd: S,
        bias: PerSlot<S>,
        query: &[f32],
        first: usize,
    ) -> PerSlot<S> {
        weigh_rows(simd, bias, query, &self.0[first * HISTORY..], HISTORY)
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
