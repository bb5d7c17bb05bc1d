//! A DBC's messages and signals. The `can-dbc` crate parses each statement that decoding needs.

mod field;
mod statements;

use can_dbc::{
    AttributeDefinition, AttributeValue, AttributeValueType, Dbc, MultiplexIndicator,
    SignalExtendedValueType, ValueDescription,
};
use rustc_hash::FxHashMap;

use super::{EXTENDED, Frame};
use crate::bytes::Coding;
use crate::{Error, Result};
use field::Field;
use statements::Statement;

const LARGEST: usize = 64 << 20;
/// The deepest that multiplexers may nest, which also ends a circle of them.
const DEEPEST: usize = 16;
const FORMAT: &str = "VFrameFormat";
/// Names of more than 32 letters are cut short, and kept whole in these attributes.
const LONG_NAMES: [&str; 2] = ["SystemMessageLongSymbol", "SystemSignalLongSymbol"];

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub name: String,
    pub id: u32,
    pub fields: Vec<Field>,
    pub is_j1939: bool,
}

impl Message {
    /// The value of a field, unless this frame does not have it.
    #[inline]
    pub fn value(&self, field: &Field, frame: &Frame) -> Option<f64> {
        let (mut inner, mut depth) = (field, 0..DEEPEST);
        while let Some((switch, ranges)) = &inner.switch {
            inner = &self.fields[*switch];
            let chosen = inner.raw(frame).filter(|_| depth.next().is_some())?;
            ranges.iter().find(|range| range.contains(&chosen))?;
        }
        let raw = field.raw(frame)?;
        let value = field.scaled(field.coding.number(raw, field.bits));
        (!self.is_j1939 || !field.is_unavailable(raw, value)).then_some(value)
    }

    /// The bits of an identifier that make a frame this message.
    pub fn mask(&self) -> u32 {
        if self.is_j1939 { group_mask(self.id) } else { u32::MAX }
    }

    fn field(&mut self, name: &str) -> Option<&mut Field> {
        self.fields.iter_mut().find(|field| field.name == name)
    }
}

/// The bits of a J1939 parameter group number. Below format 240, its last byte is an address.
fn group_mask(id: u32) -> u32 {
    EXTENDED | if (id >> 16) & 0xFF < 240 { 0x03FF_0000 } else { 0x03FF_FF00 }
}

#[derive(Debug, Default)]
pub(crate) struct Database {
    pub messages: Vec<Message>,
    by_id: FxHashMap<u32, usize>,
    by_group: FxHashMap<u32, usize>,
}

