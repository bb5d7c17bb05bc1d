//! candump, ASC and BLF logs.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| onset_fuzz::read_log(input));
