//! What the outputs refuse. `tests/interfaces` reads what they write with other projects' readers.

use std::io::Write;
use std::process::Stdio;

use crate::programs::*;
use crate::service::wait_until;

#[test]
fn an_mcap_file_is_neither_overwritten_nor_left_empty() {
    let folder = Folder::new();
    folder.refuses("onset run DRIVING absent.csv --mcap run.mcap", &["absent.csv"]);
    folder.run("onset run DRIVING DRIVE --mcap run.mcap");
    let written = folder.read("run.mcap");
    folder.refuses("onset run DRIVING DRIVE --mcap run.mcap", &["run.mcap", "exists"]);
    assert!(folder.read("run.mcap") == written && written.ends_with(b"\x89MCAP0\r\n"));
}

#[test]
fn an_mcap_file_is_written_while_its_source_is_silent() {
    let folder = Folder::new();
    let mut run = folder.command("onset run DRIVING - --mcap run.mcap");
    let mut run = run.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    run.stdin.as_mut().unwrap().write_all(&folder.read(DRIVE)[..2000]).unwrap();
    wait_until("a chunk", || folder.path("run.mcap").metadata().is_ok_and(|it| it.len() > 2000));
    assert!(run.wait().unwrap().success());
}

#[test]
fn a_password_is_not_printed() {
    for input in ["rtsp://me:secret@127.0.0.1:1/x", "gst:rtsp://me:secret@127.0.0.1:1/x"] {
        for line in [format!("onset signals {input}"), format!("onset run DRIVING {input}")] {
            let told = Folder::new().command(&line).output().unwrap().stderr;
            let told = String::from_utf8(told).unwrap();
            assert!(told.contains("camera") && !told.contains("secret"), "{told}");
        }
    }
}

#[test]
fn a_place_that_is_written_wrongly_gets_an_example() {
    let folder = Folder::new();
    folder.refuses("onset run DRIVING DRIVE --can-out nosuchbus", &["can0:0x6A0"]);
    folder.refuses("onset run DRIVING DRIVE --can-out nosuchbus:600", &["as in 0x6A0"]);
    folder.refuses("onset run DRIVING DRIVE --can-out nosuchbus:0x600", &["can:nosuchbus"]);
    folder.refuses("onset run DRIVING DRIVE --metrics http", &["as in 9464"]);
    folder.refuses("onset run DRIVING ros:imu", &["ros:/imu/data"]);
}

#[test]
fn a_port_in_use_is_an_error() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("onset run DRIVING DRIVE --metrics {}", taken.local_addr().unwrap().port());
    Folder::new().refuses(&line, &["metrics at", "in use"]);
}

#[test]
fn the_default_build_says_how_to_get_ros() {
    for line in ["onset run DRIVING ros:/imu", "onset run DRIVING DRIVE --ros-out /onset"] {
        Folder::new().refuses(line, &["--features ros"]);
    }
}
