//! An RTSP camera on loopback, which plays a file over the control connection.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::Stdio;
use std::time::Duration;

use crate::clips::{TRAINED, ffmpeg};

const DESCRIPTION: &str = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=clip\r\nt=0 0\r\n\
    m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n";

/// Plays each of `parts`, an input for ffmpeg, to one client and then hangs up. Returns the URL.
pub fn serve(parts: &'static [&str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("rtsp://viewer:secret@{}/clip", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (at, part) in parts.iter().enumerate() {
            std::thread::sleep(Duration::from_secs(2 * u64::from(at > 0)));
            drop(play(listener.accept().unwrap().0, part));
        }
    });
    url
}

fn play(mut client: TcpStream, input: &str) -> io::Result<()> {
    let mut lines = BufReader::new(client.try_clone()?).lines().map_while(Result::ok);
    loop {
        let request: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let number = request
            .iter()
            .find(|line| line.starts_with("CSeq"))
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let body = if request[0].starts_with("DESCRIBE") { DESCRIPTION } else { "" };
        write!(
            client,
            "RTSP/1.0 200 OK\r\n{number}\r\nSession: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        )?;
        if request[0].starts_with("PLAY") {
            break;
        }
    }
    let [packets, control] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    packets.set_read_timeout(Some(Duration::from_millis(200)))?;
    let to = format!("rtp://{}?rtcpport={}", packets.local_addr()?, control.local_addr()?.port());
    let arguments = format!("-re {input} -c copy -bsf:v h264_mp4toannexb -f rtp {to}");
    let mut sender =
        ffmpeg(&TRAINED, &arguments).stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    let (mut packet, mut sent) = ([0; 2048], Ok(()));
    while sent.is_ok() && sender.try_wait()?.is_none() {
        if let Ok(length) = packets.recv(&mut packet) {
            sent = client
                .write_all(&[b"$\0", &(length as u16).to_be_bytes(), &packet[..length]].concat());
        }
    }
    drop(sender.kill().and(sender.wait()));
    sent
}
