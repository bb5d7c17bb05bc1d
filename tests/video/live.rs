//! Running on streams that come in real time.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use crate::clips::*;
use crate::programs::{Folder, number, of_type};
use crate::rtsp;

/// A run's lines, when each came by the wall clock, and its log. Ctrl-C ends it once it has said `enough`.
fn watch(
    command: &mut Command,
    enough: impl Fn(&[Value]) -> bool,
) -> (Vec<Value>, Vec<f64>, String) {
    let mut run = command
        .args(["--frames", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut lines, mut times, mut is_stopped) = (Vec::new(), Vec::new(), false);
    let deadline = Instant::now() + Duration::from_secs(60);
    for line in BufReader::new(run.stdout.take().unwrap()).lines() {
        lines.push(serde_json::from_str(&line.unwrap()).unwrap());
        times.push(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
        if !is_stopped && (enough(&lines) || Instant::now() > deadline) {
            let signal =
                Command::new("sh").args(["-c", "kill -INT $0", &run.id().to_string()]).status();
            is_stopped = signal.unwrap().success();
        }
    }
    let ended = run.wait_with_output().unwrap();
    let log = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.success(), "{log}");
    (lines, times, log)
}

#[test]
fn a_paced_stream_gives_the_files_events_as_they_happen() {
    let mut sender = ffmpeg(&TRAINED, "-re -i test.mp4 -c copy -f mpegts -");
    let mut sender = sender.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let mut run = TRAINED.command("onset run model.onset - --overlay paced.mkv");
    let (lines, times, _) = watch(run.stdin(sender.stdout.take().unwrap()), |_| false);
    assert!(sender.wait().unwrap().success());
    assert_eq!((starts(&lines), healths(&lines)), (vec!["right", "left"], vec!["ok"]));
    let first = lines.iter().position(|line| line["type"] == "start").unwrap();
    assert!((2.0..2.9).contains(&number(&lines[first]["t"])));
    assert!(times[times.len() - 1] - times[first] > 4.0, "the start waited for the stream's end");
    let pixels =
        ffmpeg(&TRAINED, "-i paced.mkv -pix_fmt gray -f rawvideo -").output().unwrap().stdout;
    assert!((270..=310).contains(&(pixels.len() / 128 / 96)), "ten seconds at 30 a second");
}

#[test]
fn an_rtsp_camera_that_goes_away_shows_in_health_and_is_found_again() {
    let mut run = TRAINED.command("onset run model.onset");
    run.arg(rtsp::serve(&["-t 5 -i test.mp4", "-ss 4 -i test.mp4"]));
    let (lines, _, log) = watch(&mut run, |lines| starts(lines).len() == 2);
    assert_eq!(starts(&lines), ["right", "left"]);
    assert!(healths(&lines).ends_with(&["ok", "camera stale", "ok"]), "{:?}", healths(&lines));
    assert!(
        log.contains("waiting for it") && log.contains("coming again") && !log.contains("secret"),
        "{log}"
    );
}

#[test]
fn a_backbone_that_is_behind_drops_pictures_and_stays_current() {
    // No backbone takes two milliseconds, so this one is always behind.
    let folder = Folder::new();
    folder.write("data/a.labels.csv", labels(".r", direction));
    clip(&folder, "data/a", ".r", 0);
    folder.write("recipe.toml", recipe(""));
    folder.run("onset-train fit recipe.toml --out model.onset --fps 500 --steps 1");
    let mut run = folder.command("onset run model.onset");
    run.arg("gst:videotestsrc is-live=true pattern=ball ! video/x-raw,width=64,height=48,framerate=250/1");
    let (lines, times, log) = watch(&mut run, |lines| of_type(lines, "frame").len() >= 2500);
    let last = lines.iter().rposition(|line| line["type"] == "frame").unwrap();
    assert!(times[last] - number(&lines[last]["t"]) < 1.0, "results lag by more than a second");
    assert!(log.contains("the backbone was behind the camera"), "{log}");
}

#[test]
fn a_live_camera_and_a_live_sensor_fuse_and_fail_apart() {
    let folder = Folder::new();
    let rows: String = (0..200).map(|at| format!("{},{}\n", at as f64 / 50.0, at % 7)).collect();
    folder.write("data/a.csv", format!("time,load\n{rows}"));
    folder.write("data/a.labels.csv", labels(".r", direction));
    clip(&folder, "data/a", ".r", 0);
    folder.write("recipe.toml", recipe("backbone = \"none\""));
    folder.run("onset-train fit recipe.toml --out model.onset --steps 1");
    folder.refuses("onset run model.onset gst:videotestsrc data/a.csv", &["share no clock"]);

    let [sender, free] = [(); 2].map(|()| std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = free.local_addr().unwrap();
    drop(free);
    let mut run = folder.command(&format!("onset run model.onset udp:{address}"));
    run.arg("gst:videotestsrc is-live=true pattern=ball");
    let is_sending = std::sync::atomic::AtomicBool::new(true);
    let lines = std::thread::scope(|scope| {
        let order = std::sync::atomic::Ordering::Relaxed;
        let is_sending = &is_sending;
        scope.spawn(move || {
            for at in (0..3000).take_while(|_| is_sending.load(order)) {
                drop(sender.send_to(format!("{{\"load\":{}}}\n", at % 7).as_bytes(), address));
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let enough = |lines: &[Value]| {
            is_sending.fetch_and(healths(lines).last() != Some(&"ok"), order);
            healths(lines).last() == Some(&"load stale")
        };
        watch(&mut run, enough).0
    });
    assert!(healths(&lines).ends_with(&["ok", "load stale"]), "{:?}", healths(&lines));
}
