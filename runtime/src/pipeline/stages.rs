//! The feature thread and the inference thread.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::capture::Shared;
use super::lane::{Delivery, Front, Item, Seen};
use super::queue::{Reader, Writer};
use super::{BATCH, LANES};
use crate::detector::Inference;
use crate::features::Extractor;
use crate::framer::Framed;
use crate::student::LONGEST_BURST;
use crate::{EndReason, Input, Time};

/// The feature thread's ends of the circle of steps.
pub(super) struct Pool<'a> {
    pub empty: [Reader<'a, Box<Delivery>>; LANES],
    pub full: Writer<'a, Item>,
    pub shared: &'a Shared,
    pub read_at: u64,
    pub has_sent: bool,
}

impl Pool<'_> {
    fn try_send(
        &mut self,
        lane: usize,
        framed: Framed,
        extractor: &mut Extractor,
        seen: &mut Seen,
        is_fresh: bool,
    ) -> bool {
        let empty = &mut self.empty[lane];
        let delivery = empty.poll().or_else(|| {
            self.full.wake();
            (!self.shared.is_live.load(Relaxed) && empty.wait()).then(|| empty.poll())?
        });
        let Some(mut delivery) = delivery else { return false };
        delivery.step.fill(framed, extractor);
        delivery.step.result.fresh |= is_fresh;
        delivery.read_at = self.read_at;
        std::mem::swap(&mut delivery.samples, &mut seen.samples);
        std::mem::swap(&mut delivery.counts, &mut seen.counts);
        seen.samples.clear();
        seen.counts.fill(0);
        self.full.push(Item::Step(delivery));
        self.has_sent = true;
        // A backbone's next frame takes long, and this one must not wait for it.
        if extractor.camera.is_some() {
            self.full.wake();
        }
        true
    }
}

impl Front {
    #[inline]
    fn push(&mut self, lane: usize, mut input: Input, pool: &mut Pool) {
        if let Input::Sample { time, channel, value } = &mut input {
            if let Some(routes) = &self.routes {
                *channel = routes.get(usize::from(*channel)).copied().unwrap_or(u16::MAX);
            }
            let Seen { samples, counts } = &mut self.seen;
            if let Some(count) = counts.get_mut(usize::from(*channel)) {
                *count = count.saturating_add(1);
            }
            if samples.len() < samples.capacity() && *channel != u16::MAX {
                let time = self.framer.counts_from(*time);
                samples.push(Input::Sample { time, channel: *channel, value: *value });
            }
        }
        self.frame(lane, pool, |framer, mut sink| framer.push(input, &mut sink));
    }

    /// Sends on whatever `act` makes the framer yield.
    #[inline]
    fn frame(
        &mut self,
        lane: usize,
        pool: &mut Pool,
        act: impl FnOnce(&mut crate::framer::Framer, &mut dyn FnMut(Framed)),
    ) {
        let Self { framer, extractor, seen, has_lost, is_fresh, .. } = self;
        let late = framer.late_samples();
        act(framer, &mut |framed| {
            *has_lost = *has_lost
                && !pool.try_send(lane, Framed::Cut(EndReason::Gap), extractor, seen, false);
            *has_lost = *has_lost || !pool.try_send(lane, framed, extractor, seen, *is_fresh);
            if let Framed::Frame(_) = framed {
                *is_fresh = *has_lost;
                pool.shared.dropped_frames.fetch_add(u64::from(*has_lost), Relaxed);
            }
        });
        if framer.late_samples() != late {
            pool.shared.late_samples.fetch_add(framer.late_samples() - late, Relaxed);
        }
    }
}

pub(super) struct Feature<'a> {
    pub orders: Reader<'a, Item>,
    pub pool: Pool<'a>,
    pub fronts: [Option<Front>; LANES],
    /// Each of the source's channels' last value, and the time of the last sample.
    pub last_values: Vec<Option<f32>>,
    pub clock: Time,
}

