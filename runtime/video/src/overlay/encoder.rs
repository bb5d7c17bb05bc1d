//! Writes pictures to a video file at a steady rate, each at its own time.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use onset::{Time, seconds};

use crate::program::{Program, ffmpeg};
use crate::{Picture, commands};

/// A longer pause between two pictures is cut to this many seconds.
const LONGEST_PAUSE: f64 = 60.0;

pub struct Encoder {
    ffmpeg: Program,
    rate: f64,
    /// The picture that is shown until the next.
    shown: Picture,
    origin: Time,
    /// How many of the video's pictures have been written or cut.
    count: f64,
}

impl Encoder {
    pub fn start(path: &Path, first: Picture, rate: f64) -> Result<Self, String> {
        let (mut command, size) = (ffmpeg(), format!("{}x{}", first.width, first.height));
        command.args(["-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", &size]);
        command.args(["-framerate", &rate.to_string(), "-i", "pipe:0"]);
        // Players want 4:2:0, which needs even sides.
        command.args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p"]);
        command.args(["-preset", "veryfast", "-y"]).arg(commands::file(path));
        let ffmpeg = Program::start(command.stdin(Stdio::piped()).stdout(Stdio::null()), |_| {})?;
        Ok(Self { ffmpeg, rate, origin: first.time, shown: first, count: 0.0 })
    }

    /// False if ffmpeg has gone; [`Encoder::finish`] then says why.
    pub fn push(&mut self, picture: Picture) -> bool {
        let due = (seconds(picture.time - self.origin) * self.rate).round();
        let repeats = (due - self.count).min(LONGEST_PAUSE * self.rate) as usize;
        let is_written = (0..repeats).all(|_| self.write());
        self.count = due;
        // A camera may come back with another size.
        let Picture { width, height, .. } = self.shown;
        self.shown = if (picture.width, picture.height) == (width, height) {
            picture
        } else {
            let pixels = picture.pixels.as_chunks().0;
            let at = |x, y| y * picture.height / height * picture.width + x * picture.width / width;
            Picture::painted(width, height, |x, y| pixels[at(x, y)])
        };
        is_written
    }

    fn write(&mut self) -> bool {
        self.ffmpeg
            .child
            .stdin
            .as_mut()
            .is_some_and(|input| input.write_all(&self.shown.pixels).is_ok())
    }

    pub fn finish(mut self) -> Result<(), String> {
        self.write();
        self.ffmpeg
            .wait()
            .map_or(Ok(()), |status| Err(self.ffmpeg.take_complaints().unwrap_or(status)))
    }
}
