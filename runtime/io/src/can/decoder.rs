//! Frames to signals' values.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::signals::signals;
use super::{Database, Frame, Kind};
use crate::feed::Sink;
use crate::mapping::Mapping;
use crate::{Error, Result, Vehicle};

/// The most identifiers that are remembered as unknown. A bus has hundreds.
const REMEMBERED: usize = 1 << 16;

/// A message from one sender on one interface.
struct Tap {
    database: Arc<Database>,
    message: usize,
    /// The number of its first signal. The others follow.
    first: u32,
}

pub(crate) struct Decoder {
    name: String,
    /// Whose DBCs it decodes by, that one's position, and the decoder for the next.
    vehicle: Arc<Vehicle>,
    number: usize,
    next: Option<Box<Decoder>>,
    taps: Vec<Tap>,
    /// Each tap by its first signal's origin and name, and by interface and identifier.
    named: FxHashMap<(String, String), usize>,
    seen: FxHashMap<(u16, u32), Option<usize>>,
    /// The frames of each kind, and the values that a frame was too short for.
    counts: [u64; 4],
    short: u64,
    /// Why signals that would be read are not.
    faults: Vec<Error>,
}

impl Decoder {
    /// A decoder for the input called `name`.
    pub fn new(name: &str, mapping: &mut Mapping) -> Self {
        mapping.expect_can();
        Self::of_vehicle(name, 0, mapping)
    }

    fn of_vehicle(name: &str, number: usize, mapping: &Mapping) -> Self {
        let (taps, named, seen, counts, faults) = Default::default();
        let vehicle = mapping.vehicles()[number].clone();
        Self {
            name: name.into(),
            vehicle,
            number,
            next: None,
            taps,
            named,
            seen,
            counts,
            short: 0,
            faults,
        }
    }

    pub fn require_dbc(&self) -> Result<()> {
        match !self.vehicle.has_dbc() {
            true => Err(Error::new(&self.name, "CAN frames need a DBC; give one with --dbc")),
            false => Ok(()),
        }
    }

    /// Puts the frame's values into `sink`. `interface` names its interface, when that is first needed.
    #[inline]
    pub fn decode(
        &mut self,
        frame: &Frame,
        interface: &dyn Fn() -> String,
        sink: &mut Sink,
    ) -> Result<()> {
        self.counts[frame.kind as usize] += 1;
        if frame.kind == Kind::Lost {
            sink.gap();
            return Ok(());
        }
        let tap = match self.seen.get(&(frame.interface, frame.id)) {
            _ if frame.kind != Kind::Data => None,
            Some(&tap) => tap,
            None => self.meet(frame, &interface(), sink.mapping)?,
        };
        if let Some(Tap { database, message, first }) = tap.map(|tap| &self.taps[tap]) {
            let message = &database.messages[*message];
            for (signal, field) in (*first..).zip(&message.fields) {
                match sink.mapping.is_read(signal).then(|| message.value(field, frame)) {
                    Some(Some(value)) => sink.put(frame.time, signal, value),
                    Some(None) => {
                        self.short += u64::from(
                            field.switch.is_none()
                                && field.fault.is_none()
                                && field.raw(frame).is_none(),
                        )
                    }
                    None => {}
                }
            }
        }
        if self.number + 1 < sink.mapping.vehicles().len() {
            let new = || Box::new(Self::of_vehicle(&self.name, self.number + 1, sink.mapping));
            return self.next.get_or_insert_with(new).decode(frame, interface, sink);
        }
        sink.end_record(frame.time);
        Ok(())
    }

    /// Registers the signals of a frame whose like has not been seen.
    #[cold]
    fn meet(
        &mut self,
        frame: &Frame,
        interface: &str,
        mapping: &mut Mapping,
    ) -> Result<Option<usize>> {
        let found = self.vehicle.bus(interface).and_then(|bus| {
            let in_database =
                |database: &Arc<Database>| Some((database.clone(), database.find(frame.id)?));
            Some((
                bus.name.as_deref().unwrap_or(interface).to_owned(),
                bus.databases.iter().find_map(in_database)?,
            ))
        });
        let mut tap = None;
        if let Some((bus, (database, at))) = found {
            let message = &database.messages[at];
            let sender =
                if message.is_j1939 { format!("@{:02X}", frame.id & 0xFF) } else { String::new() };
            let place =
                (format!("{} ({interface})", self.name), format!("{bus}.{}{sender}", message.name));
            // J1939 frames that differ only in their priority or their receiver are one message.
            tap = self.named.get(&place).copied().filter(|_| message.is_j1939);
            if tap.is_none() {
                let numbers = signals(message, &place.1, &place.0, self.number)
                    .map(|signal| mapping.register(signal));
                let first = numbers.collect::<Result<Vec<_>>>()?.first().copied().unwrap_or(0);
                let read =
                    (first..).zip(&message.fields).filter(|(signal, _)| mapping.is_read(*signal));
                self.faults.extend(read.filter_map(|(_, field)| field.fault.clone()));
                tap = Some(self.taps.len());
                self.named.insert(place, self.taps.len());
                self.taps.push(Tap { database: database.clone(), message: at, first });
            }
        }
        if self.seen.len() < REMEMBERED || (tap.is_some() && self.seen.len() < 2 * REMEMBERED) {
            self.seen.insert((frame.interface, frame.id), tap);
        }
        Ok(tap)
    }

    pub fn warnings(&self) -> Vec<String> {
        let ([data, remote, errors, lost], name) = (self.counts, &self.name);
        let skipped = (remote + errors > 0)
            .then(|| format!("{name}: skipped {errors} error frames and {remote} remote frames"));
        let unknown = (data > 0 && self.taps.is_empty()).then(|| {
            format!("{name}: no DBC that is given with --dbc describes any of its {data} frames")
        });
        let faulty = self
            .faults
            .first()
            .map(|first| format!("left out {} signals; the first: {first}", self.faults.len()));
        let lost = (lost > 0).then(|| format!("{name}: its logger dropped frames {lost} times"));
        let short = (self.short > 0).then(|| {
            format!("{name}: left out {} values that their frames were too short for", self.short)
        });
        [skipped, lost, short, unknown, faulty].into_iter().flatten().collect()
    }
}