impl Feature<'_> {
    pub fn run(&mut self, mut inputs: Reader<Input>) {
        while !self.orders.is_closed() && inputs.wait() {
            self.pool.read_at = Some(self.pool.shared.read_at.swap(0, Relaxed))
                .filter(|&at| at > 0)
                .unwrap_or(self.pool.read_at);
            self.obey();
            // Bounded, so that inference is woken even while inputs never run out.
            for input in std::iter::from_fn(|| inputs.poll()).take(BATCH) {
                if let Input::Sample { time, channel, value } = input
                    && let Some(last) = self.last_values.get_mut(usize::from(channel))
                {
                    (*last, self.clock) = (Some(value), time);
                }
                for (lane, front) in self.fronts.iter_mut().enumerate() {
                    front.iter_mut().for_each(|front| front.push(lane, input, &mut self.pool));
                }
            }
            // An order's nudge may have been among those inputs.
            self.obey();
            if std::mem::take(&mut self.pool.has_sent) {
                self.pool.full.wake();
            }
        }
        // The end of the open action is never dropped.
        self.pool.shared.is_live.store(false, Relaxed);
        let is_interrupted = self.pool.shared.is_interrupted.load(Relaxed);
        let reason = if is_interrupted { EndReason::Interrupted } else { EndReason::EndOfInput };
        for (lane, front) in self.fronts.iter_mut().enumerate() {
            front.iter_mut().for_each(|front| {
                front.frame(lane, &mut self.pool, |framer, mut sink| {
                    framer.finish(reason, &mut sink)
                })
            });
        }
    }

    fn obey(&mut self) {
        while let Some(mut order) = self.orders.poll() {
            let mut added = None;
            match &mut order {
                Item::Add(cargo) => {
                    (self.fronts[cargo.lane.0], added) = (cargo.front.take(), Some(cargo.lane.0))
                }
                Item::Remove(cargo) => cargo.front = self.fronts[cargo.lane.0].take(),
                Item::Sweep(cargo) => {
                    cargo.spare.extend(std::iter::from_fn(|| self.pool.empty[cargo.lane.0].poll()))
                }
                Item::Step(_) | Item::Ping => {}
            }
            self.pool.full.push(order);
            self.pool.has_sent = true;
            added.into_iter().for_each(|lane| self.catch_up(lane));
        }
    }

    /// Tells a new lane the state of its channels that are sent on change, which may not come for hours.
    fn catch_up(&mut self, lane: usize) {
        let Some(front) = &mut self.fronts[lane] else { return };
        for (channel, value) in
            (0..).zip(&self.last_values).filter_map(|(channel, value)| Some((channel, (*value)?)))
        {
            let own = front
                .routes
                .as_ref()
                .map_or(Some(channel), |routes| routes.get(usize::from(channel)).copied());
            if front.framer.on_change().any(|other| Some(other as u16) == own) {
                front.push(
                    lane,
                    Input::Sample { time: self.clock, channel, value },
                    &mut self.pool,
                );
            }
        }
    }
}

/// The inference thread.
pub(super) fn infer(mut items: Reader<Item>, mut decided: Writer<Item>, origin: Instant) {
    let mut backs: [Option<Inference>; LANES] = Default::default();
    while items.wait() {
        // Live, there is one item. From a file, those that have piled up are judged together.
        let mut waiting: heapless::Vec<Item, LONGEST_BURST> =
            std::iter::from_fn(|| items.poll()).take(LONGEST_BURST).collect();
        let are_of_one_lane = |a: &Item, b: &Item| matches!((a, b), (Item::Step(a), Item::Step(b)) if a.lane == b.lane);
        for run in waiting.chunk_by_mut(are_of_one_lane) {
            match &mut run[0] {
                Item::Step(first) => {
                    let back = backs[first.lane.0].as_mut();
                    decide(back.expect("a lane is added before its steps"), run, origin);
                }
                Item::Add(cargo) | Item::Remove(cargo) => {
                    std::mem::swap(&mut cargo.back, &mut backs[cargo.lane.0])
                }
                Item::Sweep(_) | Item::Ping => {}
            }
        }
        waiting.into_iter().for_each(|item| decided.push(item));
        decided.wake();
    }
}

/// Decides a run of one lane's steps.
fn decide(inference: &mut Inference, run: &mut [Item], origin: Instant) {
    let deliveries = run.iter_mut().filter_map(Item::delivery);
    let mut steps: heapless::Vec<_, LONGEST_BURST> = deliveries.map(|it| &mut it.step).collect();
    inference.decide(&mut steps);
    drop(steps);
    let now = origin.elapsed();
    for delivery in run.iter_mut().filter_map(Item::delivery) {
        delivery.latency = now.saturating_sub(Duration::from_nanos(delivery.read_at));
    }
}

impl Item {
    fn delivery(&mut self) -> Option<&mut Delivery> {
        if let Item::Step(delivery) = self { Some(delivery) } else { None }
    }
}
