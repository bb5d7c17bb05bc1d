//! A message of a DBC, with its multiplexing and its J1939 group.

use can_dbc::{Dbc, MultiplexIndicator};

use super::field::Field;
use super::statements::Statement;
use crate::Error;
use crate::can::{EXTENDED, Frame};

/// The deepest that multiplexers may nest, which also ends a circle of them.
const DEEPEST: usize = 16;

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

    pub(super) fn field(&mut self, name: &str) -> Option<&mut Field> {
        self.fields.iter_mut().find(|field| field.name == name)
    }
}

/// The bits of a J1939 parameter group number. Below format 240, its last byte is an address.
pub(super) fn group_mask(id: u32) -> u32 {
    EXTENDED | if (id >> 16) & 0xFF < 240 { 0x03FF_0000 } else { 0x03FF_FF00 }
}

/// An identifier as frames carry it. Some DBCs leave the mark off a 29-bit one.
pub(super) fn normal(id: u32) -> u32 {
    let mut frame = Frame::new();
    frame.set_id(id & !EXTENDED, id & EXTENDED != 0);
    frame.id
}

/// The message of a `BO_` statement and its `SG_` statements.
pub(super) fn message(block: &[&Statement], fault: &impl Fn(&Statement, &str) -> Error) -> Message {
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
