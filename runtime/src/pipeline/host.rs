//! The caller's side of a running pipeline.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::capture::{Shared, capture};
use super::lane::{Cargo, Delivery, Item, Lane, STEPS, Wiring};
use super::queue::{Queue, Reader, Writer};
use super::stages::{Feature, Pool, infer};
use super::{Counts, SOURCE_CHANNELS, Source};
use crate::framer::Framing;
use crate::{Detector, Input};

/// The most detectors in a pipeline, counting those that are still on their way out.
pub const LANES: usize = 4;
/// Inputs between capture and features: two seconds of a saturated CAN bus.
const INPUTS: usize = 16_384;
/// Each lane has at most an addition and a removal on their way, and there is one ping.
const ORDERS: usize = 2 * LANES + 2;

/// One of the three threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reads the source.
    Capture,
    /// Cuts frames and computes their features.
    Feature,
    /// Runs the network.
    Inference,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    Running(Framing),
    Leaving,
}

/// What the caller of [`host`] takes results from, and adds detectors to.
pub struct Pipeline<'a> {
    orders: Writer<'a, Item>,
    empty: [Writer<'a, Box<Delivery>>; LANES],
    decided: Reader<'a, Item>,
    shared: &'a Shared,
    states: [State; LANES],
    frames: u64,
    is_pinging: bool,
}

impl Pipeline<'_> {
    /// The lane of the detector that the pipeline began with.
    pub const FIRST: Lane = Lane(0);

    /// Whether a detector can be added now.
    pub fn has_room(&self) -> bool {
        self.states.contains(&State::Free)
    }

    /// Runs `detector` beside the others, from the next inputs on.
    ///
    /// # Panics
    /// Unless the pipeline [has room](Pipeline::has_room).
    pub fn add(&mut self, detector: Detector, wiring: Wiring) -> Lane {
        let lane = Lane(
            self.states.iter().position(|state| *state == State::Free).expect("there is room"),
        );
        self.states[lane.0] = State::Running(detector.framing);
        let mut cargo = Box::new(Cargo::new(lane, detector, wiring));
        cargo.spare.drain(..).for_each(|step| self.empty[lane.0].push(step));
        self.order(Item::Add(cargo));
        lane
    }

    /// Stops a lane. Nothing more of it is delivered, not even the end of its open action.
    pub fn remove(&mut self, lane: Lane) {
        if let State::Running(_) = self.states[lane.0] {
            self.states[lane.0] = State::Leaving;
            self.order(Item::Remove(Box::new(Cargo {
                lane,
                front: None,
                back: None,
                spare: Vec::with_capacity(STEPS),
            })));
        }
    }

    /// Whether the last ping has been through all three threads, which it is even while the source
    /// is silent. If so, it sends the next.
    pub fn ping(&mut self) -> bool {
        let is_back = !std::mem::replace(&mut self.is_pinging, true);
        if is_back {
            self.order(Item::Ping);
        }
        is_back
    }

    fn order(&mut self, order: Item) {
        let mut framings = self.states.iter().filter_map(|state| match state {
            State::Running(framing) => Some((framing.period, framing.lateness)),
            _ => None,
        });
        let first = framings.next().filter(|first| framings.all(|other| other == *first));
        let (period, lateness) = first.unwrap_or_default();
        self.shared.period.store(period, Ordering::Relaxed);
        self.shared.lateness.store(lateness, Ordering::Relaxed);
        self.orders.push(order);
        self.shared.ask_for_nudge();
    }

    /// Waits for results, for `patience` at most, and passes some to `sink`. False once there will be
    /// no more.
    pub fn receive(&mut self, patience: Option<Duration>, mut sink: impl FnMut(&Delivery)) -> bool {
        let more = self.decided.wait_until(patience.map(|patience| Instant::now() + patience));
        for _ in 0..STEPS {
            match self.decided.poll() {
                None => break,
                Some(Item::Step(delivery)) => {
                    let lane = delivery.lane.0;
                    if self.states[lane] != State::Leaving {
                        self.frames += u64::from(delivery.frame().is_some());
                        sink(&delivery);
                    }
                    self.empty[lane].push(delivery);
                }
                Some(Item::Add(_)) => {}
                Some(Item::Remove(cargo)) => self.order(Item::Sweep(cargo)),
                Some(Item::Sweep(cargo)) => self.states[cargo.lane.0] = State::Free,
                Some(Item::Ping) => self.is_pinging = false,
            }
        }
        self.empty.iter().for_each(Writer::wake);
        more
    }

    /// What has been done and dropped so far, in all lanes.
    pub fn counts(&self) -> Counts {
        self.shared.counts(self.frames)
    }
}

