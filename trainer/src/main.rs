//! The `onset-train` program: from labelled recordings to a bundle.

mod ablate;
mod batch;
mod bench;
mod calibrate;
mod data;
mod destination;
mod device;
mod eval;
mod extract;
mod fit;
mod method;
mod metrics;
mod network;
mod ops;
mod optimiser;
mod parameters;
mod random;
mod report;
mod scores;
mod settings;
mod signing;
mod simulate;
mod workshop;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

// The system's allocator returns each step's tensors to the kernel, and faults them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains Onset bundles by Bayesian knowledge distillation.
#[derive(Parser)]
#[command(name = "onset-train", version)]
enum Command {
    /// Print a commented recipe for a folder of recordings
    Init {
        /// The folder. Save the recipe in it as recipe.toml, or anywhere else
        data: PathBuf,
    },
    /// Train a bundle
    Fit(fit::Arguments),
    /// Score a bundle on labelled data
    Eval(eval::Arguments),
    /// Make a key to sign bundles with
    Keygen(signing::Keygen),
    /// Stamp a bundle with a name and a release number, and sign it
    Sign(signing::Sign),
    /// Run the paper's ablation studies
    Ablate(ablate::Arguments),
    /// Write the frames that training sees as .npy files, for other models
    Extract(extract::Arguments),
    /// Write simulated drives with labels
    Simulate(simulate::Arguments),
    /// Time training steps on a given batch, for bench/training.py
    #[command(hide = true)]
    Bench(bench::Arguments),
}

/// Shards already keep every core busy, and candle's own pool would spin beside them. It has no
/// setting but this variable.
#[allow(unsafe_code)]
fn keep_candle_on_the_calling_thread() {
    // SAFETY: `main` calls this first, so no other thread exists to read the environment.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
}

fn main() -> ExitCode {
    keep_candle_on_the_calling_thread();
    let outcome = match Command::parse() {
        Command::Init { data } => data::draft::draft(&data).map(|recipe| print!("{recipe}")),
        Command::Fit(arguments) => fit::run(arguments),
        Command::Eval(arguments) => eval::run(arguments),
        Command::Keygen(arguments) => arguments.run(),
        Command::Sign(arguments) => arguments.run(),
        Command::Ablate(arguments) => ablate::run(arguments),
        Command::Extract(arguments) => extract::run(arguments),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
