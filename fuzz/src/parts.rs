//! Several files in one input.

/// The parts of an input that holds several files, between lines of `%%`. Missing ones are empty.
pub fn parts<const N: usize>(mut input: &[u8]) -> [&[u8]; N] {
    const BREAK: &[u8] = b"\n%%\n";
    std::array::from_fn(|_| {
        let end = input.windows(BREAK.len()).position(|window| window == BREAK);
        let (part, rest) = input.split_at(end.unwrap_or(input.len()));
        input = rest.get(BREAK.len()..).unwrap_or_default();
        part
    })
}
