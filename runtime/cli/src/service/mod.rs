//! `onset serve`: runs the store's active bundle on the config's inputs, for as long as the board is on.
//!
//! This thread takes the pipeline's results and writes them out. Whatever may wait for a disk or a
//! reader has a thread of its own: the keeper, the recorder's shelf and the log.

mod clip;
mod keeper;
mod model;
mod recorder;
mod relay;
mod shadow;
mod shelf;
mod sockets;
mod source;
mod status;
mod teller;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use onset::pipeline::{self, Pipeline};
use sd_notify::NotifyState;

use crate::board::Board;
use crate::config::{self, Config};
use keeper::Keeper;
use model::Loaded;
use relay::Relay;
use source::Inputs;
pub use status::Status;
use teller::Teller;

/// The longest that the sockets and the keeper's news wait.
const PATIENCE: Duration = Duration::from_millis(50);
/// How often the pipeline must show that it makes progress.
const PULSE: Duration = Duration::from_millis(500);

pub fn run(arguments: config::Arguments) -> Result<()> {
    let (stop, config) = (crate::stop::on_signals()?, arguments.load()?);
    ensure!(!config.inputs.is_empty(), "{}: it names no inputs", config.path.display());
    let board = Board::of(&config)?;
    let mut teller = Teller::open(&config, &board)?;
    let mut keeper = Keeper::open(&config, &board, teller.log.clone())?;
    notify(NotifyState::Ready);
    let outcome = match first(&mut keeper, &mut teller, &stop) {
        // The config is at fault, and no bundle.
        Some(Err(error)) => {
            keeper.close();
            Err(error)
        }
        Some(Ok((loaded, inputs))) => {
            serve(&config, &board, loaded, inputs, &mut keeper, &mut teller, &stop)
        }
        None => Ok(()),
    };
    notify(NotifyState::Stopping);
    // A run that ended over a channel counts as a crash, if a bundle on trial may have asked for it.
    let cause = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref::<onset_io::Error>);
    if !(cause.is_some_and(onset_io::Error::is_of_channels) && keeper.may_be_to_blame()) {
        keeper.close();
    }
    teller.close();
    outcome
}

/// Outside systemd there is nobody to tell.
fn notify(state: NotifyState) {
    let _ = sd_notify::notify(&[state]);
}

/// Waits for a bundle that works, and opens the inputs for it.
fn first(
    keeper: &mut Keeper,
    teller: &mut Teller,
    stop: &Arc<AtomicBool>,
) -> Option<Result<(Loaded, Inputs)>> {
    let mut fed = Instant::now();
    let mut idle = |awaits_input| {
        teller.awaits_input = awaits_input;
        teller.answer(None, Default::default());
        if fed.elapsed() >= PULSE {
            fed = Instant::now();
            notify(NotifyState::Watchdog);
        }
        std::thread::park_timeout(PATIENCE);
    };
    while !stop.load(Ordering::Relaxed) {
        if let Some(first) = keeper.first(stop, || idle(true)) {
            return Some(first);
        }
        idle(false);
    }
    None
}

fn serve(
    config: &Config,
    board: &Board,
    Loaded { model, detector, wiring }: Loaded,
    mut inputs: Inputs,
    keeper: &mut Keeper,
    teller: &mut Teller,
    stop: &AtomicBool,
) -> Result<()> {
    let mut told = Ok(());
    teller.rules = Some(inputs.rules.clone());
    std::thread::scope(|scope| {
        let mut relay =
            Relay::new(config, model, keeper.state().clone(), keeper.spawn(scope, inputs.asker()));
        let work = |pipeline: &mut Pipeline| {
            told = relay.begin(teller);
            teller.answer(Some(&relay), pipeline.counts());
            let mut pinged = Instant::now();
            while told.is_ok()
                && pipeline.receive(Some(PATIENCE), |delivery| {
                    told = std::mem::replace(&mut told, Ok(()))
                        .and_then(|()| relay.deliver(delivery, teller))
                })
            {
                relay.follow_store(pipeline);
                teller.answer(Some(&relay), pipeline.counts());
                if pinged.elapsed() >= PULSE && pipeline.ping() {
                    pinged = Instant::now();
                    notify(NotifyState::Watchdog);
                }
            }
        };
        let (_, read) = pipeline::host(
            detector,
            wiring,
            &mut inputs,
            stop,
            &|stage| drop(board.prepare(stage)),
            work,
        );
        inputs.close().into_iter().for_each(|warning| teller.log.tell("warning", warning));
        relay.close(teller);
        told.and(read.map_err(Into::into))
    })
}
