//! A ROS 2 message's definition, as a bag stores it: its own, then each that it uses.

use rustc_hash::FxHashMap;

use crate::bytes::Coding;

/// The deepest that messages may nest, which also ends a circle of them.
const DEEPEST: usize = 16;
/// The most bytes that a definition may take once each use of a message is spelt out, and the most for
/// each byte of its text, since a bag may hold thousands.
const LARGEST: usize = 16 << 20;
const GROWTH: usize = 1 << 10;

/// Each message's fields, as their types and names.
type Definitions<'a> = FxHashMap<String, Vec<(&'a str, &'a str)>>;

#[derive(Clone, Debug)]
pub(super) enum Type {
    Number(Coding, usize),
    Text,
    /// Its name, such as `std_msgs/Header`, and its fields.
    Message(String, Vec<(String, Type)>),
    /// Its length, unless each message states that.
    List(Option<usize>, Box<Type>),
}

/// `pkg/msg/Name` and `pkg/Name` are one name.
fn plain(name: &str) -> String {
    name.trim().replace("/msg/", "/")
}

impl Type {
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut definitions = vec![(plain(name), Vec::new())];
        for line in text.lines().filter_map(|line| line.split('#').next()).map(str::trim) {
            let mut words = line.split_whitespace();
            match (words.next(), words.next(), words.next()) {
                (Some("MSG:"), Some(name), _) => definitions.push((plain(name), Vec::new())),
                // A constant takes no bytes.
                (_, Some(name), next)
                    if name.contains('=') || next.is_some_and(|next| next.starts_with('=')) => {}
                (Some(kind), Some(name), _) => {
                    definitions.last_mut().expect("there is a first").1.push((kind, name))
                }
                _ => {}
            }
        }
        // Of two with one name, the first counts.
        let definitions = definitions.into_iter().rev().collect();
        let mut room = ((name.len() + text.len()) * GROWTH).min(LARGEST);
        Self::resolve((&plain(name), ""), "", &definitions, 0, &mut room)
    }

    fn resolve(
        (kind, field): (&str, &str),
        package: &str,
        definitions: &Definitions,
        depth: usize,
        room: &mut usize,
    ) -> Result<Self, String> {
        let left = room.checked_sub(size_of::<Self>() + kind.len() + field.len() + package.len());
        *room =
            left.filter(|_| depth <= DEEPEST).ok_or("its definition is too deep or too large")?;
        if let Some((item, length)) = kind.strip_suffix(']').and_then(|kind| kind.rsplit_once('['))
        {
            // ROS has none. They would take no bytes, so that nothing would bound a walk.
            if length.parse() == Ok(0usize) {
                return Err("its definition has an array of no items".into());
            }
            let item = Self::resolve((item, ""), package, definitions, depth + 1, room)?;
            return Ok(Self::List(length.parse().ok(), Box::new(item)));
        }
        let size = |prefix: &str| {
            kind.strip_prefix(prefix)?
                .parse::<usize>()
                .ok()
                .filter(|bits| [8, 16, 32, 64].contains(bits))
        };
        let numbers =
            [("uint", Coding::Unsigned), ("int", Coding::Signed), ("float", Coding::Float)];
        if let Some(number) = numbers
            .iter()
            .find_map(|(prefix, coding)| Some(Self::Number(*coding, size(prefix)? / 8)))
        {
            return Ok(number);
        }
        let name = match kind.split("<=").next().unwrap_or(kind) {
            "bool" | "byte" | "char" => return Ok(Self::Number(Coding::Unsigned, 1)),
            "string" => return Ok(Self::Text),
            "time" | "duration" => "builtin_interfaces/Time".into(),
            "Header" => "std_msgs/Header".into(),
            name if name.contains('/') => plain(name),
            name => format!("{package}/{name}"),
        };
        // Some recorders leave out the definitions that every ROS has.
        let built_in = name
            .starts_with("builtin_interfaces/")
            .then(|| vec![("int32", "sec"), ("uint32", "nanosec")]);
        let stated = definitions.get(&name).cloned();
        let mut fields =
            stated.or(built_in).ok_or_else(|| format!("the bag does not define {name}"))?;
        if fields.is_empty() {
            // ROS gives an empty message one byte.
            fields.push(("uint8", ""));
        }
        let package = name.split('/').next().unwrap_or_default();
        let field = |(kind, name): (&str, &str)| {
            Ok((
                name.to_owned(),
                Self::resolve((kind, name), package, definitions, depth + 1, room)?,
            ))
        };
        let fields = fields.into_iter().map(field).collect::<Result<_, String>>()?;
        Ok(Self::Message(name, fields))
    }

    /// Whether it is the message of this name.
    pub fn is_named(&self, wanted: &str) -> bool {
        matches!(self, Self::Message(name, _) if name == wanted)
    }
}
