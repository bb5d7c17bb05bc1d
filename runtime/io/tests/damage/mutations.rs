//! The fuzzer's seeds, with seeded damage.

use std::net::UdpSocket;
use std::path::Path;

use onset_io::csv::{Column, parse_time};
use onset_io::{
    Address, FileRule, Options, Pattern, Reader, TimeUnit, Wishes, label_studio, units,
};

use crate::{file, read, read_with, seed, vehicle};

#[path = "../../../../fuzz/src/damage.rs"]
mod damage;
#[path = "../../../../fuzz/src/parts.rs"]
mod parts;

use {damage::each_damaged, parts::parts};

#[test]
fn tables_and_arrays() {
    let bare =
        vehicle(b"[[files]]\ncolumns = ['a', 'b']\nrate = 20", &seed("dbc/car.dbc")).unwrap();
    each_damaged("table/", |bytes| drop((read(bytes), read_with(bytes, &bare))));
}

#[test]
fn logs_and_bags() {
    for seeds in ["can_log/", "mf4/", "mcap/"] {
        each_damaged(seeds, |bytes| drop(read(bytes)));
    }
}

#[test]
fn dbcs() {
    let usual = seed("can_log/drive.log");
    each_damaged("dbc/", |bytes| {
        let [dbc, log] = parts(bytes);
        let log = if log.is_empty() { &usual } else { log };
        let _ = vehicle(b"", dbc).and_then(|options| read_with(log, &options));
    });
}

#[test]
fn profiles() {
    let dbc = seed("dbc/car.dbc");
    each_damaged("text/profile", |bytes| {
        let [profile, recording] = parts(bytes.get(1..).unwrap_or_default());
        let _ = vehicle(profile, &dbc).and_then(|options| read_with(recording, &options));
    });
}

#[test]
fn exports() {
    each_damaged("text/export", |bytes| {
        let _ = label_studio::read(file(bytes.get(1..).unwrap_or_default()).path());
    });
}

#[test]
fn live_lines() {
    let bind = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (sender, address) = (bind(), bind().local_addr().unwrap());
    let inputs = [(format!("udp:{address}").into(), FileRule::default())];
    let mut reader =
        Reader::open_ruled(&inputs, Wishes::AllBut(Vec::new()), &Options::default()).unwrap();
    each_damaged("text/live", |bytes| {
        sender.send_to(bytes.get(1..).unwrap_or_default(), address).unwrap();
        let _ = reader.read(&mut Vec::new());
    });
}

#[test]
fn addresses_patterns_times_and_units() {
    for seeds in ["text/address", "text/pattern", "text/time", "text/unit"] {
        each_damaged(seeds, |bytes| {
            let [text, other] =
                parts(bytes.get(1..).unwrap_or_default()).map(String::from_utf8_lossy);
            let _ = Address::parse(Path::new(&*text));
            let _ = Pattern::try_from(text.to_string()).map(|it| it.blanks(&other).is_some());
            let _ = parse_time(text.as_bytes(), TimeUnit::S, Some(&other));
            let _ = units::conversion(Column::parse(&text).unit.as_deref(), Some(&other));
        });
    }
}
