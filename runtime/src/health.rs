//! Which channels cannot be trusted, and why.

use std::fmt;

use crate::Channel;

/// How many faulty channels a [`Health`] names. Any more are counted.
const NAMED: usize = 16;

/// What is wrong with a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is required and has sent nothing yet.
    Missing,
    /// It is required and has sent nothing for longer than its timeout.
    Stale,
    /// It has kept one value for longer than it rightly can.
    Stuck,
    /// It sent NaN or an infinity.
    NonFinite,
    /// It sent a value outside its physical limits.
    OutOfRange,
    /// It is a camera, and has sent one picture for longer than it rightly can.
    Frozen,
    /// It is a camera, and its picture is black.
    Black,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Fault::Missing => "missing",
            Fault::Stale => "stale",
            Fault::Stuck => "stuck",
            Fault::NonFinite => "non-finite",
            Fault::OutOfRange => "out of range",
            Fault::Frozen => "frozen",
            Fault::Black => "black",
        })
    }
}

/// The state of all channels in one frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    faults: heapless::Vec<(u16, Fault), NAMED>,
    unnamed: usize,
    whole_input: Option<&'static str>,
}

impl Health {
    /// A fault of the input as a whole.
    pub fn of_input(fault: &'static str) -> Self {
        Self { whole_input: Some(fault), ..Self::default() }
    }

    pub(crate) fn report(&mut self, channel: usize, fault: Fault) {
        if self.faults.push((channel as u16, fault)).is_err() {
            self.unnamed += 1;
        }
    }

    /// Whether nothing is wrong.
    pub fn is_ok(&self) -> bool {
        self.faults.is_empty() && self.whole_input.is_none()
    }

    /// The first 16 faulty channels, by position.
    pub fn faults(&self) -> &[(u16, Fault)] {
        &self.faults
    }

    /// `ok`, or the faults by name, as in `speed stale, yaw_rate stuck`.
    pub fn describe<'a>(&'a self, channels: &'a [Channel]) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| {
            if self.faults.is_empty() {
                return f.write_str(self.whole_input.unwrap_or("ok"));
            }
            for (position, &(channel, fault)) in self.faults.iter().enumerate() {
                let separator = if position == 0 { "" } else { ", " };
                write!(f, "{separator}{} {fault}", channels[usize::from(channel)].name)?;
            }
            if self.unnamed > 0 {
                write!(f, " and {} more", self.unnamed)?;
            }
            Ok(())
        })
    }
}
