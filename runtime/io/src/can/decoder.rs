//! Frames to signals' values.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::dbc::Message;
use super::{Bus, Database, Frame, Kind};
use crate::feed::Sink;
use crate::mapping::Mapping;
use crate::{Error, Naming, Result, Signal, Vehicle};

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
    buses: Vec<Bus>,
    taps: Vec<Tap>,
    /// Each tap by its first signal's origin and name, and by interface and identifier.
    named: FxHashMap<(String, String), usize>,
    seen: FxHashMap<(u16, u32), Option<usize>>,
    /// Data, remote and error frames.
    counts: [u64; 3],
    /// Why signals that would be read are not.
    faults: Vec<Error>,
}

impl Decoder {
    /// A decoder for the input called `name`. It tells `mapping` what the DBCs describe.
    pub fn new(name: &str, vehicle: &Vehicle, mapping: &mut Mapping) -> Self {
        let buses = vehicle.buses.clone();
        if !mapping.has_promises() {
            let mut promised = Vec::<&Arc<Database>>::new();
            for bus in &buses {
                for database in &bus.databases {
                    // A DBC that serves several buses does not say on which a message is.
                    let serves =
                        |bus: &&Bus| bus.databases.iter().any(|other| Arc::ptr_eq(other, database));
                    let is_shared = buses.iter().filter(serves).count() > 1;
                    if promised.iter().any(|other| Arc::ptr_eq(other, database)) {
                        continue;
                    }
                    promised.push(database);
                    let bus = bus.name.as_deref().filter(|_| !is_shared).unwrap_or("*");
                    for message in &database.messages {
                        let path = format!("{bus}.{}", message.name);
                        let signals = signals(message, &path, name);
                        signals.zip(&message.fields).for_each(|(signal, field)| {
                            mapping.promise(signal, field.fault.clone())
                        });
                    }
                }
            }
        }
        let (taps, named, seen, counts, faults) = Default::default();
        Self { name: name.into(), buses, taps, named, seen, counts, faults }
    }

    pub fn require_dbc(&self) -> Result<()> {
        match self.buses.iter().all(|bus| bus.databases.is_empty()) {
            true => Err(Error::new(&self.name, "CAN frames need a DBC; give one with --dbc")),
            false => Ok(()),
        }
    }

    fn bus(&self, interface: &str) -> Option<&Bus> {
        let stated =
            self.buses.iter().find(|bus| bus.interfaces.iter().any(|name| name == interface));
        stated.or_else(|| self.buses.iter().find(|bus| bus.interfaces.is_empty()))
    }

    /// The identifier and mask of each message on `interface` that has a signal to read.
    pub fn filters(&self, interface: &str, mapping: &Mapping) -> Vec<(u32, u32)> {
        let Some(bus) = self.bus(interface) else { return Vec::new() };
        let is_read = |message: &&Message| {
            let path = format!("{}.{}", bus.name.as_deref().unwrap_or(interface), message.name);
            signals(message, &path, "").any(|signal| mapping.would_take(&signal))
        };
        let messages = bus.databases.iter().flat_map(|database| &database.messages);
        messages.filter(is_read).map(|message| (message.id, message.mask())).collect()
    }

    /// Puts the frame's values into `sink`. `interface` names its interface, when that is first needed.
    #[inline]
    pub fn decode(
        &mut self,
        frame: &Frame,
        interface: impl FnOnce() -> String,
        sink: &mut Sink,
    ) -> Result<()> {
        match frame.kind {
            Kind::Lost => {
                sink.gap();
                return Ok(());
            }
            kind => self.counts[kind as usize] += 1,
        }
        let tap = match self.seen.get(&(frame.interface, frame.id)) {
            _ if frame.kind != Kind::Data => None,
            Some(&tap) => tap,
            None => self.meet(frame, &interface(), sink.mapping)?,
        };
        if let Some(Tap { database, message, first }) = tap.map(|tap| &self.taps[tap]) {
            let message = &database.messages[*message];
            for (signal, field) in (*first..).zip(&message.fields) {
                if sink.mapping.is_read(signal)
                    && let Some(value) = message.value(field, frame)
                {
                    sink.put(frame.time, signal, value);
                }
            }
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
        self.require_dbc()?;
        let found = self.bus(interface).and_then(|bus| {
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
                let numbers =
                    signals(message, &place.1, &place.0).map(|signal| mapping.register(signal));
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
        let ([data, remote, errors], name) = (self.counts, &self.name);
        let skipped = (remote + errors > 0)
            .then(|| format!("{name}: skipped {errors} error frames and {remote} remote frames"));
        let unknown = (data > 0 && self.taps.is_empty())
            .then(|| format!("{name}: no DBC describes any of its {data} frames"));
        let faulty = self
            .faults
            .first()
            .map(|first| format!("left out {} signals; the first: {first}", self.faults.len()));
        [skipped, unknown, faulty].into_iter().flatten().collect()
    }
}

fn signals(message: &Message, path: &str, origin: &str) -> impl Iterator<Item = Signal> {
    message.fields.iter().map(move |field| Signal {
        name: format!("{path}.{}", field.name),
        unit: field.unit.clone(),
        naming: Naming::Can,
        choices: field.choices.clone(),
        is_minor: false,
        origin: origin.into(),
    })
}
