//! What is lost outside the pipeline, when a reader stops: each loss is counted, and it recovers.

use std::io::{self, BufRead, BufReader};
use std::net::UdpSocket;
use std::thread;

use rustix::process::Signal;
use serde_json::Value;

use crate::drive::{self, LAP_FRAMES};
use crate::program::{Folder, SERVE, driving, wait_for};

/// The sum of the numbers that come after `words` in `text`.
fn sum_after(words: &str, text: &str) -> u64 {
    text.split(words)
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

#[test]
fn a_stopped_subscriber_and_a_blocked_log_hold_up_no_frame() {
    // Their events are more than a pipe and the log's queue hold.
    const LAPS: u64 = 100;
    let folder = Folder::new(driving(), "");
    drive::write(&mut std::fs::File::create(folder.path("drive.csv")).unwrap(), 0..LAPS).unwrap();
    let mut alone = folder.start("run model.onset drive.csv");
    let events = BufReader::new(alone.child.stdout.take().unwrap()).lines().count() as u64;

    let mut program = folder.start(SERVE);
    let stopped = program.connect("events");
    drive::write(program.child.stdin.as_mut().unwrap(), 0..LAPS).unwrap();
    let status = wait_for("all frames come", || {
        let status: Value = serde_json::from_reader(program.connect("status")).unwrap();
        (status["frames"] == LAPS * LAP_FRAMES - 1).then_some(status)
    });
    assert_eq!((&status["dropped_frames"], &status["dropped_subscribers"]), (&0.into(), &1.into()));
    let heard = io::read_to_string(stopped).unwrap();
    assert!(heard.ends_with("}\n"), "it is cut off between lines");
    let greeting = BufReader::new(program.connect("events")).lines().next().unwrap().unwrap();
    assert!(greeting.contains("digest"));

    let output = BufReader::new(program.child.stdout.take().unwrap());
    let reader = thread::spawn(|| output.lines().count() as u64);
    wait_for("the log catches up", || program.stderr().contains("lines that").then_some(()));
    assert!(program.end().success());
    let (stderr, printed) = (program.stderr(), reader.join().unwrap());
    let dropped = sum_after("warning: dropped ", &stderr);
    assert!(dropped >= status["dropped_lines"].as_u64().unwrap());
    // The log also names the bundle, and on a loaded machine may find the pipe silent.
    assert!(
        (events + 1..=events + 4).contains(&(printed + dropped)),
        "{events} {printed} {dropped}"
    );
}

#[test]
fn what_the_kernel_drops_is_counted_and_is_a_gap() {
    let folder = Folder::new(driving(), "");
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut program = folder.start(&format!("run model.onset udp:{port} --metrics 0"));
    let (socket, mut sent) = (UdpSocket::bind("127.0.0.1:0").unwrap(), 0);
    // Each has a garbled line, whose count tells how many came.
    let mut send = || {
        let packet = b"accelerator:1 brake:0 speed:9 steering_angle:0 yaw_rate:0\n1,2";
        sent += socket.send_to(packet, ("127.0.0.1", port)).map(|_| 1).unwrap();
    };
    let entry = || {
        let sockets = std::fs::read_to_string("/proc/net/udp").unwrap();
        sockets
            .lines()
            .find(|line| line.contains(&format!("0100007F:{port:04X} 0")))
            .map(str::to_owned)
    };
    wait_for("it listens", entry);
    let is_healthy = |send: &mut dyn FnMut(), wanted: f64| {
        send();
        (program.metrics()?["healthy"] == wanted).then_some(())
    };
    wait_for("it is healthy", || is_healthy(&mut send, 1.0));
    program.signal(Signal::STOP);
    wait_for("its socket overflows", || {
        (0..1000).for_each(|_| send());
        entry().filter(|entry| !entry.trim().ends_with(" 0"))
    });
    program.signal(Signal::CONT);
    wait_for("it says so", || program.stderr().contains("the kernel dropped").then_some(()));
    let frames = program.metrics_when("it answers", |_| true)["frames_total"];
    wait_for("it recovers", || {
        is_healthy(&mut send, 1.0)
            .filter(|()| program.metrics().is_some_and(|now| now["frames_total"] > frames + 1.0))
    });
    wait_for("all is read", || entry().filter(|entry| entry.contains(" 00000000:00000000 ")));
    program.signal(Signal::TERM);
    assert!(program.end().success());

    let stderr = program.stderr();
    let warnings = &stderr[stderr.find("warning").unwrap()..];
    assert_eq!(sum_after("skipped ", warnings) + sum_after("kernel dropped ", warnings), sent);
    assert!(io::read_to_string(program.child.stdout.take().unwrap()).unwrap().contains("no data"));
}
