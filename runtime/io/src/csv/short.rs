//! Reads the short decimals that most cells are, eight at a time and with no branch on their length.
//! The general parser gets every other cell.

use fearless_simd::{Simd, f64x8, i64x8, prelude::*, u8x64, u16x32, u32x16, u64x8};

/// The cells that are read at once.
pub(super) const CELLS: usize = 8;

/// A cell's first bytes, and its length, which may be more or less than theirs.
pub(super) type Cell<'a> = (&'a [u8; 9], usize);

/// Each cell's number, if after any minus it has at most eight digits and `mark`s, and else NaN.
/// Both the digits and the power of ten are exact, so the division rounds as a full parse does.
#[inline(always)]
pub(super) fn parse<S: Simd>(simd: S, cells: &[Cell; CELLS], mark: u8) -> [f64; CELLS] {
    let (mut words, mut lengths, mut signs) = ([0; CELLS], [0; CELLS], [0; CELLS]);
    for (at, &(bytes, length)) in cells.iter().enumerate() {
        let sign = usize::from(bytes[0] == b'-');
        words[at] = bytemuck::pod_read_unaligned::<u64>(&bytes[sign..][..8]).to_le();
        (lengths[at], signs[at]) = (length as i64, sign as i64);
    }
    let signs = i64x8::load_array(simd, signs);
    let lengths = i64x8::load_array(simd, lengths) - signs;
    // The last digit goes to the highest byte, and zeros lead.
    let shifts = ((i64x8::splat(simd, 8) - lengths) << 3) & 63;
    let words =
        (u64x8::load_array(simd, words) ^ u64::from_le_bytes([b'0'; 8])) << shifts.cast_unsigned();

    let (bytes, none): (u8x64<S>, _) = (words.bitcast(), u64x8::splat(simd, 0));
    let marks: u64x8<S> = bytes.simd_eq(mark ^ b'0').to_vector().bitcast();
    let others: u64x8<S> = bytes.saturating_sub(9).bitcast();
    let point = marks & u64::from_le_bytes([1; 8]);
    let is_whole = point.simd_eq(0);
    let before = is_whole.select(none, point - 1);
    let stray = (others & !marks) | (point & before);
    let fewest = is_whole.to_vector() + 2;
    let is_short = stray.simd_eq(0) & lengths.simd_ge(fewest) & lengths.simd_le(8);

    let digits = (words & !(before | marks)) | ((words & before) << 8);
    // A one in the mark's place reads as the power of ten that the digits after it stand for.
    let value = eight_digits(digits) / eight_digits(point).max(1.0);
    let value: f64x8<S> = (value.bitcast::<i64x8<S>>() | (signs << 63)).bitcast();
    is_short.select(value, f64x8::splat(simd, f64::NAN)).into()
}

/// Joins neighbouring digits into pairs, those into fours, and those into one number.
#[inline(always)]
fn eight_digits<S: Simd>(words: u64x8<S>) -> f64x8<S> {
    // Its lowest bits are those of a whole number that is added to it.
    const WHOLE: f64 = (1u64 << 52) as f64;
    let pairs = (words.bitcast::<u16x32<S>>() * (1 + (10 << 8))) >> 8;
    let fours = (pairs.bitcast::<u32x16<S>>() * (1 + (100 << 16))) >> 16;
    let first: u32x16<S> = fours * u64x8::splat(words.simd, 10_000).bitcast::<u32x16<S>>();
    let whole = first.bitcast::<u64x8<S>>() + (fours.bitcast::<u64x8<S>>() >> 32);
    (whole | WHOLE.to_bits()).bitcast::<f64x8<S>>() - WHOLE
}

#[cfg(test)]
mod tests {
    use onset::{Kernel, with_isa};
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_gives_the_bits_of_a_full_parse_for_just_the_short_numbers() {
        let (mut random, mut read) = (rand_pcg::Pcg64::seed_from_u64(0), 0);
        let letters = b"0123456789012345678901234567890123456789..,,--/:e \xB0\xFF";
        for mark in b".,".repeat(20_000) {
            let mut letter = |_| letters[random.random_range(0..letters.len())];
            let texts: [[u8; 9]; CELLS] = std::array::from_fn(|_| std::array::from_fn(&mut letter));
            let cells = texts.each_ref().map(|text| (text, random.random_range(0..11)));
            let expected = cells.map(|(text, length)| {
                let text = text.get(..length)?;
                let digits = text.strip_prefix(b"-").unwrap_or(text);
                let is_plain = digits.iter().all(|byte| byte.is_ascii_digit() || *byte == mark);
                let text = str::from_utf8(text).ok().filter(|_| is_plain && digits.len() <= 8)?;
                text.replace(',', ".").parse().ok().map(f64::to_bits)
            });
            for kernel in Kernel::available() {
                let found = with_isa!(kernel, isa => parse(isa, &cells, mark));
                assert_eq!(found.map(|value| (!value.is_nan()).then(|| value.to_bits())), expected);
            }
            read += expected.iter().flatten().count();
        }
        assert!(read > 50_000, "{read}");
    }
}
