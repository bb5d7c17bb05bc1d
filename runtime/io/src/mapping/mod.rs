//! Turns the signals that inputs carry into the channels that are asked for.
//!
//! Inputs register each signal as they meet it, since a log does not say beforehand which buses
//! and messages it has. A channel is bound to a signal by that signal's first value.

mod check;
mod target;
mod triple;
mod wish;

use std::sync::Arc;

use crate::csv::key;
use crate::error::Reach;
use crate::units::Conversion;
use crate::{Error, Naming, Result, Signal, Value, Vehicle, can};
use target::Target;
use triple::Triple;
pub use wish::{Wish, Wishes};

/// The most signals that one recording may carry.
const MAX_SIGNALS: usize = 65_536;

#[derive(Clone)]
pub(crate) struct Mapping {
    /// The inputs' names, for messages.
    inputs: String,
    /// The first, and any other that a later model was added with.
    vehicles: Vec<Arc<Vehicle>>,
    reads_can: bool,
    targets: Vec<Target>,
    triples: Vec<Triple>,
    /// Each signal that was met, with the targets that it feeds.
    signals: Vec<(Signal, Vec<u32>)>,
    /// For each signal that is bound to one target and only scaled: that target, and how.
    shortcuts: Vec<Option<(u32, Conversion)>>,
    /// What the DBCs say may come, and why some of it cannot be decoded.
    promises: Vec<(Signal, Option<Error>)>,
    /// Whether signals may come that nothing has promised.
    is_open_ended: bool,
    takes_all: bool,
    left_out: Vec<String>,
    /// The first target that has not been given its initial value.
    started: usize,
}

impl Mapping {
    pub fn new(inputs: String, vehicle: &Arc<Vehicle>, wishes: Wishes) -> Self {
        let profile = &vehicle.profile;
        let (wishes, left_out, takes_all) = match wishes {
            Wishes::These(wishes) => (wishes, Vec::new(), false),
            Wishes::AllBut(names) => {
                let left_out: Vec<_> = names.iter().map(|name| key(name)).collect();
                let kept = profile.channel.keys().filter(|name| !left_out.contains(&key(name)));
                let axes = profile.axes().map(|name| Wish { optional: false, ..Wish::named(name) });
                let wishes = axes.chain(kept.map(|name| Wish::named(name))).collect();
                (wishes, left_out, profile.channel.is_empty())
            }
        };
        let mut mapping = Self {
            inputs,
            vehicles: vec![vehicle.clone()],
            reads_can: false,
            targets: Vec::new(),
            triples: Vec::new(),
            signals: Vec::new(),
            shortcuts: Vec::new(),
            promises: Vec::new(),
            is_open_ended: false,
            takes_all,
            left_out,
            started: 0,
        };
        mapping.take_up(wishes, 0);
        mapping
    }

    /// Also reads `wishes`, as `vehicle` has them, and returns their positions. If the inputs cannot
    /// give them, nothing changes.
    pub fn extend(&mut self, wishes: Vec<Wish>, vehicle: &Arc<Vehicle>) -> Result<Vec<u32>> {
        let (mut extended, first) = (self.clone(), self.targets.len());
        let known = self.vehicles.iter().position(|known| known.is_same(vehicle));
        if known.is_none() {
            extended.vehicles.push(vehicle.clone());
            extended.promises.extend(
                can::promises(vehicle, self.vehicles.len(), &self.inputs)
                    .filter(|_| self.reads_can),
            );
        }
        let positions = extended.take_up(wishes, known.unwrap_or(self.vehicles.len()));
        for (signal, routes) in &mut extended.signals {
            routes.extend(
                (0..)
                    .zip(&extended.targets)
                    .skip(first)
                    .filter(|(_, target)| target.fits(signal))
                    .map(|(at, _)| at),
            );
        }
        extended.shortcuts.clear();
        extended.check_from(first)?;
        *self = extended;
        Ok(positions)
    }

