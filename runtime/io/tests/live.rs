//! Sensors that print lines, on a pseudo-terminal and on loopback.

use std::io::Write;
use std::net::UdpSocket;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use onset_io::{FileRule, Options, Reader, Value, Wish, Wishes};
use rustix::pty;

struct Listener {
    reader: Reader,
    log: Arc<Mutex<Vec<String>>>,
}

impl Listener {
    fn open(address: &str, rule: FileRule) -> Self {
        let log = Arc::<Mutex<Vec<String>>>::default();
        let shared = log.clone();
        let options = Options {
            notify: Some(Arc::new(move |line| shared.lock().unwrap().push(line))),
            ..Options::default()
        };
        let wishes = Wishes::These(["x", "y"].map(Wish::named).into());
        Self {
            reader: Reader::open_ruled(&[(address.into(), rule)], wishes, &options).unwrap(),
            log,
        }
    }

    /// Reads until there have been `count` values for which `counts` holds, and returns those.
    fn take(&mut self, count: usize, counts: fn(&Value) -> bool) -> Vec<Value> {
        let (mut values, start) = (Vec::new(), Instant::now());
        while values.len() < count {
            assert!(start.elapsed() < Duration::from_secs(20), "{values:?}");
            self.reader.read(&mut values).unwrap();
            values.retain(counts);
        }
        values
    }

    fn numbers(&mut self, count: usize) -> Vec<(u32, f64)> {
        self.take(count, Value::is_sample).iter().map(|value| (value.signal, value.value)).collect()
    }

    fn ticks(&mut self, count: usize) -> Vec<Value> {
        self.take(count, |value| value.signal == Value::TICK)
    }
}

/// A listener on a free port of loopback, and a socket that sends to it.
fn on_udp(rule: FileRule) -> (Listener, UdpSocket) {
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    sender.connect(("127.0.0.1", port)).unwrap();
    (Listener::open(&format!("udp:{port}"), rule), sender)
}

/// Plugs a new pseudo-terminal in at `link`, and returns the sensor's end.
fn plug_in(link: &Path) -> std::fs::File {
    let sensor = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    pty::unlockpt(&sensor).unwrap();
    std::os::unix::fs::symlink(pty::ptsname(&sensor, Vec::new()).unwrap().to_str().unwrap(), link)
        .unwrap();
    sensor.into()
}

#[test]
fn each_form_of_line_gives_the_same() {
    let columns = FileRule { columns: Some(vec!["y".into(), "x".into()]), ..FileRule::default() };
    let forms = [
        ("y:2,x:1.5", FileRule::default()),
        ("y:2\nx:\nX:1.5", FileRule::default()),
        ("y,x\nPlease wait\nready\n2,1.5", FileRule::default()),
        ("x,y\n,2\nError, retrying\ny,x\n,1.5", FileRule::default()),
        ("Y = 2  X = 1.5\r\n", FileRule::default()),
        (r#"{"id": "imu", "y": 2, "x": 1.5}"#, FileRule::default()),
        ("Sensor found\nY (g);x\n2;1.5", FileRule::default()),
        ("7\n2 1.5\n", columns),
    ];
    for (lines, rule) in forms {
        let (mut listener, sender) = on_udp(rule);
        sender.send(lines.as_bytes()).unwrap();
        assert_eq!(listener.numbers(2), [(1, 2.0), (0, 1.5)], "{lines}");
    }
}

#[test]
fn a_silent_source_still_ticks_and_is_told_once() {
    let (mut listener, sender) = on_udp(FileRule::default());
    let ticks = listener.ticks(30);
    assert!(ticks[29].time - ticks[0].time > onset::SECOND);
    sender.send(b"x:1").unwrap();
    listener.numbers(1);
    let log = listener.log.lock().unwrap();
    assert!(
        matches!(&log[..], [gone, back] if gone.contains("silent") && back.contains("coming again")),
        "{log:?}"
    );
}

#[test]
fn an_unplugged_sensor_is_a_gap_and_resumes_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("imu");
    let mut sensor = plug_in(&link);
    let mut listener =
        Listener::open(&format!("serial:{}@921600", link.display()), FileRule::default());
    // The first line may have lost its start.
    sensor.write_all(b"x:23\nx:1\n").unwrap();
    assert_eq!(listener.numbers(1), [(0, 1.0)]);
    std::fs::remove_file(&link).unwrap();
    drop(sensor);
    listener.take(1, |value| value.signal == Value::GAP);
    listener.ticks(12);
    let mut sensor = plug_in(&link);
    listener.ticks(12);
    sensor.write_all(b"x:34\ny:2\n").unwrap();
    assert_eq!(listener.numbers(1), [(1, 2.0)]);
    assert_eq!(listener.log.lock().unwrap().len(), 2);
}
