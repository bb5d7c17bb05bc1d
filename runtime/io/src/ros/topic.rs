//! One topic's messages as signals' values, or as CAN frames.

use std::sync::Arc;

use onset::{SECOND, Time};

use super::cdr::{Cursor, Path, Place};
use super::schema::Type;
use crate::can::{Decoder, Frame, Kind, MAX_LENGTH};
use crate::feed::Sink;
use crate::mapping::Mapping;
use crate::{Error, Naming, Result, Signal};

/// A header's stamp is the better time, unless it is on another clock than the bag's.
const SAME_CLOCK: u64 = SECOND as u64 / 2;
/// The units that ROS prescribes (REP 103), by a field's name.
const UNITS: [(&str, &str); 7] = [
    (".linear_acceleration.", "m/s2"),
    (".angular_velocity.", "rad/s"),
    (".twist.linear.", "m/s"),
    (".twist.angular.", "rad/s"),
    (".position.", "m"),
    (".accel.linear.", "m/s2"),
    (".wrench.force.", "N"),
];

/// What a number of a message is.
#[derive(Clone, Copy)]
enum Role {
    Signal(u32),
    Seconds,
    Nanoseconds,
    Id,
    IsExtended,
    /// A flag that makes the frame one of this kind.
    Makes(Kind),
    Length,
    Byte(usize),
    Nothing,
}

pub(super) struct Topic {
    name: String,
    origin: String,
    /// Its number, as a CAN interface.
    number: u16,
    kind: Arc<Type>,
    is_can: bool,
    /// Whether any of its fields has been read. Until then, a bad message is nobody's loss.
    is_read: bool,
    places: Place<Role>,
    /// The last message's time, and whether that was its stamp.
    last: (Time, bool),
}

impl Topic {
    pub fn new(origin: &str, name: &str, number: u16, kind: impl Into<Arc<Type>>) -> Self {
        let kind = kind.into();
        let is_can =
            kind.is_named("can_msgs/Frame") || kind.is_named("ros2_socketcan_msgs/FdFrame");
        Self {
            name: name.into(),
            origin: origin.into(),
            number,
            kind,
            is_can,
            is_read: is_can,
            places: Place::default(),
            last: (Time::MIN, false),
        }
    }

    /// Puts the values of a message that was recorded at `logged` into `sink`.
    pub fn decode(
        &mut self,
        message: &[u8],
        logged: Time,
        decoder: &mut Decoder,
        sink: &mut Sink,
    ) -> Result<()> {
        let Self { name, origin, number, kind, is_can, is_read, places, last } = self;
        let (mut frame, mut stamp, mut failure, before) =
            (Frame::new(), 0 as Time, None, sink.values.len());
        let mut each = |path: &Path, kept: &mut Option<Role>, value: f64| {
            let role = *kept.get_or_insert_with(|| {
                let role = role(&path.to_string(), kind, name, origin, *is_can, sink.mapping);
                role.map_err(|error| failure = Some(error)).unwrap_or(Role::Nothing)
            });
            match role {
                Role::Signal(signal) if sink.mapping.is_read(signal) => sink.put(0, signal, value),
                Role::Seconds => stamp = (value as Time).saturating_mul(SECOND),
                Role::Nanoseconds => stamp = stamp.saturating_add(value as Time),
                Role::Id => frame.set_id(value as u32, false),
                Role::IsExtended => frame.set_id(frame.id, value != 0.0),
                Role::Makes(kind) if value != 0.0 => frame.kind = kind,
                Role::Length => frame.length = (value as usize).min(MAX_LENGTH),
                Role::Byte(at) => frame.data[at] = value as u8,
                _ => {}
            }
        };
        let walked = Cursor::new(message)
            .and_then(|mut cursor| cursor.walk(kind, &Path::Root, Some(places), &mut each));
        *is_read |= sink.values.len() > before;
        if walked.is_none() && !*is_read && failure.is_none() {
            return Ok(());
        } else if walked.is_none() || failure.is_some() {
            sink.values.truncate(before);
            return Err(failure.unwrap_or_else(|| {
                Error::of_one_row(
                    origin,
                    format!("a message of {name} does not fit its definition"),
                )
            }));
        }
        // A lag near the limit must not make the topic's samples change places.
        let is_stamped = match *last {
            (_, true) => stamp.abs_diff(logged) <= 2 * SAME_CLOCK,
            (time, false) => stamp.abs_diff(logged) <= SAME_CLOCK && stamp >= time,
        };
        frame.time = if is_stamped { stamp } else { logged };
        *last = (frame.time, is_stamped);
        sink.values[before..].iter_mut().for_each(|value| value.time = frame.time);
        if *is_can {
            frame.interface = *number;
            decoder.decode(&frame, &|| name.clone(), sink)?;
        }
        sink.end_record(frame.time);
        Ok(())
    }
}

fn role(
    path: &str,
    kind: &Type,
    topic: &str,
    origin: &str,
    is_can: bool,
    mapping: &mut Mapping,
) -> Result<Role> {
    let byte = path.strip_prefix(".data[").and_then(|rest| rest.strip_suffix(']')?.parse().ok());
    // A message that is itself a twist has no field of that name.
    let own = if let Type::Message(name, _) = kind { name.rsplit('/').next() } else { None };
    let within = format!(".{}{path}", own.unwrap_or_default().to_lowercase());
    Ok(match path {
        ".header.stamp.sec" => Role::Seconds,
        ".header.stamp.nanosec" => Role::Nanoseconds,
        ".id" if is_can => Role::Id,
        ".is_extended" if is_can => Role::IsExtended,
        ".is_rtr" if is_can => Role::Makes(Kind::Remote),
        ".is_error" if is_can => Role::Makes(Kind::Error),
        ".dlc" | ".len" if is_can => Role::Length,
        _ if is_can => byte.filter(|&at| at < MAX_LENGTH).map_or(Role::Nothing, Role::Byte),
        _ => Role::Signal(
            mapping.register(Signal {
                name: format!("{topic}{path}"),
                unit: UNITS
                    .iter()
                    .find(|(field, _)| within.contains(field))
                    .map(|(_, unit)| (*unit).into()),
                naming: Naming::Field,
                is_minor: path.contains("covariance") || path.contains("stamp."),
                origin: origin.into(),
                ..Signal::default()
            })?,
        ),
    })
}
