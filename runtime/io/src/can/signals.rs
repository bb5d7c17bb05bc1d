//! What a vehicle's DBCs say that its buses may carry.

use std::sync::Arc;

use super::Database;
use super::dbc::Message;
use crate::mapping::Mapping;
use crate::{Error, Naming, Signal, Vehicle};

/// The signals of `message`, which `path` names, for the vehicle at position `vehicle`.
pub(super) fn signals(
    message: &Message,
    path: &str,
    origin: &str,
    vehicle: usize,
) -> impl Iterator<Item = Signal> {
    message.fields.iter().map(move |field| Signal {
        name: format!("{path}.{}", field.name),
        unit: field.unit.clone(),
        naming: Naming::Can,
        choices: field.choices.clone(),
        is_minor: false,
        origin: origin.into(),
        vehicle,
    })
}

/// Each signal of the DBCs, with why it cannot be decoded if it cannot.
pub(crate) fn promises(
    vehicle: &Vehicle,
    number: usize,
    origin: &str,
) -> impl Iterator<Item = (Signal, Option<Error>)> {
    let mut databases = Vec::<(&Arc<Database>, &str)>::new();
    for bus in &vehicle.buses {
        for database in &bus.databases {
            match databases.iter_mut().find(|known| Arc::ptr_eq(known.0, database)) {
                // A DBC that serves several buses does not say on which a message is.
                Some(known) => known.1 = "*",
                None => databases.push((database, bus.name.as_deref().unwrap_or("*"))),
            }
        }
    }
    let messages = databases
        .into_iter()
        .flat_map(|(database, bus)| database.messages.iter().map(move |message| (message, bus)));
    messages.flat_map(move |(message, bus)| {
        let faults = message.fields.iter().map(|field| field.fault.clone());
        signals(message, &format!("{bus}.{}", message.name), origin, number)
            .zip(faults)
            .collect::<Vec<_>>()
    })
}

/// The identifier and mask of each message on `interface` that has a signal to read.
pub(super) fn filters(interface: &str, mapping: &Mapping) -> Vec<(u32, u32)> {
    let mut filters = Vec::new();
    for (number, bus) in mapping
        .vehicles()
        .iter()
        .enumerate()
        .filter_map(|(number, vehicle)| Some((number, vehicle.bus(interface)?)))
    {
        let is_read = |message: &&Message| {
            let path = format!("{}.{}", bus.name.as_deref().unwrap_or(interface), message.name);
            signals(message, &path, "", number).any(|signal| mapping.would_take(&signal))
        };
        let messages = bus.databases.iter().flat_map(|database| &database.messages);
        filters.extend(messages.filter(is_read).map(|message| (message.id, message.mask())));
    }
    filters.sort_unstable();
    filters.dedup();
    filters
}
