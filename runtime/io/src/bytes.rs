//! Numbers at fixed places in binary formats.

/// The little-endian number in `size` bytes at `at`. Bytes past the end count as zero.
#[inline]
pub(crate) fn little(bytes: &[u8], at: usize, size: usize) -> u64 {
    let bytes = bytes.get(at..).unwrap_or_default();
    match bytes.first_chunk() {
        Some(&eight) => u64::from_le_bytes(eight) & mask(8 * size as u32),
        None => bytes.iter().take(size).rfold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// The lowest `bits` bits, of 0 to 64.
#[inline]
pub(crate) fn mask(bits: u32) -> u64 {
    u64::MAX.checked_shr(64 - bits).unwrap_or(0)
}

/// How bits stand for a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Unsigned,
    Signed,
    /// IEEE 754, of 16, 32 or 64 bits.
    Float,
}

impl Coding {
    /// The number that the lowest `bits` bits of `raw` hold, where the others are zero.
    #[inline(always)]
    pub fn number(self, raw: u64, bits: u32) -> f64 {
        match (self, bits) {
            (Self::Unsigned, _) | (_, 0) => raw as f64,
            (Self::Signed, _) => ((raw << (64 - bits)) as i64 >> (64 - bits)) as f64,
            (Self::Float, _) => float(raw, bits),
        }
    }

    /// The number that all of `bytes` hold, of which there are at most eight.
    #[inline]
    pub fn read(self, bytes: &[u8], is_big_endian: bool) -> f64 {
        self.number(whole(bytes, is_big_endian), 8 * bytes.len() as u32)
    }
}

#[inline(never)] // It would keep the integers' way from being inlined.
fn float(raw: u64, bits: u32) -> f64 {
    match bits {
        16 => half::f16::from_bits(raw as u16).into(),
        32 => f32::from_bits(raw as u32).into(),
        _ => f64::from_bits(raw),
    }
}

/// At most eight bytes as one number.
#[inline]
pub(crate) fn whole(bytes: &[u8], is_big_endian: bool) -> u64 {
    let add = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, add) } else { bytes.iter().rfold(0, add) }
}
