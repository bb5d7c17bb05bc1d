//! CSV files and NumPy arrays.

#![no_main]

use std::sync::LazyLock;

use onset::Channel;
use onset_fuzz::{RULE, everything, read};
use onset_io::{FileRule, Options, Wishes};

/// For a file that does not say enough of itself.
static STATED: LazyLock<[FileRule; 2]> = LazyLock::new(|| {
    let columns = Some(vec!["speed".into(), "yaw_rate".into()]);
    [
        FileRule { columns, rate: Some(20.0), ..RULE.clone() },
        FileRule { time_format: Some("%d/%m/%Y %H:%M:%S%.f".into()), ..RULE.clone() },
    ]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The length makes the choices, so that an input stays a file that `onset` takes.
    let speed = Channel { unit: Some("m/s".into()), ..Channel::periodic("speed", 20.0) };
    let wishes = if input.len().is_multiple_of(2) { everything() } else { Wishes::of(&[speed]) };
    let options = Options::default();
    if read(input, &RULE, wishes.clone(), &options).is_err() {
        let _ = read(input, &STATED[input.len() / 2 % 2], wishes, &options);
    }
});
