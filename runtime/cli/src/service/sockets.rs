//! Local sockets that only the service's user and group can open, and that never make it wait.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const MOST_SUBSCRIBERS: usize = 64;

pub struct Socket {
    path: PathBuf,
    listener: UnixListener,
    subscribers: Vec<UnixStream>,
    /// Subscribers that were cut off.
    pub dropped: u64,
}

impl Socket {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            if fs::symlink_metadata(path).is_ok_and(|facts| facts.file_type().is_socket()) {
                ensure!(UnixStream::connect(path).is_err(), "another service is running");
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o660))?;
            listener.set_nonblocking(true)?;
            // Under a loose umask, anyone may have connected before that.
            while listener.accept().is_ok() {}
            Ok(Self { path: path.into(), listener, subscribers: Vec::new(), dropped: 0 })
        };
        open().with_context(|| path.display().to_string())
    }

    /// Greets those who have connected, and keeps them if they are to `stay`.
    pub fn greet(&mut self, stay: bool, greeting: impl Fn() -> Vec<u8>) {
        for (mut stream, _) in
            std::iter::from_fn(|| self.listener.accept().ok()).take(MOST_SUBSCRIBERS)
        {
            // Those who have left are otherwise found only by the next line.
            self.subscribers.retain_mut(|subscriber| subscriber.write(&[]).is_ok());
            let has_room = self.subscribers.len() < MOST_SUBSCRIBERS;
            if has_room
                && stream.set_nonblocking(true).and_then(|()| stream.write_all(&greeting())).is_ok()
                && stay
            {
                self.subscribers.push(stream);
            }
        }
    }

    pub fn has_subscribers(&self) -> bool {
        !self.subscribers.is_empty()
    }

    /// One who is too far behind to take `line` is cut off, and so knows that it missed some.
    pub fn publish(&mut self, line: &[u8]) {
        self.subscribers.retain_mut(|subscriber| {
            let failure = subscriber.write_all(line).err().map(|error| error.kind());
            self.dropped += u64::from(failure == Some(ErrorKind::WouldBlock));
            failure.is_none()
        });
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
