//! How a video or a camera is named on the command line.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use onset::is_video;
use onset_io::{Error, Result};

const SCHEMES: [&str; 8] = ["rtsp", "rtsps", "rtmp", "http", "https", "srt", "tcp", "udp"];

/// What a camera is asked for, as in `1280x720/30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    /// Its width and height.
    pub size: [u32; 2],
    /// Its pictures a second.
    pub rate: Option<u32>,
}

impl Mode {
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.parse().ok().filter(|&number| number > 0);
        let (size, rate) = match text.split_once('/') {
            Some((size, rate)) => (size, Some(number(rate)?)),
            None => (text, None),
        };
        let (width, height) = size.split_once('x')?;
        Some(Self { size: [number(width)?, number(height)?], rate })
    }
}

/// Where pictures come from. It prints without a URL's password or query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A file.
    File(PathBuf),
    /// A named pipe, or `-` for standard input.
    Pipe(PathBuf),
    /// `/dev/video0`, or `v4l2:/dev/video0@1280x720/30`.
    V4l2(PathBuf, Option<Mode>),
    /// `rtsp://host/path`, or another stream on a network.
    Url(String),
    /// `csi:0` or `csi:0@1920x1080/30`, on a Jetson.
    Csi(u32, Option<Mode>),
    /// `gst:PIPELINE`, which ends in raw video.
    Gstreamer(String),
}

impl Address {
    /// Takes whatever names no camera or pipe for a file.
    pub fn parse(input: &Path) -> Result<Self> {
        let kind = input.metadata().map(|metadata| metadata.file_type()).ok();
        let text = input.to_str().filter(|_| kind.is_none()).unwrap_or_default();
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let with_mode = || match rest.rsplit_once('@') {
            Some((camera, mode)) => Some((camera, Some(Mode::parse(mode)?))),
            None => Some((rest, None)),
        };
        let (address, example) = match scheme {
            _ if input == "-" || kind.is_some_and(|kind| kind.is_fifo()) => {
                return Ok(Self::Pipe(input.into()));
            }
            _ if ["/dev/video", "/dev/v4l/"]
                .iter()
                .any(|dev| input.to_string_lossy().starts_with(dev)) =>
            {
                return Ok(Self::V4l2(input.into(), None));
            }
            "v4l2" => (
                with_mode().map(|(device, mode)| Self::V4l2(device.into(), mode)),
                "v4l2:/dev/video0@1280x720/30",
            ),
            "csi" => (
                with_mode().and_then(|(id, mode)| Some(Self::Csi(id.parse().ok()?, mode))),
                "csi:0@1280x720/30",
            ),
            "gst" => (Some(Self::Gstreamer(rest.into())), "gst:videotestsrc is-live=true"),
            _ if SCHEMES.contains(&scheme) && rest.starts_with("//") => {
                return Ok(Self::Url(text.into()));
            }
            _ if rest.starts_with("//") => {
                return Err(Error::new(
                    Self::Url(text.into()),
                    format!("a URL starts with one of {}", SCHEMES.join(", ")),
                ));
            }
            _ => return Ok(Self::File(input.into())),
        };
        let address = address.filter(|_| !rest.trim().is_empty());
        address.ok_or_else(|| Error::new(input.display(), format!("write it as in {example}")))
    }

    /// The video among a recording's `inputs`, and the others.
    pub fn among(inputs: &[PathBuf]) -> Result<(Self, Vec<PathBuf>)> {
        let mut all = inputs.iter().map(|input| Self::parse(input)).collect::<Result<Vec<_>>>()?;
        let positions =
            |test: fn(&Self) -> bool| (0..all.len()).filter(|&at| test(&all[at])).collect();
        let named: Vec<usize> = positions(|address| match address {
            Self::File(path) | Self::Pipe(path) => is_video(path),
            _ => true,
        });
        let pipes: Vec<usize> = positions(|address| matches!(address, Self::Pipe(_)));
        let at = match (&named[..], &pipes[..]) {
            ([at], _) | ([], [at]) => *at,
            _ if all.len() == 1 => 0,
            _ => {
                let names: Vec<_> = all.iter().map(Self::to_string).collect();
                let cause = format!(
                    "the model reads one video or camera, but {} of these are",
                    named.len()
                );
                return Err(Error::new(names.join(", "), cause));
            }
        };
        Ok((all.remove(at), [&inputs[..at], &inputs[at + 1..]].concat()))
    }

