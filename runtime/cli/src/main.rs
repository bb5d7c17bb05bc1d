//! The `onset` program: runs, times, inspects and installs bundles.

mod bench;
mod board;
mod config;
mod convert;
mod device;
mod features;
mod field;
mod inputs;
mod inspect;
mod log;
mod manuals;
mod outputs;
mod run;
mod scan;
mod service;
mod signals;
mod stop;
mod threads;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Tells what action is happening now, and how far to trust the answer.
#[derive(Parser)]
#[command(name = "onset", version)]
enum Command {
    /// Detect actions in a recording, or live
    Run(run::Arguments),
    /// Score a folder of logs, and rank their most novel moments
    Scan(scan::Arguments),
    /// Print the DBC of the frame that --can-out sends
    Dbc(outputs::dbc::Arguments),
    /// List what a log or a bus carries, or draft a vehicle profile
    Signals(signals::Arguments),
    /// Write a recording as a decoded CSV
    Convert(convert::Arguments),
    /// Time one step of a model on this machine
    Bench(bench::Arguments),
    /// Check a bundle and describe it
    Inspect(inspect::Arguments),
    /// Run the installed bundle on the config's inputs, as the systemd service does
    Serve(config::Arguments),
    /// Trust the bundles that a key signs, or list the trusted keys
    Trust(field::trust::Arguments),
    /// Check a bundle as install does, and change nothing
    Verify(field::install::Candidate),
    /// Check a bundle, and switch to it
    Install(field::install::Candidate),
    /// Go back to the last good bundle
    Rollback(field::install::Rollback),
    /// Show the bundle, the channels' health, the latency and recent events
    Status(field::status::Arguments),
    /// Check the board, its config and its bundle, and say how to mend each problem
    Doctor(field::Common),
    /// Write the man pages and the shell completions
    #[command(hide = true)]
    Manuals(manuals::Arguments),
}

/// Writes one line to stderr. If that is closed, there is nobody left to tell.
fn tell(kind: &str, message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{kind}: {message}");
}

fn main() -> ExitCode {
    threads::abort_on_panic();
    let done = |outcome: anyhow::Result<()>| outcome.map(|()| ExitCode::SUCCESS);
    let outcome = match Command::parse() {
        Command::Run(arguments) => done(run::run(arguments)),
        Command::Scan(arguments) => done(scan::run(arguments)),
        Command::Dbc(arguments) => done(outputs::dbc::run(arguments)),
        Command::Signals(arguments) => done(signals::run(arguments)),
        Command::Convert(arguments) => done(convert::run(arguments)),
        Command::Bench(arguments) => done(bench::run(arguments)),
        Command::Inspect(arguments) => done(inspect::run(arguments)),
        Command::Serve(arguments) => done(service::run(arguments)),
        Command::Manuals(arguments) => done(manuals::run(arguments, Command::command())),
        Command::Trust(arguments) => field::trust::run(arguments),
        Command::Verify(candidate) => candidate.verify(),
        Command::Install(candidate) => candidate.install(),
        Command::Rollback(rollback) => rollback.run(),
        Command::Status(arguments) => field::status::run(arguments),
        Command::Doctor(arguments) => field::doctor::run(arguments),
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
        outcome => outcome.unwrap_or(ExitCode::SUCCESS),
    }
}
