//! ROS 2 bags, with their message definitions and their CDR.

#![no_main]

use onset_fuzz::read_log;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(b"\x89MCAP") {
        read_log(input);
    }
});
