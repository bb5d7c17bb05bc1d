//! Starts the program in a folder of its own, and looks at it from outside.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use onset::{Bundle, Release};
use onset_store::SecretKey;
use rustix::process::{Pid, Signal, kill_process};

use crate::drive::MODELS;

const ONSET: &str = env!("CARGO_BIN_EXE_onset");
const PATIENCE: Duration = Duration::from_secs(30);

pub const RUN: &str = "run model.onset - --frames --json --metrics 0";
pub const SERVE: &str = "serve --config onset.toml";

const CONFIG: &str = r#"
inputs = ["-"]
store = "store"
events = "events"
status = "status"
boards = "boards"
step_budget = 1
output.metrics = "0"
"#;
pub const RECORDER: &str = "recorder.folder = \"clips\"\nrecorder.quota_mb = 3\n";

pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn driving() -> Bundle {
    Bundle::open(format!("{MODELS}/driving.onset")).unwrap()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    /// With `bundle` as `model.onset` and installed, and these further lines in the config.
    pub fn new(bundle: Bundle, config: &str) -> Self {
        let (folder, key) = (Self(tempfile::tempdir().unwrap()), SecretKey::generate().unwrap());
        let release = Release { name: "driving".into(), number: 1, boards: Vec::new() };
        folder.write("model.onset", key.sign(bundle, release).unwrap().to_bytes());
        folder.write("fleet.pub", key.public().to_text());
        folder.write("onset.toml", CONFIG);
        for line in ["trust fleet.pub", "install model.onset"] {
            assert!(folder.start(&format!("{line} --config onset.toml")).end().success());
        }
        folder.write("onset.toml", format!("{CONFIG}{config}"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn start(&self, arguments: &str) -> Program<'_> {
        self.start_with(60, "", arguments, |_| {})
    }

    /// Starts it under the command `wrapper`. It is killed after `seconds`, even if the test was.
    pub fn start_with(
        &self,
        seconds: u64,
        wrapper: &str,
        arguments: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Program<'_> {
        let _ = fs::remove_file(self.path("pid"));
        let script = format!("ulimit -c 0; echo $$ >pid; exec {wrapper} \"$0\" {arguments}");
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", &seconds.to_string(), "sh", "-c", &script, ONSET]);
        command.current_dir(&self.0).stdin(Stdio::piped()).stdout(Stdio::piped());
        adjust(command.stderr(fs::File::create(self.path("stderr")).unwrap()));
        let child = command.spawn().unwrap();
        let pid = || fs::read_to_string(self.path("pid")).ok()?.strip_suffix('\n')?.parse().ok();
        Program { folder: self, child, pid: wait_for("it starts", pid) }
    }
}

pub struct Program<'a> {
    folder: &'a Folder,
    /// The `timeout` around it, whose pipes and exit status are its own.
    pub child: Child,
    pid: i32,
}

/// The figures of `/metrics`, by their names after `onset_`.
pub type Metrics = BTreeMap<String, f64>;

impl Program<'_> {
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_raw(self.pid).unwrap(), signal);
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path("stderr")).unwrap()
    }

    fn fact(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap()
    }

    /// A figure of its memory, such as `VmRSS`.
    pub fn megabytes(&self, name: &str) -> f64 {
        let status = self.fact("status");
        let figure = status.split_once(name).unwrap().1.split_whitespace().nth(1).unwrap();
        figure.parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = self.fact("stat");
        let ticks = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap());
        ticks.sum::<f64>() / 100.0
    }

    pub fn metrics(&self) -> Option<Metrics> {
        let stderr = self.stderr();
        let address = stderr.split_once("http://")?.1.split_once('/')?.0;
        let mut server = TcpStream::connect(address).ok()?;
        server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
        let page = io::read_to_string(server).ok()?;
        let figures = page.lines().filter_map(|line| line.strip_prefix("onset_")?.rsplit_once(' '));
        let metrics = figures.map(|(name, figure)| (name.into(), figure.parse().unwrap()));
        Some(metrics.collect()).filter(|metrics: &Metrics| !metrics.is_empty())
    }

    pub fn metrics_when(&self, what: &str, mut holds: impl FnMut(&Metrics) -> bool) -> Metrics {
        wait_for(what, || self.metrics().filter(&mut holds))
    }

    pub fn connect(&self, socket: &str) -> UnixStream {
        wait_for("it listens", || UnixStream::connect(self.folder.path(socket)).ok())
    }

    /// Closes its input, and waits until it has ended.
    pub fn end(&mut self) -> ExitStatus {
        self.child.stdin = None;
        wait_for("it ends", || self.child.try_wait().unwrap())
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
        if std::thread::panicking() {
            eprintln!("its stderr:\n{}", self.stderr());
        }
    }
}
