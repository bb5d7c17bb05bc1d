//! A `.npy` file's header: `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }`.
//!
//! A general parser of Python's literals takes twice as long for each bracket that is left open.

use std::io::Read;

use crate::TimeUnit;
use crate::bytes::{Coding, little};
use crate::error::quoted;

const LONGEST: u64 = 4 << 20;
/// The deepest that brackets may nest. Records of numbers need three.
const DEEPEST: usize = 16;
const DAMAGED: &str = "it is not a .npy file";

/// One number's type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Item {
    pub coding: Coding,
    pub size: usize,
    pub is_big_endian: bool,
    /// Of a date or a duration.
    pub unit: Option<TimeUnit>,
}

impl Item {
    fn of(kind: &Literal) -> Result<Self, String> {
        let Literal::Text(kind) = kind else {
            return Err("its records hold more than plain numbers; save it as float64".into());
        };
        let unit = kind.split(['[', ']']).nth(1).and_then(TimeUnit::named);
        let (order, coding, size) = match *kind.as_bytes() {
            [order, b'M' | b'm', b'8', ..] if unit.is_some() => (order, Some(Coding::Signed), b'8'),
            [order, b'f', size @ (b'2' | b'4' | b'8')] => (order, Some(Coding::Float), size),
            [order, b'i', size] => (order, Some(Coding::Signed), size),
            [order, b'u' | b'b', size] => (order, Some(Coding::Unsigned), size),
            _ => (0, None, 0),
        };
        match coding.filter(|_| b"<>|".contains(&order) && b"1248".contains(&size)) {
            Some(coding) => {
                Ok(Self { coding, size: (size - b'0').into(), is_big_endian: order == b'>', unit })
            }
            None => {
                Err(format!("its type, {}, is not read; save it as float64", quoted(kind.as_ref())))
            }
        }
    }
}

pub(super) struct Header {
    pub shape: Vec<u64>,
    pub is_fortran: bool,
    /// The fields' names, if it holds records.
    pub names: Option<Vec<String>>,
    /// Each field's type, or the one of all columns.
    pub items: Vec<Item>,
}

impl Header {
    /// Leaves `file` at the first number.
    pub fn read(file: &mut impl Read) -> Result<Self, String> {
        let text = text(file).ok_or(DAMAGED)?;
        let entries = Literal::take(&mut text.as_str(), 0).ok_or(DAMAGED)?;
        let entry = |name: &str| {
            let mut pairs = entries.items()?.as_chunks().0.iter();
            pairs.find(|[key, _]| *key == Literal::Text(name.into())).map(|[_, value]| value)
        };
        let size = |size: &Literal| match size {
            // Python 2 marked long integers.
            Literal::Word(digits) => digits.trim_end_matches('L').parse().ok(),
            _ => None,
        };
        let shape = entry("shape").and_then(|shape| shape.items()?.iter().map(size).collect());
        let is_fortran = match entry("fortran_order") {
            Some(Literal::Word(word @ ("True" | "False"))) => *word == "True",
            _ => return Err(DAMAGED.into()),
        };
        let field = |field: &Literal| match field.items() {
            Some([Literal::Text(name), kind]) => Ok((name.clone(), Item::of(kind)?)),
            _ => Err(Item::of(field).err().unwrap_or(DAMAGED.into())),
        };
        let (names, items) = match entry("descr").ok_or(DAMAGED)? {
            Literal::Items(fields) => {
                let (names, items) = fields.iter().map(field).collect::<Result<_, _>>()?;
                (Some(names), items)
            }
            kind => (None, vec![Item::of(kind)?]),
        };
        Ok(Self { shape: shape.ok_or(DAMAGED)?, is_fortran, names, items })
    }
}

fn text(file: &mut impl Read) -> Option<String> {
    let mut take = |count: u64| {
        let mut bytes = Vec::new();
        let read = file.take(count.min(LONGEST)).read_to_end(&mut bytes).ok()?;
        (read as u64 == count).then_some(bytes)
    };
    let &[version @ 1..=3, 0] = take(8)?.strip_prefix(b"\x93NUMPY")? else { return None };
    let length = take(if version == 1 { 2 } else { 4 })?;
    // Before version 3, NumPy writes Latin-1.
    let latin = |bytes: Vec<u8>| bytes.into_iter().map(char::from).collect();
    let bytes = take(little(&length, 0, 4))?;
    Some(String::from_utf8(bytes).unwrap_or_else(|error| latin(error.into_bytes())))
}

#[derive(PartialEq)]
enum Literal<'a> {
    Text(String),
    /// A number, or a truth value.
    Word(&'a str),
    /// A tuple's or a list's, or a dictionary's keys and values in turn.
    Items(Vec<Literal<'a>>),
}

impl<'a> Literal<'a> {
    /// Takes one from the start of `rest`.
    fn take(rest: &mut &'a str, depth: usize) -> Option<Self> {
        let mut letters = rest.chars();
        match letters.next()? {
            '(' | '[' | '{' if depth < DEEPEST => {
                let mut items = Vec::new();
                *rest = letters.as_str();
                loop {
                    *rest = rest.trim_start_matches([' ', ',', ':']);
                    if let Some(after) = rest.strip_prefix([')', ']', '}']) {
                        *rest = after;
                        return Some(Self::Items(items));
                    }
                    items.push(Self::take(rest, depth + 1)?);
                }
            }
            quote @ ('\'' | '"') => {
                let mut text = String::new();
                loop {
                    match letters.next()? {
                        '\\' => text.push(letters.next()?),
                        letter if letter == quote => break,
                        letter => text.push(letter),
                    }
                }
                *rest = letters.as_str();
                Some(Self::Text(text))
            }
            _ => {
                let word;
                (word, *rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
                (!word.is_empty()).then_some(Self::Word(word))
            }
        }
    }

    fn items(&self) -> Option<&[Self]> {
        if let Self::Items(items) = self { Some(items) } else { None }
    }
}
