//! `onset trust`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use onset_store::PublicKey;
use serde_json::json;

use super::{Common, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The .pub files of keys to trust. With none, the trusted keys are listed
    keys: Vec<PathBuf>,
    /// Stop trusting the key with these 16 digits
    #[arg(long, value_name = "KEY")]
    remove: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { keys, remove, common }: Arguments) -> Result<ExitCode> {
    common.run(|config| {
        let read = |path: &PathBuf| anyhow::Ok(PublicKey::parse(&onset_io::read_text(path)?)?);
        let keys = keys.iter().map(|path| read(path).with_context(|| path.display().to_string()));
        let keyring = config.keyring();
        keys.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|key| keyring.add(key))?;
        remove.map_or(Ok(()), |name| keyring.remove(&name))?;
        let trusted: Vec<_> = keyring.keys()?.iter().map(|(key, _)| key.to_string()).collect();
        let text = match trusted.is_empty() {
            true => "No key is trusted.".into(),
            false => trusted.iter().map(|key| format!("trusted  {key}\n")).collect::<String>(),
        };
        Ok(Report::new(text, json!({"keys": trusted})))
    })
}