impl Drop for Pipeline<'_> {
    /// While the source is silent the feature thread sleeps, and cannot pass this on to capture.
    fn drop(&mut self) {
        self.shared.is_left.store(true, Ordering::Relaxed);
    }
}

/// Runs `source` until it ends, fails, or `stop` is set, with `detector` in [`Pipeline::FIRST`]. Each
/// thread first calls `prepare`, and the calling thread runs `serve`, which should receive until there
/// is no more. If it returns before that, the source is left.
///
/// # Panics
/// If any of the threads panics, once the others have ended.
pub fn host<S: Source<Error: Send> + Send>(
    detector: Detector,
    wiring: Wiring,
    source: &mut S,
    stop: &AtomicBool,
    prepare: &(dyn Fn(Stage) + Sync),
    serve: impl FnOnce(&mut Pipeline),
) -> (Counts, Result<(), S::Error>) {
    let mut inputs = Queue::<Input, INPUTS>::new();
    let mut orders = Queue::<Item, ORDERS>::new();
    let mut empty = [(); LANES].map(|()| Queue::<Box<Delivery>, { STEPS + 1 }>::new());
    let [mut extracted, mut decided] =
        [(); 2].map(|()| Queue::<Item, { LANES * STEPS + ORDERS }>::new());
    let (shared, origin) = (&Shared::default(), Instant::now());

    thread::scope(|scope| {
        // Made in here so that a panic in `serve` closes them, which ends the other threads.
        let (input_writer, input_reader) = inputs.split();
        let (order_writer, orders) = orders.split();
        let (full, extracted) = extracted.split();
        let (decided_writer, decided) = decided.split();
        let mut ends = empty
            .each_mut()
            .map(|queue| queue.split())
            .map(|(writer, reader)| (Some(writer), reader));
        let writers = ends.each_mut().map(|(writer, _)| writer.take().expect("taken once"));
        let mut pipeline = Pipeline {
            orders: order_writer,
            empty: writers,
            decided,
            shared,
            states: [State::Free; LANES],
            frames: 0,
            is_pinging: false,
        };
        pipeline.add(detector, wiring);
        let pool = Pool {
            empty: ends.map(|(_, reader)| reader),
            full,
            shared,
            read_at: 0,
            has_sent: false,
        };
        let mut feature = Feature {
            orders,
            pool,
            fronts: Default::default(),
            last_values: vec![None; SOURCE_CHANNELS],
            clock: 0,
        };

        let started = "the system can start a thread";
        let named = |name: &str| thread::Builder::new().name(name.into());
        let capture = named("capture").spawn_scoped(scope, move || {
            prepare(Stage::Capture);
            capture(source, input_writer, stop, shared, origin)
        });
        let capture = capture.expect(started);
        let feature = named("feature").spawn_scoped(scope, move || {
            prepare(Stage::Feature);
            feature.run(input_reader);
        });
        let feature = feature.expect(started);
        let inference = named("inference").spawn_scoped(scope, move || {
            prepare(Stage::Inference);
            infer(extracted, decided_writer, origin);
        });
        let inference = inference.expect(started);

        serve(&mut pipeline);
        let frames = pipeline.frames;
        drop(pipeline);
        join(inference);
        join(feature);
        let outcome = join(capture);
        (shared.counts(frames), outcome)
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
