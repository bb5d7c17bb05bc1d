//! The commands of a field engineer. Each has `--json`, and an exit code for each kind of refusal.

pub mod checks;
pub mod doctor;
pub mod install;
pub mod status;
pub mod trust;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::config::{self, Config};

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    config: config::Arguments,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What a command has to say, to people and to programs.
pub struct Report {
    text: String,
    json: Value,
    code: u8,
}

impl Report {
    fn new(text: impl Into<String>, json: Value) -> Self {
        Self { text: text.into(), json, code: 0 }
    }
}

impl Common {
    /// Runs a command on the config, and prints its report or its refusal.
    fn run(&self, command: impl FnOnce(&Config) -> Result<Report>) -> Result<ExitCode> {
        let report =
            self.config.load().and_then(|config| command(&config)).unwrap_or_else(|error| {
                let (code, kind) =
                    error.downcast_ref().map_or((1, "other"), onset_store::Error::kind);
                crate::tell("error", format!("{error:#}"));
                Report {
                    text: String::new(),
                    json: json!({"error": kind, "message": format!("{error:#}")}),
                    code,
                }
            });
        self.print(report)
    }

    fn print(&self, Report { text, mut json, code }: Report) -> Result<ExitCode> {
        json["ok"] = (code == 0).into();
        if self.json {
            writeln!(io::stdout(), "{json}")?;
        } else if !text.is_empty() {
            writeln!(io::stdout(), "{}", text.trim_end())?;
        }
        Ok(code.into())
    }
}
