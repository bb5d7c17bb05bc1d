//! Walks a serialised ROS 2 message, and gives each of its numbers with its place.

use std::fmt;

use super::schema::Type;
use crate::bytes::whole;

/// The items of a list that are given. A picture or a scan is passed over.
pub(super) const ITEMS: usize = 64;

/// The way from a message to one of its numbers.
pub(super) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Item(parent, at) => write!(f, "{parent}[{at}]"),
        }
    }
}

/// What the caller keeps for a field, in the shape of the message, so that a path is spelt only once.
pub(super) struct Place<T> {
    kept: Option<T>,
    parts: Vec<Place<T>>,
}

impl<T> Default for Place<T> {
    fn default() -> Self {
        Self { kept: None, parts: Vec::new() }
    }
}

impl<T> Place<T> {
    fn part(&mut self, at: usize) -> &mut Self {
        if self.parts.len() <= at {
            self.parts.resize_with(at + 1, Self::default);
        }
        &mut self.parts[at]
    }
}

pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    is_big_endian: bool,
}

impl<'a> Cursor<'a> {
    /// `None` unless the message is plain CDR.
    pub fn new(message: &'a [u8]) -> Option<Self> {
        let [0, order @ (0 | 1), _, _, bytes @ ..] = message else { return None };
        Some(Self { bytes, at: 0, is_big_endian: *order == 0 })
    }

    fn take(&mut self, alignment: usize, count: usize) -> Option<&'a [u8]> {
        let start = self.at.next_multiple_of(alignment);
        self.at = start.checked_add(count)?;
        self.bytes.get(start..self.at)
    }

    fn length(&mut self) -> Option<usize> {
        Some(whole(self.take(4, 4)?, self.is_big_endian) as usize)
    }

    /// Passes each number to `each`, unless there is no `place`. `None` if the message is too short.
    pub fn walk<T>(
        &mut self,
        kind: &Type,
        path: &Path,
        mut place: Option<&mut Place<T>>,
        each: &mut impl FnMut(&Path, &mut Option<T>, f64),
    ) -> Option<()> {
        match kind {
            Type::Number(coding, size) => {
                let number = coding.read(self.take(*size, *size)?, self.is_big_endian);
                place.into_iter().for_each(|place| each(path, &mut place.kept, number));
            }
            Type::Text => drop(self.length().and_then(|length| self.take(1, length))?),
            Type::Message(_, fields) => {
                for (at, (name, kind)) in fields.iter().enumerate() {
                    let place =
                        place.as_mut().filter(|_| !name.is_empty()).map(|place| place.part(at));
                    self.walk(kind, &Path::Field(path, name), place, each)?;
                }
            }
            Type::List(length, item) => {
                let length = length
                    .or_else(|| self.length())
                    .filter(|&length| length <= self.bytes.len())?;
                if let (Type::Number(_, size), true) = (&**item, length > ITEMS) {
                    return self.take(*size, length * size).map(drop);
                }
                for at in 0..length {
                    let place =
                        place.as_mut().filter(|_| length <= ITEMS).map(|place| place.part(at));
                    self.walk(item, &Path::Item(path, at), place, each)?;
                }
            }
        }
        Some(())
    }
}