    /// The position of each wish's target, which is added if it is new.
    fn take_up(&mut self, wishes: Vec<Wish>, vehicle: usize) -> Vec<u32> {
        let positions = wishes.into_iter().map(|wish| self.target_for(wish, vehicle)).collect();
        // An axis cannot be turned without the other two, so they are read too, in its unit.
        for imu in &self.vehicles[vehicle].clone().profile.imu {
            for axes in &imu.axes {
                let is_loose = |target: &&Target| {
                    target.vehicle == vehicle
                        && target.axis.is_none()
                        && axes.iter().any(|axis| key(axis) == key(&target.wish.name))
                };
                while let Some(wish) =
                    self.targets.iter().find(is_loose).map(|target| target.wish.clone())
                {
                    let targets = axes.each_ref().map(|name| {
                        self.target_for(Wish { name: name.clone(), ..wish.clone() }, vehicle)
                    });
                    for (axis, &target) in targets.iter().enumerate() {
                        self.targets[target as usize].axis = Some((self.triples.len(), axis));
                    }
                    self.triples.push(Triple::new(targets, imu.matrix()));
                }
            }
        }
        positions
    }

    fn target_for(&mut self, wish: Wish, vehicle: usize) -> u32 {
        let name = key(&wish.name);
        let is_it = |target: &Target| {
            target.vehicle == vehicle
                && target.wish.unit == wish.unit
                && key(&target.wish.name) == name
        };
        self.targets.iter().position(is_it).map_or_else(|| self.add(wish, vehicle), |at| at as u32)
    }

    fn add(&mut self, wish: Wish, vehicle: usize) -> u32 {
        let rule = self.vehicles[vehicle].profile.rule_of(&wish.name).cloned().unwrap_or_default();
        self.targets.push(Target::new(wish, rule, vehicle));
        self.targets.len() as u32 - 1
    }

    pub fn vehicles(&self) -> &[Arc<Vehicle>] {
        &self.vehicles
    }

