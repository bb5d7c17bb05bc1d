//! `onset manuals`: the man page and the shell completions, for packages.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;
use clap_complete::{Generator, shells};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write to
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments, mut command: clap::Command) -> Result<()> {
    fs::create_dir_all(&folder)?;
    clap_mangen::generate_to(command.clone(), &folder)?;
    command.set_bin_name("onset");
    command.build();
    for shell in [&shells::Bash as &dyn Generator, &shells::Zsh, &shells::Fish] {
        shell.try_generate(&command, &mut File::create(folder.join(shell.file_name("onset")))?)?;
    }
    Ok(())
}
