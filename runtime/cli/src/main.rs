//! The `onset` program: runs, times and inspects bundles.

mod bench;
mod convert;
mod device;
mod features;
mod inputs;
mod inspect;
mod outputs;
mod run;
mod signals;
mod stop;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

/// Tells what action is happening now, and how far to trust the answer.
#[derive(Parser)]
#[command(name = "onset", version)]
enum Command {
    /// Detect actions in a recording, or live
    Run(run::Arguments),
    /// List what a log or a bus carries, or draft a vehicle profile
    Signals(signals::Arguments),
    /// Write a recording as a decoded CSV
    Convert(convert::Arguments),
    /// Time one step of a model on this machine
    Bench(bench::Arguments),
    /// Check a bundle and describe it
    Inspect(inspect::Arguments),
}

/// Writes one line to stderr. If that is closed, there is nobody left to tell.
fn tell(kind: &str, message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{kind}: {message}");
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(arguments) => run::run(arguments),
        Command::Signals(arguments) => signals::run(arguments),
        Command::Convert(arguments) => convert::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
    };
    // A reader such as `head` may leave once it has enough.
    let reader_left = |error: &anyhow::Error| {
        error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match outcome {
        Err(error) if !reader_left(&error) => {
            tell("error", format!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
