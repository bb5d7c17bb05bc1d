//! What an input carries, before it is any model's channel.

use onset::Time;

use crate::csv::{Column, key};

/// Where a signal's name comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Naming {
    /// A column, or a channel of a profile. It is known by its whole name.
    #[default]
    Column,
    /// `bus.MESSAGE.SIGNAL`, which the last one or two parts also name.
    Can,
    /// `/topic.field.x`, which its last parts also name.
    Field,
}

/// One quantity of an input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signal {
    /// Its whole name.
    pub name: String,
    /// Its unit, if the input states one.
    pub unit: Option<String>,
    /// How it is named.
    pub naming: Naming,
    /// The names of its values, from a DBC.
    pub choices: Vec<(f64, String)>,
    /// Whether it is read only when asked for by name, as words and covariances are.
    pub(crate) is_minor: bool,
    /// The input, and the interface in it, for messages.
    pub(crate) origin: String,
    /// For a CAN signal, whose DBCs it was decoded by, since models may each bring their own.
    pub(crate) vehicle: usize,
}

impl Signal {
    pub(crate) fn of_column(Column { name, unit }: Column, origin: &str) -> Self {
        Self { name, unit, origin: origin.into(), ..Self::default() }
    }

    /// A model's channel as a column.
    pub fn of_channel(channel: &onset::Channel) -> Self {
        Self { name: channel.name.clone(), unit: channel.unit.clone(), ..Self::default() }
    }

    /// The same under another name.
    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// Whether someone who asks for `name` could mean this.
    pub fn is(&self, name: &str) -> bool {
        if self.naming == Naming::Column {
            return key(&self.name) == key(name);
        }
        let mut own = self.name.rsplit('.');
        name.rsplit('.').all(|part| own.next().is_some_and(|own| is_same_part(own, part)))
    }

    /// The shortest name that no other of `all` has. A CAN signal keeps its message's, so that
    /// a model's channels are the same whichever interface the log was taken on.
    pub fn short_name<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> String {
        let Some(short) = self.without_bus() else { return self.name.clone() };
        let last = short.rsplit('.').next().unwrap_or_default();
        let mut alike = all.into_iter().filter(|other| other.name.ends_with(last));
        match alike.any(|other| other.name != self.name && other.is(&short)) {
            true => self.name.clone(),
            false => short,
        }
    }

    fn without_bus(&self) -> Option<String> {
        let mut parts = self.name.rsplit('.').filter(|_| self.naming == Naming::Can);
        let (signal, message) = (parts.next()?, parts.next()?);
        Some(format!("{}.{signal}", message.split('@').next()?))
    }
}

/// `*` is a bus that is not known yet, and a J1939 sender's `@address` may be left out.
fn is_same_part(own: &str, asked: &str) -> bool {
    let plain = |part: &str| key(part.split('@').next().unwrap_or(part).trim_start_matches('/'));
    match (own.split_once('@'), asked.split_once('@')) {
        (Some((_, a)), Some((_, b))) if !a.eq_ignore_ascii_case(b) => false,
        _ => own == "*" || plain(own) == plain(asked),
    }
}

/// A signal's value at one time, or a mark on the clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    /// When it was measured.
    pub time: Time,
    /// The number.
    pub value: f64,
    /// The signal's position, or one of the marks below.
    pub signal: u32,
    /// Keeps values of one time in order through a sort that needs no memory.
    pub(crate) order: u32,
}

impl Value {
    /// Time passed with nothing that is read.
    pub const TICK: u32 = u32::MAX;
    /// Data was lost, or is overdue. Its time means nothing.
    pub const GAP: u32 = u32::MAX - 1;
    /// The clock was set back to this time.
    pub const RESTART: u32 = u32::MAX - 2;

    /// The value of the signal at position `signal`.
    #[inline]
    pub fn new(time: Time, signal: u32, value: f64) -> Self {
        Self { time, value, signal, order: 0 }
    }

    pub(crate) fn mark(time: Time, mark: u32) -> Self {
        Self::new(time, mark, 0.0)
    }

    /// Whether it is a signal's, and no mark.
    #[inline]
    pub fn is_sample(&self) -> bool {
        self.signal < Self::RESTART
    }
}

/// Puts `values` in order of time, and keeps the order of those of one time.
pub(crate) fn sort(values: &mut [Value]) {
    (0..).zip(&mut *values).for_each(|(order, value)| value.order = order);
    values.sort_unstable_by_key(|value| (value.time, value.order));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_named_by_its_last_parts() {
        let can =
            |name: &str| Signal { name: name.into(), naming: Naming::Can, ..Signal::default() };
        let speed = can("can0.CCVS@0B.WHEEL_SPEED");
        for name in ["wheel speed", "ccvs.wheel_speed", "can0.CCVS@0b.WHEEL_SPEED"] {
            assert!(speed.is(name), "{name}");
        }
        for name in
            ["speed", "can1.CCVS.WHEEL_SPEED", "CCVS@00.WHEEL_SPEED", "x.can0.CCVS.WHEEL_SPEED"]
        {
            assert!(!speed.is(name), "{name}");
        }
        assert_eq!(speed.short_name([&speed]), "CCVS.WHEEL_SPEED");
        assert_eq!(speed.short_name([&can("can1.CCVS@0B.WHEEL_SPEED")]), speed.name);
        assert!(!Signal { name: "gps.speed".into(), ..Signal::default() }.is("speed"));
    }
}
