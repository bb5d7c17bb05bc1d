//! How one channel lies in an IIO scan.

use crate::bytes::{Coding, mask, whole};

/// One channel of a scan.
pub(super) struct Element {
    /// `None` for the kernel's timestamp.
    pub signal: Option<u32>,
    pub at: usize,
    pub size: usize,
    is_big_endian: bool,
    pub coding: Coding,
    pub bits: u32,
    shift: u32,
    pub offset: f64,
    pub scale: f64,
}

impl Element {
    /// From a type such as `le:s12/16>>4`.
    pub fn parse(kind: &str) -> Option<Self> {
        let (order, rest) = kind.split_once(':')?;
        let (sizes, shift) = rest.get(1..)?.split_once(">>").unwrap_or((&rest[1..], "0"));
        let (bits, storage) = sizes.split_once('/')?;
        let [bits, storage, shift] =
            [bits.parse::<u32>().ok()?, storage.parse().ok()?, shift.parse().ok()?];
        let coding = match rest.as_bytes()[0].to_ascii_lowercase() {
            b's' => Coding::Signed,
            b'f' => Coding::Float,
            _ => Coding::Unsigned,
        };
        let (size, is_big_endian) = (storage as usize / 8, order == "be");
        let is_sound = [8, 16, 32, 64].contains(&storage) && bits <= storage && shift < storage;
        is_sound.then_some(Self {
            signal: None,
            at: 0,
            size,
            is_big_endian,
            coding,
            bits,
            shift,
            offset: 0.0,
            scale: 1.0,
        })
    }

    pub fn raw(&self, scan: &[u8]) -> u64 {
        (whole(&scan[self.at..][..self.size], self.is_big_endian) >> self.shift) & mask(self.bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_that_is_taken_reads_within_its_bytes() {
        let sizes = [0, 1, 7, 8, 16, 24, 32, 63, 64, 65, u32::MAX];
        for (bits, storage) in sizes.into_iter().flat_map(|bits| sizes.map(|size| (bits, size))) {
            for (sign, shift) in
                ["s", "u", "f", "é"].into_iter().flat_map(|s| sizes.map(|n| (s, n)))
            {
                if let Some(it) = Element::parse(&format!("be:{sign}{bits}/{storage}>>{shift}")) {
                    let raw = it.raw(&vec![0xFF; it.size]);
                    assert_eq!(raw.count_ones(), bits.min(storage - shift));
                    it.coding.number(raw, bits);
                }
            }
        }
    }
}
