//! The programs that decode and encode, as children that never outlive their use.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub(crate) const FFMPEG: &str = "ffmpeg";
pub(crate) const GSTREAMER: &str = "gst-launch-1.0";
/// The complaints that are kept. The first ones name the cause.
const KEPT: usize = 3;

pub(crate) struct Program {
    pub child: Child,
    complaints: Arc<Mutex<Vec<String>>>,
    listener: Option<JoinHandle<()>>,
}

/// ffmpeg, with each line of its log marked with its level.
pub(crate) fn ffmpeg() -> Command {
    let mut command = Command::new(FFMPEG);
    command.args(["-hide_banner", "-nostdin", "-nostats", "-loglevel", "repeat+level+info"]);
    command.env("AV_LOG_FORCE_NOCOLOR", "1");
    command
}

impl Program {
    /// Starts `command`, and passes `each` the lines of its log that are no complaints.
    pub fn start(
        command: &mut Command,
        mut each: impl FnMut(&str) + Send + 'static,
    ) -> Result<Self, String> {
        let name = command.get_program().to_string_lossy().into_owned();
        // In a group of its own, Ctrl-C does not reach it, so an overlay is still finished.
        let started = command.stderr(Stdio::piped()).process_group(0).spawn();
        let mut child = started.map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                let package = if name == GSTREAMER { "gstreamer1.0-tools" } else { FFMPEG };
                format!("video needs the program {name}, which is not on the PATH; install the package {package}")
            }
            _ => format!("{name} does not start: {error}"),
        })?;
        let log = child.stderr.take().expect("it was piped");
        let complaints = Arc::new(Mutex::new(Vec::new()));
        let heard = complaints.clone();
        let listener = std::thread::spawn(move || {
            for line in lines(log) {
                match (complaint(&line), heard.lock()) {
                    (Some(complaint), Ok(mut heard))
                        if heard.len() < KEPT && !heard.contains(&complaint) =>
                    {
                        heard.push(complaint)
                    }
                    (Some(_), _) => {}
                    (None, _) => each(&line),
                }
            }
        });
        Ok(Self { child, complaints, listener: Some(listener) })
    }

    /// Its errors since the last call, in one line.
    pub fn take_complaints(&mut self) -> Option<String> {
        let complaints = std::mem::take(&mut *self.complaints.lock().ok()?);
        (!complaints.is_empty()).then(|| complaints.join("; "))
    }

    /// Waits for its end and for all of its log. Returns how it ended, unless it succeeded.
    pub fn wait(&mut self) -> Option<String> {
        let status = self.child.wait();
        drop(self.listener.take().map(JoinHandle::join));
        match status {
            Ok(status) => (!status.success()).then(|| status.to_string()),
            Err(error) => Some(error.to_string()),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn lines(log: impl Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// The text of an error of either program. ffmpeg's lines begin with their origins and their level.
fn complaint(line: &str) -> Option<String> {
    let mut text =
        line.strip_prefix("ERROR: ").or(line.strip_prefix("WARNING: erroneous pipeline: "));
    let mut rest = line;
    while text.is_none() {
        let (tag, after) = rest.strip_prefix('[')?.split_once("] ")?;
        match tag {
            "error" | "fatal" => text = Some(after),
            "info" | "warning" => return None,
            _ => rest = after,
        }
    }
    // The count that stands for the stamps starts again when the pictures change size, and none is lost.
    let is_fault = |text: &String| !text.is_empty() && !text.contains("increasing dts to muxer");
    Some(text?.trim().replace(char::is_control, " ")).filter(is_fault)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_are_complaints() {
        assert_eq!(
            complaint("[mov @ 0x1] [error] moov atom not found").unwrap(),
            "moov atom not found"
        );
        assert_eq!(complaint("WARNING: erroneous pipeline: no element").unwrap(), "no element");
        assert_eq!(complaint("[info] [error] a title"), None);
        assert_eq!(complaint("[Parsed_showinfo_1 @ 0x1] [info] n: 0"), None);
    }
}
