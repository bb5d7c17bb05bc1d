//! The file from which a scan resumes: a first line that marks it, and then a summary to a line.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use onset_io::fleet::Summary;

const MARK: &[u8] = b"{\"onset_scan\":1}\n";

/// Lines are only ever added, so the results of other models and folders stay.
pub struct Journal(File);

impl Journal {
    /// Also returns the summaries so far, by their fingerprints.
    pub fn open(path: &Path) -> Result<(Self, HashMap<String, Summary>)> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        // A file system with no locks is still good for one scan at a time.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("another scan is writing to it; choose another with --journal");
        }
        let (mut lines, mut line) = (BufReader::new(&file), Vec::new());
        lines.by_ref().take(MARK.len() as u64).read_to_end(&mut line)?;
        ensure!(
            line.is_empty() || line == MARK,
            "it is not a scan's journal; choose another with --journal"
        );

        let (mut known, mut owed) = (HashMap::new(), if line.is_empty() { MARK } else { b"" });
        line.clear();
        while lines.read_until(b'\n', &mut line)? > 0 {
            // The log of a line that a power cut tore is scored again.
            if let Ok(summary) = serde_json::from_slice::<Summary>(&line) {
                known.insert(summary.fingerprint.clone(), summary);
            }
            owed = if line.ends_with(b"\n") { b"" } else { b"\n" };
            line.clear();
        }
        file.write_all(owed)?;
        Ok((Self(file), known))
    }

    pub fn add(&mut self, summary: &Summary) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(summary)? + "\n").as_bytes())
    }
}
