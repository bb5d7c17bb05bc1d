//! One channel that is asked for, and how a signal's values become its own.

use super::Wish;
use crate::csv::key;
use crate::profile::ChannelRule;
use crate::units::{Conversion, conversion};
use crate::{Error, Naming, Result, Signal};

/// The key of a value map that stands for every other value.
const OTHERWISE: &str = "else";

#[derive(Clone)]
pub(super) struct Target {
    /// The name and unit under which its values are given.
    pub output: Signal,
    pub wish: Wish,
    pub rule: ChannelRule,
    /// The position of the vehicle that it was asked of.
    pub vehicle: usize,
    /// The signal that gives its values, and those that did in earlier files.
    pub bound: Option<u32>,
    pub retired: Vec<u32>,
    /// Which turned triple it is in, and which axis of that it is.
    pub axis: Option<(usize, usize)>,
    map: Vec<(f64, f64)>,
    pub conversion: Conversion,
}

impl Target {
    pub fn new(wish: Wish, rule: ChannelRule, vehicle: usize) -> Self {
        let unit = wish.unit.clone().or(rule.unit.clone());
        Self {
            output: Signal { name: wish.name.clone(), unit, ..Signal::default() },
            wish,
            rule,
            vehicle,
            bound: None,
            retired: Vec::new(),
            axis: None,
            map: Vec::new(),
            conversion: Conversion { factor: 1.0, offset: 0.0 },
        }
    }

    /// The name that is looked for among the signals.
    pub fn source(&self) -> &str {
        self.rule.signal.as_deref().unwrap_or(&self.wish.name)
    }

    /// Whether `signal` could be the one that is looked for.
    pub fn fits(&self, signal: &Signal) -> bool {
        (signal.naming != Naming::Can || signal.vehicle == self.vehicle) && signal.is(self.source())
    }

    /// Its value before the first sample, which the rule states in its own unit.
    pub fn initial(&self) -> Option<f64> {
        let initial = self.rule.initial?;
        Some(conversion(self.rule.unit.as_deref(), self.wish.unit.as_deref())?.apply(initial))
    }

    /// The channel as a message names it.
    pub fn described(&self) -> String {
        match &self.rule.signal {
            Some(signal) => format!("{} = {signal}", self.wish.name),
            None => self.wish.name.clone(),
        }
    }

    /// Works out the value map and the units for values that come from `signal`.
    pub fn adapt_to(&mut self, signal: &Signal) -> Result<()> {
        let (rule, name) = (&self.rule, &self.wish.name);
        let fail = |cause: String| Error::new(&signal.origin, cause);
        self.map.clear();
        for (text, &to) in rule.map.iter().filter(|(text, _)| *text != OTHERWISE) {
            let named = signal.choices.iter().filter(|choice| key(&choice.1) == key(text));
            let before = self.map.len();
            match text.parse() {
                Ok(from) => self.map.push((from, to)),
                Err(_) => self.map.extend(named.map(|choice| (choice.0, to))),
            }
            if self.map.len() == before {
                let known: Vec<_> = signal.choices.iter().map(|choice| &choice.1).collect();
                return Err(fail(format!(
                    "the map of {name:?} has {text:?}, but the named values of {} are {known:?}",
                    signal.name
                )));
            }
        }

        let own_unit = signal.unit.as_deref().filter(|_| rule.map.is_empty());
        let from = rule.unit.as_deref().or(own_unit);
        let to = self.wish.unit.as_deref().or(self.output.unit.as_deref());
        let Some(Conversion { factor, offset }) = conversion(from, to) else {
            let [from, to] = [from, to].map(Option::unwrap_or_default);
            let hint = match signal.naming {
                _ if from.contains(char::REPLACEMENT_CHARACTER) => "; save the file as UTF-8",
                Naming::Column => "",
                _ => "; state its unit in a profile",
            };
            return Err(fail(format!(
                "{name:?} is in {from:?}, which does not convert to {to:?}{hint}"
            )));
        };
        self.conversion = Conversion {
            factor: rule.scale.unwrap_or(1.0) * factor,
            offset: rule.offset * factor + offset,
        };
        self.output.unit = to.or(from).map(Into::into);
        if signal.naming == Naming::Column && signal.is(name) {
            self.output.name.clone_from(&signal.name);
        }
        Ok(())
    }

    /// A value that the map does not know is NaN, which makes the channel unhealthy.
    #[inline]
    pub fn convert(&self, mut value: f64) -> f64 {
        if !self.rule.map.is_empty() {
            let found = self.map.iter().find(|pair| (pair.0 - value).abs() < 1e-9);
            let otherwise = || self.rule.map.get(OTHERWISE).filter(|_| !value.is_nan()).copied();
            value = found.map(|pair| pair.1).or_else(otherwise).unwrap_or(f64::NAN);
        }
        self.conversion.apply(value)
    }
}
