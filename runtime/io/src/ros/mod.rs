//! ROS 2 bags in MCAP files, and with the `ros` feature live topics.

mod cdr;
#[cfg(feature = "ros")]
pub(crate) mod dds;
mod records;
mod schema;
mod topic;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcap::McapError;
use mcap::records::Record;
use onset::Time;
use rustc_hash::FxHashMap;

use crate::can::Decoder;
use crate::csv::Next;
use crate::error::Reach;
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
use crate::{Error, Result};
use records::Records;
use schema::Type;
use topic::Topic;

/// Why a build without the `ros` feature refuses live topics.
pub const NO_ROS: &str = "this build has no ROS 2; install it with --features ros";

/// The MCAP files in a bag's folder.
pub(crate) fn files_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).map_err(|error| Error::new(folder.display(), error))?;
    let mut files: Vec<_> = entries.filter_map(|entry| Some(entry.ok()?.path())).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "mcap"));
    files.sort();
    match files.is_empty() {
        true => Err(Error::new(
            folder.display(),
            "it is a folder, and not a ROS 2 bag's with MCAP files; give a recording's files",
        )),
        false => Ok(files),
    }
}

/// What is known of the bag's topics.
struct Topics {
    name: String,
    schemas: FxHashMap<u16, std::result::Result<Arc<Type>, String>>,
    /// `None` for one that cannot be read.
    topics: FxHashMap<u16, Option<Topic>>,
    unreadable: Vec<String>,
    decoder: Decoder,
}

pub(crate) struct Bag {
    records: Records,
    topics: Topics,
}

impl Bag {
    pub fn open(name: &str, file: File, mapping: &mut Mapping) -> Result<Self> {
        mapping.expect_anything();
        let (schemas, topics, unreadable) = Default::default();
        let decoder = Decoder::new(name, mapping);
        let topics = Topics { name: name.into(), schemas, topics, unreadable, decoder };
        Ok(Self { records: Records::open(file).map_err(|error| failure(name, error))?, topics })
    }
}

fn failure(name: &str, error: McapError) -> Error {
    match error {
        McapError::UnexpectedEof | McapError::UnexpectedEoc => Error::cut_off(name),
        McapError::Io(error) if error.kind() == ErrorKind::UnexpectedEof => Error::cut_off(name),
        McapError::Io(error) => Error::new(name, error),
        error => Error::new(name, error),
    }
}

impl Topics {
    fn take(&mut self, record: Record, sink: &mut Sink) -> Result<()> {
        match record {
            Record::Schema { header, data } => {
                self.add_schema(header.id, &header.name, &header.encoding, &data)
            }
            Record::Channel(channel) => {
                self.add_topic(channel.id, &channel.topic, channel.schema_id)
            }
            Record::Message { header, data } => {
                self.decode(header.channel_id, header.log_time, &data, sink)?
            }
            _ => {}
        }
        Ok(())
    }

    fn add_schema(&mut self, id: u16, name: &str, encoding: &str, text: &[u8]) {
        self.schemas.entry(id).or_insert_with(|| match encoding {
            "ros2msg" => Type::parse(name, &String::from_utf8_lossy(text)).map(Arc::new),
            _ => Err(format!("it is defined in {encoding:?}, not ros2msg")),
        });
    }

    fn add_topic(&mut self, id: u16, name: &str, schema: u16) {
        self.topics.entry(id).or_insert_with(|| {
            let kind =
                self.schemas.get(&schema).cloned().unwrap_or(Err("it has no definition".into()));
            let kind = kind.map_err(|cause| {
                self.unreadable.push(format!("{}: left out {name}, as {cause}", self.name))
            });
            Some(Topic::new(&self.name, name, id, kind.ok()?))
        });
    }

    fn decode(&mut self, topic: u16, logged: u64, message: &[u8], sink: &mut Sink) -> Result<()> {
        if let Some(Some(topic)) = self.topics.get_mut(&topic) {
            // Live, one garbled message is skipped; in a file it is a sign of worse.
            let decoded = topic.decode(message, logged as Time, &mut self.decoder, sink);
            decoded.map_err(|error| error.reaching(Reach::Rest))?;
        }
        Ok(())
    }
}

impl Feed for Bag {
    fn read(&mut self, sink: &mut Sink) -> Result<Next> {
        while sink.wants_more() {
            if self.records.has_ended() {
                return Ok(Next::End);
            }
            let taken = self.records.step(|record| self.topics.take(record, sink));
            taken.map_err(|error| failure(&self.topics.name, error))?.transpose()?;
        }
        Ok(Next::Row)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.topics.unreadable.clone();
        warnings.sort();
        warnings.into_iter().chain(self.topics.decoder.warnings()).collect()
    }
}