impl Database {
    /// Reads a DBC, which is in Windows-1252 unless it has a byte-order mark.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > LARGEST {
            return Err(Error::new(name, "a DBC may have at most 64 MiB"));
        }
        let text = encoding_rs::WINDOWS_1252.decode(bytes).0;
        let statements = statements::split(&text);
        let fault = |statement: &Statement, cause: &str| {
            Error::new(format!("{name}, line {}", statement.line), cause)
        };
        let mut database = Self::default();
        let described =
            statements.iter().filter(|statement| ["BO_", "SG_"].contains(&statement.keyword));
        for block in described.collect::<Vec<_>>().chunk_by(|_, next| next.keyword == "SG_") {
            let message = message(block, &fault);
            database.by_id.insert(message.id, database.messages.len());
            database.messages.push(message);
        }
        if database.messages.is_empty()
            && !statements
                .iter()
                .any(|statement| ["NS_", "BS_", "BU_"].contains(&statement.keyword))
        {
            return Err(Error::new(name, "it is not a DBC"));
        }
        database.refine(&statements, &fault);
        // Of two messages with one identifier the last counts, and Vector's bin for loose signals is none.
        let by_id = std::mem::take(&mut database.by_id);
        let mut position = 0..;
        database.messages.retain(|message| {
            by_id.get(&message.id).copied() == position.next()
                && message.name != "VECTOR__INDEPENDENT_SIG_MSG"
        });
        for (at, message) in database.messages.iter().enumerate() {
            database.by_id.insert(message.id, at);
            if message.is_j1939 {
                database.by_group.entry(message.id & message.mask()).or_insert(at);
            }
        }
        Ok(database)
    }

    /// The position of the message that a frame with this identifier is.
    pub fn find(&self, id: u32) -> Option<usize> {
        self.by_id.get(&id).or_else(|| self.by_group.get(&(id & group_mask(id)))).copied()
    }

    fn message(&mut self, id: u32) -> Option<&mut Message> {
        Some(&mut self.messages[*self.by_id.get(&normal(id))?])
    }

    /// Applies the statements that say more about messages and signals.
    fn refine(&mut self, statements: &[Statement], fault: &impl Fn(&Statement, &str) -> Error) {
        let is_known = |word: &str| {
            [FORMAT, "ProtocolType"]
                .iter()
                .chain(&LONG_NAMES)
                .any(|name| word.trim_matches('"') == *name)
        };
        let mut attributes = String::new();
        for statement in statements {
            let is_attribute = statement.keyword.starts_with("BA_")
                && (0..2).any(|at| is_known(statement.word(at)));
            if !is_attribute
                && !["VAL_", "SIG_VALTYPE_", "SG_MUL_VAL_"].contains(&statement.keyword)
            {
                continue;
            }
            let text = format!("{};\n", statement.text.trim_end_matches([' ', ';']));
            match Dbc::try_from(&text[..]) {
                Ok(_) if is_attribute => attributes += &text,
                Ok(parsed) => self.apply(parsed, |cause| fault(statement, cause)),
                Err(_) if is_attribute || statement.keyword == "VAL_" => {}
                Err(_) => {
                    let message = statement.word(0).parse().ok().and_then(|id| self.message(id));
                    if let Some(field) =
                        message.and_then(|message| message.field(statement.word(1)))
                    {
                        field.fail(fault(
                            statement,
                            "this statement about the signal cannot be read",
                        ));
                    }
                }
            }
        }
        Dbc::try_from(&attributes[..])
            .into_iter()
            .for_each(|parsed| self.apply_attributes(&parsed));
    }

    fn apply(&mut self, parsed: Dbc, fault: impl Fn(&str) -> Error) {
        for values in parsed.value_descriptions {
            if let ValueDescription::Signal { message_id, name, value_descriptions } = values
                && let Some(field) =
                    self.message(message_id.raw()).and_then(|message| message.field(&name))
            {
                let choices = value_descriptions
                    .into_iter()
                    .map(|choice| (field.scaled(choice.id as f64), choice.description));
                field.choices = choices.collect();
            }
        }
        for typed in parsed.signal_extended_value_type_list {
            let field = self
                .message(typed.message_id.raw())
                .and_then(|message| message.field(&typed.signal_name));
            match field.filter(|_| {
                typed.signal_extended_value_type != SignalExtendedValueType::SignedOrUnsignedInteger
            }) {
                Some(field) if [16, 32, 64].contains(&field.bits) => field.coding = Coding::Float,
                Some(field) => field.fail(fault("a float has 16, 32 or 64 bits")),
                None => {}
            }
        }
        for multiplexed in parsed.extended_multiplex {
            let Some(message) = self.message(multiplexed.message_id.raw()) else { continue };
            let switch = message
                .fields
                .iter()
                .position(|field| field.name == multiplexed.multiplexor_signal_name);
            match (message.field(&multiplexed.signal_name), switch) {
                (Some(field), Some(switch)) => {
                    let mut ranges = field.switch.take().map(|before| before.1).unwrap_or_default();
                    ranges.extend(
                        multiplexed.mappings.iter().map(|range| range.min_value..=range.max_value),
                    );
                    field.switch = Some((switch, ranges));
                }
                (Some(field), None) => field.fail(fault("its multiplexer is not in the message")),
                (None, _) => {}
            }
        }
    }

    fn apply_attributes(&mut self, parsed: &Dbc) {
        let formats = parsed.attribute_definitions.iter().find_map(|definition| match definition {
            AttributeDefinition::Message(name, AttributeValueType::Enum(formats))
                if name == FORMAT =>
            {
                Some(formats)
            }
            _ => None,
        });
        let text = |value: &AttributeValue| match value {
            AttributeValue::String(text) => Some(text.clone()),
            // Vector numbers the formats alike where a DBC does not list them.
            AttributeValue::Uint(at) => formats
                .map_or((*at == 3).then(|| "J1939PG".into()), |formats| {
                    formats.get(*at as usize).cloned()
                }),
            _ => None,
        };
        let is_j1939 =
            |value| text(value).is_some_and(|text| text.to_uppercase().starts_with("J1939"));
        let is_protocol =
            parsed.attribute_values_database.iter().any(|attribute| is_j1939(&attribute.value));
        let by_default =
            is_protocol || parsed.attribute_defaults.iter().any(|default| is_j1939(&default.value));
        for message in &mut self.messages {
            message.is_j1939 = by_default && message.id & EXTENDED != 0;
        }
        for attribute in &parsed.attribute_values_message {
            match (self.message(attribute.message_id.raw()), text(&attribute.value)) {
                (Some(message), _) if attribute.name == FORMAT => {
                    message.is_j1939 =
                        (is_protocol || is_j1939(&attribute.value)) && message.id & EXTENDED != 0;
                }
                (Some(message), Some(name)) if attribute.name == LONG_NAMES[0] => {
                    message.name = name
                }
                _ => {}
            }
        }
        // Found first, since a long name may be another signal's short one.
        let long = parsed.attribute_values_signal.iter().filter_map(|attribute| {
            let message = *self.by_id.get(&normal(attribute.message_id.raw()))?;
            let field = self.messages[message]
                .fields
                .iter()
                .position(|field| field.name == attribute.signal_name)?;
            Some((
                message,
                field,
                text(&attribute.value).filter(|_| attribute.name == LONG_NAMES[1])?,
            ))
        });
        for (message, field, name) in long.collect::<Vec<_>>() {
            self.messages[message].fields[field].name = name;
        }
    }
}

