//! `onset-train keygen` and `sign`

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onset::{Bundle, Release};
use onset_io::Vehicle;
use onset_store::{Installed, SecretKey};
use serde_json::json;

#[derive(clap::Args)]
pub struct Keygen {
    /// Writes NAME.key, which stays secret, and NAME.pub for `onset trust`
    name: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Sign {
    /// The bundle
    model: PathBuf,
    /// The .key file from `keygen`
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// What the model is called on the board
    #[arg(long)]
    name: String,
    /// A number that rises with each release of that name
    #[arg(long, value_name = "N")]
    release: u64,
    /// The boards that it is for, by their profiles' names [default: any]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    boards: Vec<String>,
    /// A vehicle profile or a DBC to carry. A board takes it in place of its own of that name
    #[arg(long, value_name = "FILE")]
    carry: Vec<PathBuf>,
    /// Where to write it [default: NAME-N.onset, beside the bundle]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Writes a file that is not there yet, durably, since it may be on a stick that is about to be pulled.
fn write_new(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(bytes)
            .and_then(|()| file.sync_all())
            .inspect_err(|_| drop(fs::remove_file(path)))
    };
    write().with_context(|| path.display().to_string())
}

impl Keygen {
    pub fn run(self) -> Result<()> {
        let [secret, public] = ["key", "pub"].map(|ending| self.name.with_added_extension(ending));
        for path in [&secret, &public] {
            ensure!(
                !path.exists(),
                "{}: a file is already there; choose another name",
                path.display()
            );
        }
        let key = SecretKey::generate()?;
        write_new(&secret, key.to_text().as_bytes(), 0o600)?;
        write_new(&public, key.public().to_text().as_bytes(), 0o644)?;
        let [name, secret, public] =
            [key.public().to_string(), secret.display().to_string(), public.display().to_string()];
        match self.json {
            true => {
                println!("{}", json!({"ok": true, "key": name, "secret": secret, "public": public}))
            }
            false => println!(
                "Made the key {name}. Keep {secret} secret, and give {public} to `onset trust` on each board."
            ),
        }
        Ok(())
    }
}

impl Sign {
    pub fn run(self) -> Result<()> {
        let read_key = || anyhow::Ok(SecretKey::parse(&onset_io::read_text(&self.key)?)?);
        let key = read_key().with_context(|| self.key.display().to_string())?;
        let (mut bundle, mut names) = (Bundle::open(&self.model)?, Vec::new());
        for path in &self.carry {
            check_carried(path)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            ensure!(!names.contains(&name), "two files to carry are called {name}");
            bundle = bundle.with_file(&name, fs::read(path)?)?;
            names.push(name);
        }
        let bundle = key.sign(
            bundle,
            Release { name: self.name.clone(), number: self.release, boards: self.boards },
        )?;
        let out = self.out.unwrap_or_else(|| {
            self.model.with_file_name(format!("{}-{}.onset", self.name, self.release))
        });
        let bytes = bundle.to_bytes();
        if fs::read(&out).ok().is_none_or(|there| there != bytes) {
            ensure!(
                !out.exists(),
                "{}: another file is already there; raise --release, or choose --out",
                out.display()
            );
            write_new(&out, &bytes, 0o644)?;
        }
        let (installed, out) = (Installed::of(&bundle), out.display().to_string());
        match self.json {
            true => println!(
                "{}",
                json!({"ok": true, "bundle": installed, "key": key.public().to_string(), "file": out})
            ),
            false => println!("Wrote {out}: {installed}, signed by {}.", key.public()),
        }
        Ok(())
    }
}

/// Only what reads as a profile or a DBC is carried, so that a slip of the hand ships no key.
fn check_carried(path: &Path) -> Result<()> {
    if path.extension().is_some_and(|extension| extension == "toml") {
        // Its DBCs may be the board's own.
        Vehicle::load_with(Some(path), &[], |file| {
            if file == path { fs::read(file) } else { Ok(b"BU_: X".into()) }
        })?;
    } else {
        Vehicle::load(None, &[path.into()])?;
    }
    Ok(())
}
