//! A DBC's messages and signals. The `can-dbc` crate parses each statement that decoding needs.

mod field;
mod message;
mod refine;
mod statements;

use rustc_hash::FxHashMap;

use crate::{Error, Result};
pub(crate) use message::Message;
use message::{group_mask, message};
use statements::Statement;

const LARGEST: usize = 64 << 20;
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
}
