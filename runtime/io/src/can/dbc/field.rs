//! Where a signal lies in a frame, and its value there.

use std::ops::RangeInclusive;

use can_dbc::{ByteOrder, NumericValue, ValueType};

use crate::Error;
use crate::bytes::{Coding, mask};
use crate::can::{Frame, MAX_LENGTH};

/// A signal of a message.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub unit: Option<String>,
    pub choices: Vec<(f64, String)>,
    /// Why it cannot be decoded.
    pub fault: Option<Error>,
    /// The multiplexer that it depends on, and that one's values at which it is there.
    pub switch: Option<(usize, Vec<RangeInclusive<u64>>)>,
    pub coding: Coding,
    pub bits: u32,
    is_big_endian: bool,
    /// The first byte of the load, the shift after it, and the length of frame that it needs.
    byte: usize,
    shift: u32,
    needs: usize,
    factor: f64,
    offset: f64,
    /// The highest value, if the DBC states a range.
    highest: Option<f64>,
}

impl Field {
    pub fn faulty(name: &str, fault: Error) -> Self {
        Self {
            name: name.into(),
            unit: None,
            choices: Vec::new(),
            fault: Some(fault),
            switch: None,
            coding: Coding::Unsigned,
            bits: 0,
            is_big_endian: false,
            byte: 0,
            shift: 0,
            needs: usize::MAX,
            factor: 1.0,
            offset: 0.0,
            highest: None,
        }
    }

    pub fn new(signal: &can_dbc::Signal, fault: impl FnOnce(&str) -> Error) -> Self {
        let is_big_endian = signal.byte_order == ByteOrder::BigEndian;
        let (start, bits) =
            (signal.start_bit.min(1 << 16) as usize, signal.size.min(1 << 16) as usize);
        // A Motorola signal starts at its highest bit, and runs on through the bytes from the left.
        let skipped = if is_big_endian { 7 - start % 8 } else { start % 8 };
        let needs = start / 8 + (skipped + bits).div_ceil(8);
        if !(1..=64).contains(&bits) || needs > MAX_LENGTH {
            return Self::faulty(
                &signal.name,
                fault("it does not have 1 to 64 bits within 64 bytes"),
            );
        }
        let [lowest, highest] = [signal.min, signal.max].map(|limit| match limit {
            NumericValue::Uint(limit) => limit as f64,
            NumericValue::Int(limit) => limit as f64,
            NumericValue::Double(limit) => limit,
        });
        Self {
            name: signal.name.clone(),
            unit: Some(signal.unit.trim().to_owned())
                .filter(|unit| !["", "-"].contains(&&unit[..])),
            choices: Vec::new(),
            fault: None,
            switch: None,
            coding: if signal.value_type == ValueType::Signed {
                Coding::Signed
            } else {
                Coding::Unsigned
            },
            bits: bits as u32,
            is_big_endian,
            byte: start / 8,
            shift: if is_big_endian { 128 - skipped - bits } else { skipped } as u32,
            needs,
            factor: signal.factor,
            offset: signal.offset,
            highest: (highest > lowest).then_some(highest),
        }
    }

    pub fn fail(&mut self, fault: Error) {
        (self.fault, self.needs) = (Some(fault), usize::MAX);
    }

    /// Its bits, unless the frame is too short for them.
    #[inline]
    pub fn raw(&self, frame: &Frame) -> Option<u64> {
        let bytes =
            *frame.data.get(self.byte..).filter(|_| frame.length >= self.needs)?.first_chunk()?;
        let wide = if self.is_big_endian {
            u128::from_be_bytes(bytes)
        } else {
            u128::from_le_bytes(bytes)
        };
        Some((wide >> self.shift) as u64 & mask(self.bits))
    }

    #[inline]
    pub fn scaled(&self, number: f64) -> f64 {
        number * self.factor + self.offset
    }

    /// Whether these bits are J1939's "error" or "not available", and beyond the stated range.
    #[inline]
    pub fn is_unavailable(&self, raw: u64, value: f64) -> bool {
        let is_marked = self.bits >= 8 && raw >> (self.bits - 8) >= 0xFE;
        is_marked
            && self.coding == Coding::Unsigned
            && self.highest.is_some_and(|highest| value > highest)
    }
}
