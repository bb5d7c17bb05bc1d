//! Finds a backbone's files: in a folder, in Hugging Face's cache, or on its hub.

use std::env;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use onset_video::Design;

use super::cache;

pub const WEIGHTS: &str = "model.safetensors";

/// The folder with the files of `name`, which are downloaded once if need be.
pub fn folder(name: &str) -> Result<PathBuf> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    ensure!(
        name.split_once('/').is_some_and(|(owner, model)| is_plain(owner) && is_plain(model)),
        "the backbone {name:?} is neither a folder nor a model's name, such as {}",
        super::USUAL_BACKBONE
    );
    let (flat, home) = (name.replace('/', "--"), cache::home()?);
    let own = home.join("onset/backbones").join(&flat);
    let is_whole =
        |folder: &PathBuf| folder.join(WEIGHTS).is_file() && Design::in_folder(folder).is_ok();
    if let Some(folder) =
        [Some(own.clone()), snapshot(&home, &flat)].into_iter().flatten().find(is_whole)
    {
        return Ok(folder);
    }
    fs::create_dir_all(&own).with_context(|| own.display().to_string())?;
    let fetch =
        |file| download(name, file, &own).with_context(|| format!("downloading {file} of {name}"));
    fetch("config.json")?;
    // Only transformers' models have this file, and `Design` says so if one lacks it.
    if Design::in_folder(&own).is_err() {
        drop(fetch("preprocessor_config.json"));
        Design::in_folder(&own).with_context(|| name.to_owned())?;
    }
    eprintln!("Downloading {name} to {}", own.display());
    fetch(WEIGHTS)?;
    Ok(own)
}

/// Where Hugging Face's own clients would have put the model.
fn snapshot(home: &Path, flat: &str) -> Option<PathBuf> {
    let hub = env::var_os("HF_HUB_CACHE").map(PathBuf::from).unwrap_or_else(|| {
        env::var_os("HF_HOME").map_or(home.join("huggingface"), PathBuf::from).join("hub")
    });
    let model = hub.join(format!("models--{flat}"));
    Some(model.join("snapshots").join(fs::read_to_string(model.join("refs/main")).ok()?.trim()))
}

/// curl already knows the machine's proxies and certificates.
fn download(name: &str, file: &str, folder: &Path) -> Result<()> {
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
    let partial = folder.join(format!("{file}.{}.part", std::process::id()));
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--silent", "--show-error", "--globoff", "--retry", "2"]);
    curl.args(["--connect-timeout", "30", "--speed-time", "300", "--speed-limit", "1"]);
    curl.args(["--header", "@-", "--url", &url, "--output"]).arg(&partial);
    let started = curl.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let mut curl =
        started.context("the program curl does not start; install it, or give a folder")?;
    // Through a pipe, since other users can read a command line.
    if let (Some(mut headers), Ok(token)) = (curl.stdin.take(), env::var("HF_TOKEN")) {
        writeln!(headers, "Authorization: Bearer {}", token.trim())?;
    }
    let done = curl.wait_with_output()?;
    let kept = done.status.success().then(|| fs::rename(&partial, folder.join(file)));
    drop(fs::remove_file(&partial));
    let log = String::from_utf8_lossy(&done.stderr);
    Ok(kept.with_context(|| log.lines().last().unwrap_or("curl failed").to_owned())??)
}
