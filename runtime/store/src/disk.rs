//! The few steps on a folder that every change is made of.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// One folder's files. Tests put a disk here that loses power at any step.
pub trait Disk {
    /// What keeps other programs from changing the folder, until it is dropped.
    type Lock;

    /// The folder, for messages.
    fn path(&self) -> &Path;
    /// Makes the folder if need be, and waits for others who have locked it.
    fn lock(&self) -> io::Result<Self::Lock>;
    /// The files' names.
    fn list(&self) -> io::Result<Vec<String>>;
    /// A file's content.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Makes a new file. Neither its name nor its content is durable yet.
    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Makes a file's content durable.
    fn sync(&self, name: &str) -> io::Result<()>;
    /// Replaces `to` in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the files' names durable.
    fn sync_folder(&self) -> io::Result<()>;

    /// Gives `name` this content, durably, so that it never has a part of it.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let beside = format!(".{name}.part");
        let replaced = self
            .write(&beside, bytes)
            .and_then(|()| self.sync(&beside))
            .and_then(|()| self.rename(&beside, name));
        // On a full disk the part would keep it full.
        replaced.inspect_err(|_| drop(self.remove(&beside)))?;
        self.sync_folder()
    }
}

/// A folder of the file system.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Disk for Folder {
    type Lock = File;

    fn path(&self) -> &Path {
        &self.0
    }

    fn lock(&self) -> io::Result<File> {
        let absolute = std::path::absolute(&self.0)?;
        let missing: Vec<_> = absolute.ancestors().take_while(|folder| !folder.exists()).collect();
        fs::DirBuilder::new().recursive(true).mode(0o755).create(&absolute)?;
        for (made, parent) in
            missing.into_iter().rev().filter_map(|made| Some((made, made.parent()?)))
        {
            // What root makes in the service's folder, the service must be able to write to.
            let parent = File::open(parent)?;
            let owner = parent.metadata()?;
            let _ = std::os::unix::fs::lchown(made, Some(owner.uid()), Some(owner.gid()));
            parent.sync_all()?;
        }
        let folder = File::open(&absolute)?;
        folder.lock()?;
        Ok(folder)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect(),
        }
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(name))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        // Never opened in place: it may be another user's leftover, or a link.
        let _ = self.remove(name);
        let mut file = File::create_new(self.0.join(name))?;
        // Whoever installs, and whatever their umask, the service must be able to read it.
        let _ = file.set_permissions(Permissions::from_mode(0o644));
        file.write_all(bytes)
    }

    fn sync(&self, name: &str) -> io::Result<()> {
        File::open(self.0.join(name))?.sync_all()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }
}
