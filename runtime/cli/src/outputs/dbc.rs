//! `onset dbc`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use onset::Bundle;
use onset_io::outputs::can::{self, Id};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    /// The identifier that --can-out is given, such as 0x6A0
    id: Id,
}

pub fn run(Arguments { model, id }: Arguments) -> Result<()> {
    let text = can::dbc(Bundle::open(model)?.manifest(), id)?;
    io::stdout().write_all(&text).context("stdout")
}
