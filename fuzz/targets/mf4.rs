//! MDF 4 bus logs.

#![no_main]

use onset_fuzz::read_log;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(b"MDF     ") || input.starts_with(b"UnFinMF ") {
        read_log(input);
    }
});
