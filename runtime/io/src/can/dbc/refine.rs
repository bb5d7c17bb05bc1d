//! The statements that say more about messages and signals: types, multiplexers, names and formats.

use can_dbc::{
    AttributeDefinition, AttributeValue, AttributeValueType, Dbc, SignalExtendedValueType,
    ValueDescription,
};

use super::Database;
use super::message::{Message, normal};
use super::statements::Statement;
use crate::Error;
use crate::bytes::Coding;
use crate::can::EXTENDED;

const FORMAT: &str = "VFrameFormat";
/// Names of more than 32 letters are cut short, and kept whole in these attributes.
const LONG_NAMES: [&str; 2] = ["SystemMessageLongSymbol", "SystemSignalLongSymbol"];

impl Database {
    fn message(&mut self, id: u32) -> Option<&mut Message> {
        Some(&mut self.messages[*self.by_id.get(&normal(id))?])
    }

    /// Applies the statements that say more about messages and signals.
    pub(super) fn refine(
        &mut self,
        statements: &[Statement],
        fault: &impl Fn(&Statement, &str) -> Error,
    ) {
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
