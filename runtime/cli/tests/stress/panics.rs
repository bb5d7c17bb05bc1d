//! A panic in any thread ends the process. `failing.c` causes them in the program as it is.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::drive;
use crate::program::{Folder, Program, RECORDER, RUN, SERVE, driving, wait_for};

const SCAN: &str = "scan model.onset logs";

fn folder() -> Folder {
    // Every second is uncertain, so that clips are saved.
    let folder = Folder::new(driving(), &format!("{RECORDER}recorder.uncertain_below = 1"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stress/failing.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", source, "-o"]).arg(folder.path("failing.so"));
    assert!(compiler.status().unwrap().success());
    folder
}

fn start<'a>(folder: &'a Folder, arguments: &str, stderr: Option<Stdio>) -> Program<'a> {
    folder.start_with(60, "", arguments, |command| {
        command.env("LD_PRELOAD", folder.path("failing.so")).stdout(Stdio::null());
        stderr.into_iter().for_each(|stderr| _ = command.stderr(stderr));
    })
}

/// Gives each thread work, with the input open, until the program aborts.
fn assert_aborts(program: &mut Program) {
    let mut laps = 1..;
    let status = wait_for("it ends", || {
        let lap = laps.next()?;
        let _ = drive::write(program.child.stdin.as_mut()?, lap..lap + 1);
        program.metrics();
        program.child.try_wait().unwrap()
    });
    assert_eq!(status.signal(), Some(libc::SIGABRT), "{status}");
}

#[test]
fn a_panic_in_any_thread_aborts() {
    let folder = folder();
    std::fs::create_dir(folder.path("logs")).unwrap();
    drive::write(&mut std::fs::File::create(folder.path("logs/a.csv")).unwrap(), 0..1).unwrap();
    // The feature thread never calls the C library. The `onset` crate's tests make that one fail.
    let threads = [
        (RUN, &["onset", "capture", "inference", "metrics"][..]),
        (SERVE, &["onset", "capture", "inference", "metrics", "keeper", "log", "recorder"]),
        (SCAN, &["scan"]),
    ];
    for (arguments, name) in
        threads.iter().flat_map(|&(of, all)| all.iter().map(move |name| (of, *name)))
    {
        let fail = || folder.write(&format!("fail-{name}"), "");
        if arguments == SCAN {
            fail();
        }
        let mut program = start(&folder, arguments, None);
        if arguments != SCAN {
            drive::write(program.child.stdin.as_mut().unwrap(), 0..1).unwrap();
            program.metrics_when("it runs", |now| now["frames_total"] > 0.0);
            fail();
        }
        assert_aborts(&mut program);
        let name = if name == "onset" { "main" } else { name };
        assert!(program.stderr().contains(&format!("thread '{name}'")), "{arguments}");
    }
}

#[test]
fn a_panic_aborts_though_its_message_cannot_be_written() {
    let (folder, (mut full, _reader)) = (folder(), UnixStream::pair().unwrap());
    full.set_nonblocking(true).unwrap();
    while full.write(b".").is_ok() {}
    full.set_nonblocking(false).unwrap();
    folder.write("fail-keeper", "");
    let mut program = start(&folder, SERVE, Some(std::os::fd::OwnedFd::from(full).into()));
    let _ = drive::write(program.child.stdin.as_mut().unwrap(), 0..1);
    assert_aborts(&mut program);
}
