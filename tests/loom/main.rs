//! The pipeline's own `queue.rs` and `capture.rs`, in each order of threads and memory that loom knows.
//!
//! A lost wake-up shows as a deadlock. The end of a queue wakes its reader too, so each writer waits
//! for an answer before it ends.

#[allow(dead_code)]
#[path = "../../runtime/src/pipeline/capture.rs"]
mod capture;
#[allow(dead_code)]
#[path = "../../runtime/src/pipeline/queue.rs"]
mod queue;
mod sabotage;
mod sync;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use loom::sync::mpsc::channel;
use loom::thread::spawn;
use onset::framer::{Framed, Framer, Framing};
use onset::pipeline::{BATCH, Counts, Source};
use onset::{Channel, Input, Time};

use capture::Shared;
use queue::{Queue, Reader, Writer};

const FRAMING: Framing = Framing { period: 100, lateness: 10, slots: 1 };

/// The ends of a queue for `N - 1` items. Loom's threads cannot borrow.
fn ends<T, const N: usize>() -> (Writer<'static, T>, Reader<'static, T>) {
    Box::leak(Box::new(Queue::<T, N>::new())).split()
}

/// Passes on each item, as the stages do, until the writer has gone.
fn follow<T>(mut reader: Reader<T>, mut each: impl FnMut(T)) {
    while reader.wait() {
        std::iter::from_fn(|| reader.poll()).for_each(&mut each);
    }
}

/// Checks the orders in which threads are interrupted this often at most. All would take hours.
fn bounded(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(model);
}

#[test]
fn an_item_wakes_its_reader() {
    loom::model(|| {
        let ((mut writer, reader), (answer, answers)) = (ends::<u8, 2>(), channel());
        let reader = spawn(move || follow(reader, |item| answer.send(item).unwrap()));
        writer.push(7);
        writer.wake();
        assert_eq!(answers.recv().unwrap(), 7);
        drop(writer);
        reader.join().unwrap();
    });
}

#[test]
fn a_full_queue_and_its_end_lose_no_item() {
    bounded(4, || {
        let (mut writer, reader) = ends::<u8, 2>();
        let writer = spawn(move || (0..2).for_each(|item| writer.push(item)));
        let mut items = Vec::new();
        follow(reader, |item| items.push(item));
        assert_eq!(items, [0, 1]);
        writer.join().unwrap();
    });
}

#[test]
fn a_writer_does_not_wait_for_a_reader_that_has_gone() {
    loom::model(|| {
        let (mut writer, reader) = ends::<u8, 2>();
        let reader = spawn(move || drop(reader));
        (0..3).for_each(|item| writer.push(item));
        reader.join().unwrap();
    });
}

/// A live source, whose reads are calls of this function.
struct Live<F>(F);

impl<F: FnMut(&mut Vec<Input>) -> bool> Source for Live<F> {
    type Error = Infallible;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool, Infallible> {
        Ok(self.0(batch))
    }

    fn is_live(&self) -> bool {
        true
    }
}

fn shared() -> Arc<Shared> {
    let shared = Shared::default();
    shared.period.store(FRAMING.period, Relaxed);
    shared.lateness.store(FRAMING.lateness, Relaxed);
    shared.into()
}

fn capture(queue: Writer<Input>, shared: &Shared, read: impl FnMut(&mut Vec<Input>) -> bool) {
    let stop = sync::AtomicBool::new(false);
    let Ok(()) = capture::capture(&mut Live(read), queue, &stop, shared, Instant::now());
}

fn sample(time: Time) -> Input {
    Input::Sample { time, channel: 0, value: 0.0 }
}

#[test]
fn a_frame_closes_though_quiet_samples_wake_nobody() {
    closes_a_frame([50, 99, 100].map(sample));
}

#[test]
fn a_frame_closes_though_quiet_ticks_wake_nobody() {
    closes_a_frame([sample(50), Input::Tick(109), Input::Tick(110)]);
}

/// The second input is in the quiet time after the first, and the third is the first beyond it.
fn closes_a_frame(inputs: [Input; 3]) {
    bounded(3, move || {
        let ((writer, reader), (answer, answers)) = (ends::<Input, 16>(), channel());
        let feature = spawn(move || {
            let mut framer = Framer::new(FRAMING, &[Channel::periodic("x", 1.0)]);
            let mut send = |framed: Framed| match framed {
                Framed::Frame(frame) => answer.send(frame.time).unwrap(),
                Framed::Cut(_) => {}
            };
            follow(reader, |input| framer.push(input, &mut send));
        });
        let mut inputs = inputs.into_iter();
        capture(writer, &shared(), |batch| {
            batch.extend(inputs.next());
            !batch.is_empty() || answers.recv().unwrap() != 100
        });
        feature.join().unwrap();
    });
}

#[test]
fn orders_are_obeyed_while_the_source_is_silent() {
    bounded(3, || {
        let ((writer, inputs), (mut order, mut orders)) = (ends::<Input, 4>(), ends::<(), 3>());
        let (shared, obeyed) = (shared(), Arc::new(sync::AtomicU64::new(0)));
        let (for_caller, for_feature) = (shared.clone(), obeyed.clone());
        let caller = spawn(move || {
            for _ in 0..2 {
                order.push(());
                for_caller.ask_for_nudge();
            }
        });
        let feature = spawn(move || {
            follow(inputs, |_| {
                while orders.poll().is_some() {
                    for_feature.fetch_add(1, Relaxed);
                }
            })
        });
        // If an order is missed this never ends, and loom fails on its limit of branches.
        capture(writer, &shared, |_| {
            loom::thread::yield_now();
            obeyed.load(Relaxed) < 2
        });
        [caller, feature].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn each_sample_is_passed_on_or_counted_and_each_loss_is_a_gap() {
    bounded(3, || {
        let ((writer, reader), shared) = (ends::<Input, 2>(), shared());
        let feature = spawn(move || {
            let mut inputs = Vec::new();
            follow(reader, |input| inputs.push(input));
            inputs
        });
        capture(writer, &shared, |batch| {
            batch.extend((0..3).map(sample));
            false
        });
        let inputs = feature.join().unwrap();
        let times: Vec<_> = inputs.iter().map(Input::time).chain([Some(3)]).collect();
        assert_eq!(
            inputs.iter().filter_map(Input::time).count() as u64 + shared.counts(0).dropped_inputs,
            3
        );
        assert!(times.windows(2).all(|pair| pair[0].zip(pair[1]).is_none_or(|(a, b)| a + 1 == b)));
    });
}