    /// Whether it is on the live clock, and may go away and come back.
    pub fn is_camera(&self) -> bool {
        !matches!(self, Self::File(_) | Self::Pipe(_))
    }

    /// A program's `message` about this address, with no password.
    pub(crate) fn conceal(&self, message: &str) -> String {
        match self {
            Self::Url(url) => conceal(&message.replace(url, &self.to_string())),
            _ => conceal(message),
        }
    }
}

/// `text` with only the scheme, the host and the path of each URL.
fn conceal(text: &str) -> String {
    let concealed = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else { return word.into() };
        // A password may be before the host, or among parameters in the query or the path.
        let place = rest.rsplit('@').next().and_then(|it| it.split(['?', '&', '=', ';']).next());
        format!("{scheme}://{}", place.unwrap_or_default())
    };
    text.split(' ').map(concealed).collect::<Vec<String>>().join(" ")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipe(path) if path == Path::new("-") => f.write_str("standard input"),
            Self::File(path) | Self::Pipe(path) | Self::V4l2(path, _) => path.display().fmt(f),
            // One word, even if its password has a space.
            Self::Url(url) => f.write_str(&conceal(&url.replace(' ', "%20"))),
            Self::Csi(sensor, _) => write!(f, "csi:{sensor}"),
            Self::Gstreamer(pipeline) => {
                write!(f, "gst:{}", conceal(pipeline.split_whitespace().next().unwrap_or_default()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        Address::parse(Path::new(text))
    }

    #[test]
    fn cameras_are_told_from_files() {
        let mode = Some(Mode { size: [640, 480], rate: Some(15) });
        assert_eq!(parse("v4l2:/dev/a@640x480/15").unwrap(), Address::V4l2("/dev/a".into(), mode));
        assert_eq!(parse("csi:1").unwrap(), Address::Csi(1, None));
        assert_eq!(parse("12:30.mp4").unwrap(), Address::File("12:30.mp4".into()));
        for bad in ["csi:front", "csi:0@big", "v4l2:", "gst: "] {
            assert!(parse(bad).unwrap_err().to_string().contains("write it as in"), "{bad}");
        }
    }

    #[test]
    fn a_password_is_never_printed() {
        let url = "rtsp://me:s@cret@127.0.0.1:8554/door?token=secret";
        let message = parse(url).unwrap().conceal(&format!("{url}: refused"));
        assert_eq!(message, "rtsp://127.0.0.1:8554/door: refused");
        let pipeline = parse(&format!("gst:{url} ! decodebin")).unwrap();
        assert_eq!(pipeline.to_string(), "gst:rtsp://127.0.0.1:8554/door");
        assert!(!pipeline.conceal(&format!("could not open \"{url}\"")).contains("cret"));
    }

    #[test]
    fn the_video_is_found_in_any_position() {
        let among =
            |names: &[&str]| Address::among(&names.iter().map(Into::into).collect::<Vec<_>>());
        let (video, others) = among(&["can:can0", "csi:0", "udp:5005"]).unwrap();
        assert_eq!(
            (video, others),
            (Address::Csi(0, None), vec!["can:can0".into(), "udp:5005".into()])
        );
        assert_eq!(among(&["-", "a.MP4"]).unwrap().0, Address::File("a.MP4".into()));
        assert_eq!(among(&["imu.csv", "-"]).unwrap().0, Address::Pipe("-".into()));
        assert!(among(&["a.mp4", "b.mp4"]).unwrap_err().to_string().contains("2 of these"));
    }
}
