//! The small text formats. An input's first letter says which it is.

#![no_main]

use std::net::UdpSocket;
use std::path::Path;
use std::sync::LazyLock;

use onset::Channel;
use onset_fuzz::{DBC, MemoryFile, RULE, everything, parts, read, vehicle};
use onset_io::csv::{Column, key, parse_time};
use onset_io::{Address, Options, Pattern, Reader, TimeUnit, Wishes, label_studio, units};
use onset_store::{Folder, PublicKey, SecretKey, Store};
use tempfile::TempDir;

// These are private to their crates, or in one that is slow to build.
#[allow(dead_code)]
#[path = "../../runtime/io/src/bytes.rs"]
mod bytes;
#[allow(dead_code)]
#[path = "../../runtime/video/src/address.rs"]
mod camera;
#[allow(dead_code)]
#[path = "../../runtime/io/src/live/iio/element.rs"]
mod element;
#[allow(dead_code)]
#[path = "../../runtime/video/src/report.rs"]
mod report;

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [b'l', datagram @ ..] => live_lines(datagram),
    [b'p', rest @ ..] => profile(rest),
    [b's', state @ ..] => store(state),
    [b'e', export @ ..] => drop(label_studio::read(&MemoryFile::new(export).path())),
    [kind, rest @ ..] => {
        let [first, second] = parts(rest).map(String::from_utf8_lossy);
        short_text(*kind, &first, &second);
    }
    [] => {}
});

fn short_text(kind: u8, text: &str, other: &str) {
    match kind {
        // They are only parsed and printed. None is opened.
        b'a' => {
            let _ = Address::parse(Path::new(text)).map(|at| at.map(|at| at.to_string()));
            let _ = camera::Address::parse(Path::new(text)).map(|at| at.to_string());
            let _ = text.parse::<onset_io::outputs::can::Id>();
        }
        b'f' => {
            if let Ok(pattern) = Pattern::try_from(text.to_owned()) {
                let _ = (pattern.blanks(other), pattern.fits_end_of(Path::new(other)));
            }
        }
        b'i' => {
            if let Some(element) = element::Element::parse(text) {
                element.coding.number(element.raw(&[0xA5; 8]), element.bits);
            }
        }
        b'k' => drop((PublicKey::parse(text), SecretKey::parse(text))),
        b'r' => _ = report::Report::parse(text),
        b't' => {
            let format = Some(other).filter(|format| !format.is_empty());
            for unit in [TimeUnit::S, TimeUnit::Ns] {
                let _ = parse_time(text.as_bytes(), unit, format);
            }
        }
        b'u' => {
            let _ =
                (units::conversion(Column::parse(text).unit.as_deref(), Some(other)), key(text));
        }
        _ => {}
    }
}

/// Sends a datagram to a reader of this process, on a free port of loopback.
fn live_lines(datagram: &[u8]) {
    let bind = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (sender, address) = (bind(), bind().local_addr().unwrap());
    let input = (format!("udp:{address}").into(), RULE.clone());
    let Ok(mut reader) = Reader::open_ruled(&[input], everything(), &Options::default()) else {
        return;
    };
    sender.send_to(datagram, address).unwrap();
    let _ = (reader.read(&mut Vec::new()), reader.warnings());
}

/// A profile, and a recording that is read through it.
fn profile(input: &[u8]) {
    let [profile, recording] = parts(input);
    let Ok(options) = vehicle(profile, DBC) else { return };
    let channels = ["speed", "left", "x"].map(|name| Channel::periodic(name, 20.0));
    let wishes = if input.len().is_multiple_of(2) { everything() } else { Wishes::of(&channels) };
    let rule = options.vehicle.file_rules().first().unwrap_or(&RULE);
    if let Ok(census) = read(recording, rule, wishes, &options) {
        onset_io::draft_profile(&census, Some(&channels), &[]);
    }
    let _ = (*options.vehicle).clone().check(&channels, true);
}

/// A store's state, and what a service does with it.
fn store(state: &[u8]) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    std::fs::write(FOLDER.path().join("state.json"), state).unwrap();
    let Ok(mut state) = Store(Folder(FOLDER.path().into())).state() else { return };
    state.recover("boot");
    if let Some(active) = state.active.clone() {
        state.count_frames(&active, [1, 1], 100);
    }
    let _ = state.rejected.map(|rejection| rejection.bundle.to_string());
}
