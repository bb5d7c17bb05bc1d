//! As much HTTP as a scrape needs, for one client at a time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

/// How long one client may keep the next waiting.
const PATIENCE: Duration = Duration::from_secs(2);

/// Answers with `page` until that gives `None`.
pub(super) fn serve(listener: &TcpListener, page: impl Fn() -> Option<String>) {
    for client in listener.incoming() {
        match (client, page()) {
            (_, None) => return,
            // A client that leaves early harms only itself.
            (Ok(client), Some(page)) => drop(answer(client, &page)),
            // As when the process has no file descriptor left.
            (Err(_), _) => std::thread::sleep(PATIENCE),
        }
    }
}

fn answer(mut client: TcpStream, page: &str) -> io::Result<()> {
    let (start, mut request, mut length) = (Instant::now(), [0; 8192], 0);
    while !request[..length].windows(4).any(|four| four == b"\r\n\r\n") {
        // A timeout of zero is an error, which ends it.
        client.set_read_timeout(Some(PATIENCE.saturating_sub(start.elapsed())))?;
        match client.read(&mut request[length..])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            read => length += read,
        }
    }
    let (status, body) = match request.strip_prefix(b"GET /metrics") {
        Some([b' ' | b'?', ..]) => ("200 OK", page),
        _ => ("404 Not Found", "GET /metrics\n"),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    client.set_write_timeout(Some(PATIENCE))?;
    client.write_all(response.as_bytes())
}