    /// The channels, by position.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &Signal> {
        self.targets.iter().map(|target| &target.output)
    }

    /// Whether a channel by this very name is asked for.
    pub fn asks_for(&self, name: &str) -> bool {
        !self.takes_all && self.targets.iter().any(|target| key(target.source()) == key(name))
    }

    /// Whether `signal` would be read, if it came.
    pub fn would_take(&self, signal: &Signal) -> bool {
        self.takes_all || self.targets.iter().any(|target| target.fits(signal))
    }

    /// Notes that whatever the DBCs describe may come.
    pub fn expect_can(&mut self) {
        if !std::mem::replace(&mut self.reads_can, true) {
            self.promises.extend(can::promises(&self.vehicles[0], 0, &self.inputs));
        }
    }

    /// Notes that any signal may yet come.
    pub fn expect_anything(&mut self) {
        self.is_open_ended = true;
    }

    /// Notes a signal that an input has met, and returns the number that its values carry.
    pub fn register(&mut self, signal: Signal) -> Result<u32> {
        if self.signals.len() == MAX_SIGNALS {
            return Err(Error::new(&signal.origin, format!("more than {MAX_SIGNALS} signals")));
        }
        // What is taken as it comes has the signal's very name, and is there once in a file.
        let is_fed = |target: &Target| match self.takes_all && target.axis.is_none() {
            true => signal.naming != Naming::Column && target.wish.name == signal.name,
            false => target.fits(&signal),
        };
        let fed = (0..).zip(&self.targets).filter(|(_, target)| is_fed(target));
        let mut routes: Vec<u32> = fed.map(|(at, _)| at).collect();
        let is_left_out = || self.left_out.iter().any(|name| signal.is(name));
        if self.takes_all && routes.is_empty() && !signal.is_minor && !is_left_out() {
            routes.push(self.add(Wish::named(&signal.name), 0));
            self.targets[routes[0] as usize].output = signal.clone();
        }
        self.signals.push((signal, routes));
        Ok(self.signals.len() as u32 - 1)
    }

    /// Whether a registered signal is worth decoding.
    #[inline]
    pub fn is_read(&self, signal: u32) -> bool {
        !self.signals[signal as usize].1.is_empty()
    }

    /// Whether every signal is read, and not just those that are named.
    pub fn takes_all(&self) -> bool {
        self.takes_all
    }

    /// The profile's channels and axes that nothing asks for, as a misspelt one is.
    pub fn unused(&self) -> Vec<&String> {
        let profile = &self.vehicles[0].profile;
        let is_asked_for =
            |name: &&String| self.targets.iter().any(|target| key(&target.wish.name) == key(name));
        profile.channel.keys().chain(profile.axes()).filter(|name| !is_asked_for(name)).collect()
    }

    /// Appends the channels' values for those of signals, which are in order of time.
    pub fn apply(&mut self, mut values: &[Value], out: &mut Vec<Value>) -> Result<()> {
        while let Some((&value, rest)) = values.split_first() {
            self.route(value, out)?;
            let shortcuts =
                if self.started == self.targets.len() { &self.shortcuts[..] } else { &[] };
            let shortcut = |value: &Value| shortcuts.get(value.signal as usize)?.as_ref();
            let plain = rest.iter().take_while(|value| shortcut(value).is_some()).count();
            // With the count known, nothing is checked for room.
            out.extend(rest[..plain].iter().map(|value| {
                let (at, conversion) = shortcut(value).expect("it was counted");
                Value::new(value.time, *at, conversion.apply(value.value))
            }));
            values = &rest[plain..];
        }
        Ok(())
    }

    fn route(
        &mut self,
        Value { time, signal, value, .. }: Value,
        out: &mut Vec<Value>,
    ) -> Result<()> {
        if signal == Value::RESTART {
            self.started = 0;
        }
        if self.started < self.targets.len() && signal != Value::GAP {
            let new = (0..)
                .zip(&self.targets)
                .skip(std::mem::replace(&mut self.started, self.targets.len()));
            out.extend(
                new.filter_map(|(at, target)| Some(Value::new(time, at, target.initial()?))),
            );
        }
        let Some(routes) = self.signals.get(signal as usize).map(|(_, routes)| routes.len()) else {
            out.push(Value::mark(time, signal));
            return Ok(());
        };
        for route in 0..routes {
            let at = self.signals[signal as usize].1[route];
            if self.targets[at as usize].bound != Some(signal) {
                self.bind(at as usize, signal).map_err(|error| error.reaching(Reach::Channels))?;
            }
            let target = &self.targets[at as usize];
            match (target.axis, target.convert(value)) {
                (Some((triple, axis)), value) => self.triples[triple].take(time, axis, value, out),
                (None, value) => out.push(Value::new(time, at, value)),
            }
            if routes == 1 && target.axis.is_none() && target.rule.map.is_empty() {
                self.shortcuts.resize(self.signals.len(), None);
                self.shortcuts[signal as usize] = Some((at, target.conversion));
            }
        }
        Ok(())
    }

    /// A logger's next file may take a signal over, but two may not give it in turns.
    #[cold]
    fn bind(&mut self, at: usize, number: u32) -> Result<()> {
        let signal = &self.signals[number as usize].0;
        if let Some(bound) = self.targets[at].bound {
            let before = &self.signals[bound as usize].0;
            if before.name != signal.name || self.targets[at].retired.contains(&number) {
                return Err(self.ambiguous(at, before, signal));
            }
            self.targets[at].retired.push(bound);
            self.shortcuts.clear();
        }
        if let Some((triple, _)) = self.targets[at].axis {
            // Axes are mixed, so they take the unit of the one that came first.
            let first = self.targets.iter().find(|other| {
                other.bound.is_some() && other.axis.is_some_and(|axis| axis.0 == triple)
            });
            self.targets[at].output.unit = first.unwrap_or(&self.targets[at]).output.unit.clone();
        }
        self.targets[at].bound = Some(number);
        self.targets[at].adapt_to(signal)
    }
}