/// An identifier as frames carry it. Some DBCs leave the mark off a 29-bit one.
fn normal(id: u32) -> u32 {
    let mut frame = Frame::new();
    frame.set_id(id & !EXTENDED, id & EXTENDED != 0);
    frame.id
}

/// The message of a `BO_` statement and its `SG_` statements.
fn message(block: &[&Statement], fault: &impl Fn(&Statement, &str) -> Error) -> Message {
    let id = block[0].word(0).parse().ok().filter(|_| block[0].keyword == "BO_");
    let (mut fields, mut indicators) = (Vec::new(), Vec::new());
    for statement in block.iter().filter(|statement| statement.keyword == "SG_") {
        // Who receives a signal does not matter, and is where DBCs are least tidy.
        let text = statement
            .text
            .match_indices('"')
            .nth(1)
            .map_or(&statement.text[..], |(end, _)| &statement.text[..=end]);
        let parsed = Dbc::try_from(&format!("BO_ 0 M: 8 N\n {text} N\n")[..]).ok();
        let signal = parsed.as_ref().and_then(|parsed| parsed.messages.first()?.signals.first());
        indicators.push(signal.map(|signal| signal.multiplexer_indicator));
        fields.push(match (signal, id) {
            (Some(signal), Some(_)) => Field::new(signal, |cause| fault(statement, cause)),
            (_, None) => Field::faulty(
                statement.word(0),
                fault(block[0], "the message's identifier cannot be read"),
            ),
            (None, _) => {
                Field::faulty(statement.word(0), fault(statement, "the signal cannot be read"))
            }
        });
    }
    let switch =
        indicators.iter().position(|indicator| *indicator == Some(MultiplexIndicator::Multiplexor));
    for (field, indicator) in fields.iter_mut().zip(indicators) {
        use MultiplexIndicator::{MultiplexedSignal, MultiplexorAndMultiplexedSignal};
        match (indicator, switch) {
            (Some(MultiplexedSignal(at) | MultiplexorAndMultiplexedSignal(at)), Some(switch)) => {
                field.switch = Some((switch, vec![at..=at]));
            }
            (Some(MultiplexedSignal(_) | MultiplexorAndMultiplexedSignal(_)), None) => {
                field.fail(fault(block[0], "the message has no multiplexer that can be read"));
            }
            _ => {}
        }
    }
    Message {
        name: block[0].word(1).into(),
        id: id.map_or(u32::MAX, normal),
        fields,
        is_j1939: false,
    }
}
