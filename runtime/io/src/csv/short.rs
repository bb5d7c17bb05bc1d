//! Reads the short decimals that most cells are, as one word and with no branch on their length.
//! The general parser takes twice as long, and gets every other cell.

const ONES: u64 = u64::MAX / 255;
const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// The number in the first `length` of `bytes`, if after any minus it has at most eight digits and
/// points. Both the digits and the power of ten are exact, so the division rounds as a full parse does.
#[inline(always)]
pub(super) fn parse(bytes: &[u8; 9], length: usize) -> Option<f64> {
    let is_negative = bytes[0] == b'-';
    let length = length.wrapping_sub(usize::from(is_negative));
    let word = u64::from_le_bytes(*bytes[usize::from(is_negative)..].first_chunk()?);
    // The last digit goes to the highest byte, and zeros lead.
    let word = (word ^ (u64::from(b'0') * ONES))
        .wrapping_shl(64u32.wrapping_sub((length as u32).wrapping_mul(8)));
    let others = (word.wrapping_add(0x76 * ONES) | word) & (0x80 * ONES);
    let (point, place) = (others >> 7, (others >> 7) * 0xFF);
    let stray =
        (others & others.wrapping_sub(1)) | ((word & place) ^ (point * u64::from(b'.' ^ b'0')));
    if (stray != 0) | (length > 8) | (length <= usize::from(point != 0)) {
        return None;
    }
    let before = point.saturating_sub(1);
    let digits = (word & !(before | place)) | (word & before) << 8;
    let value =
        eight_digits(digits) as i64 as f64 / POWERS[others.leading_zeros() as usize / 8 % 8];
    Some(f64::from_bits(value.to_bits() | u64::from(is_negative) << 63))
}

/// Joins neighbouring digits into pairs, those into fours, and those into one number.
#[inline(always)]
fn eight_digits(word: u64) -> u64 {
    let pairs = (word.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(1 + (10_000 << 32)) >> 32
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    #[test]
    fn it_gives_the_bits_of_a_full_parse_or_nothing() {
        let (mut random, mut read) = (rand_pcg::Pcg64::seed_from_u64(0), 0);
        for _ in 0..300_000 {
            let letters = b"0123456789012345678901234567890123456789..-/:e \xB0\xFF";
            let bytes: [u8; 9] =
                std::array::from_fn(|_| letters[random.random_range(0..letters.len())]);
            let length = random.random_range(0..10);
            if let Some(value) = super::parse(&bytes, length) {
                let full: f64 = str::from_utf8(&bytes[..length]).unwrap().parse().unwrap();
                assert_eq!(value.to_bits(), full.to_bits(), "{full}");
                read += 1;
            }
        }
        assert!(read > 50_000, "{read}");
    }
}
