//! The command lines that turn an address into raw pictures. No shell reads them.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::program::{FFMPEG, GSTREAMER, ffmpeg};
use crate::{Address, Mode};

/// The option that sets how stamps are kept. ffmpeg 5.1 renamed it, and JetPack has older ones.
static STAMPS: LazyLock<&str> = LazyLock::new(|| {
    let help = Command::new(FFMPEG).args(["-h", "long"]).stdin(Stdio::null()).output();
    let is_new = help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("-fps_mode"));
    if is_new { "-fps_mode" } else { "-vsync" }
});

/// A path that ffmpeg takes for a file, whatever it begins with.
pub(crate) fn file(path: &Path) -> OsString {
    [OsString::from("file:"), path.into()].into_iter().collect()
}

/// ffmpeg, writing each picture upright to standard output and its stamp, in microseconds, to the log.
pub(crate) fn decoder(address: &Address) -> Command {
    let mut command = ffmpeg();
    if !matches!(address, Address::File(_)) {
        // Long probing, and a thread for each picture, would delay a live stream.
        command.args(["-analyzeduration", "500000", "-fpsprobesize", "0", "-thread_type", "slice"]);
    }
    match address {
        Address::Pipe(path) if path == Path::new("-") => {
            command.args(["-protocol_whitelist", "pipe", "-i", "pipe:0"])
        }
        Address::File(path) | Address::Pipe(path) => {
            command.args(["-protocol_whitelist", "file", "-i"]).arg(file(path))
        }
        Address::V4l2(device, mode) => {
            if let Some(Mode { size: [width, height], rate }) = mode {
                command.args(["-video_size", &format!("{width}x{height}")]);
                command.args(rate.iter().flat_map(|rate| ["-framerate".into(), rate.to_string()]));
            }
            command.args(["-f", "v4l2", "-i"]).arg(device)
        }
        Address::Url(url) if url.starts_with("rtsp") => {
            command.args(["-rtsp_flags", "prefer_tcp", "-i", url])
        }
        // What a web server has stored would otherwise come faster than the live clock.
        Address::Url(url) if url.starts_with("http") => command.args(["-re", "-i", url]),
        // ffmpeg listens on every interface, whatever host a unicast URL names.
        Address::Url(url)
            if ["udp://127.0.0.1:", "udp://localhost:"].iter().any(|own| url.starts_with(own)) =>
        {
            command.args(["-localaddr", "127.0.0.1", "-i", url])
        }
        Address::Url(url) => command.args(["-i", url]),
        Address::Csi(..) | Address::Gstreamer(_) => {
            command.args(["-f", "matroska", "-i", "pipe:0"])
        }
    };
    // The stamps are then replaced by a count, so that ffmpeg drops and repeats no picture.
    command.args(["-map", "0:V:0", "-vf", "settb=1/1000000,showinfo=checksum=0,setpts=N"]);
    command.args([*STAMPS, "passthrough", "-enc_time_base", "1:1000000", "-threads", "1"]);
    command.args(["-pix_fmt", "rgb24", "-flush_packets", "1", "-f", "rawvideo", "pipe:1"]);
    command
}

/// GStreamer, writing raw pictures and their stamps for the decoder, if the address needs it.
pub(crate) fn feeder(address: &Address) -> Option<Command> {
    let pipeline = match address {
        Address::Gstreamer(pipeline) if pipeline.contains("filesrc") => {
            format!("{pipeline} ! identity sync=true")
        }
        Address::Gstreamer(pipeline) => pipeline.clone(),
        Address::Csi(sensor, mode) => {
            let [width, height] = mode.map_or([1280, 720], |mode| mode.size);
            let rate = mode.and_then(|mode| mode.rate).unwrap_or(30);
            format!(
                "nvarguscamerasrc sensor-id={sensor} ! \
                 video/x-raw(memory:NVMM),width={width},height={height},framerate={rate}/1 ! \
                 nvvidconv ! video/x-raw,format=I420"
            )
        }
        _ => return None,
    };
    let end =
        "! videoconvert ! video/x-raw,format=I420 ! matroskamux streamable=true ! fdsink fd=0";
    let mut command = Command::new(GSTREAMER);
    command.args(["-q", "--"]).args(pipeline.split_whitespace()).args(end.split(' '));
    Some(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(command: Command) -> String {
        command.get_args().map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_cameras_mode_reaches_its_driver() {
        let mode = Some(Mode { size: [640, 480], rate: Some(15) });
        let usb = line(decoder(&Address::V4l2("/dev/video2".into(), mode)));
        assert!(usb.contains("-video_size 640x480 -framerate 15 -f v4l2 -i /dev/video2"), "{usb}");
        let csi = line(feeder(&Address::Csi(1, mode)).unwrap());
        assert!(csi.contains(
            "sensor-id=1 ! video/x-raw(memory:NVMM),width=640,height=480,framerate=15/1 ! nvvidconv"
        ));
    }
}
