//! A DBC, and frames that are decoded by it.

#![no_main]

use onset_fuzz::{RULE, everything, parts, read, vehicle};

const LOG: &[u8] = include_bytes!("../seeds/can_log/drive.log");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [dbc, log] = parts(input);
    if let Ok(options) = vehicle(b"", dbc) {
        let _ = read(if log.is_empty() { LOG } else { log }, &RULE, everything(), &options);
    }
});
