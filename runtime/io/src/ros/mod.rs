//! ROS 2 bags in MCAP files, and with the `ros` feature live topics.

mod cdr;
#[cfg(feature = "ros")]
pub(crate) mod dds;
mod schema;
mod topic;

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use mcap::records::Record;
use mcap::sans_io::{
    IndexedReadEvent, IndexedReader, IndexedReaderOptions, LinearReadEvent, LinearReader,
    LinearReaderOptions, SummaryReadEvent, SummaryReader, SummaryReaderOptions,
};
use mcap::{McapError, McapResult, Summary};
use onset::Time;
use rustc_hash::FxHashMap;

use crate::can::Decoder;
use crate::csv::Next;
use crate::error::Reach;
use crate::feed::{Feed, Sink};
use crate::mapping::Mapping;
use crate::{Error, Result};
use schema::Type;
use topic::Topic;

/// Why a build without the `ros` feature refuses live topics.
pub const NO_ROS: &str = "this build has no ROS 2; install it with --features ros";

/// The largest message or chunk.
const LARGEST: usize = 512 << 20;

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

enum Messages {
    /// In order of time, by the index at the file's end.
    Indexed(Box<IndexedReader>, Vec<u8>),
    /// As they were written, for a bag that has no index because its recorder was not shut down.
    Linear(Box<LinearReader>),
    Ended,
}

/// What is known of the bag's topics.
struct Topics {
    name: String,
    schemas: FxHashMap<u16, std::result::Result<Type, String>>,
    /// `None` for one that cannot be read.
    topics: FxHashMap<u16, Option<Topic>>,
    unreadable: Vec<String>,
    decoder: Decoder,
}

pub(crate) struct Bag {
    file: File,
    messages: Messages,
    topics: Topics,
}

fn summary(mut file: &File) -> McapResult<Option<Summary>> {
    let options = SummaryReaderOptions::default().with_file_size(file.metadata()?.len());
    let mut reader = SummaryReader::new_with_options(options.with_record_length_limit(LARGEST));
    while let Some(event) = reader.next_event() {
        match event? {
            SummaryReadEvent::ReadRequest(count) => {
                let read = file.read(reader.insert(count))?;
                reader.notify_read(read);
            }
            SummaryReadEvent::SeekRequest(to) => reader.notify_seeked(file.seek(to)?),
        }
    }
    Ok(reader.finish())
}

impl Bag {
    pub fn open(name: &str, mut file: File, mapping: &mut Mapping) -> Result<Self> {
        mapping.expect_anything();
        let (schemas, topics, unreadable) = Default::default();
        let decoder = Decoder::new(name, mapping);
        let mut topics = Topics { name: name.into(), schemas, topics, unreadable, decoder };
        let is_indexed =
            |summary: &Summary| !summary.chunk_indexes.is_empty() && !summary.channels.is_empty();
        let messages = match summary(&file).ok().flatten().filter(is_indexed) {
            Some(summary) => {
                for schema in summary.schemas.values() {
                    topics.add_schema(schema.id, &schema.name, &schema.encoding, &schema.data);
                }
                for channel in summary.channels.values() {
                    topics.add_topic(
                        channel.id,
                        &channel.topic,
                        channel.schema.as_ref().map_or(0, |schema| schema.id),
                    );
                }
                let options = IndexedReaderOptions::new().with_record_length_limit(LARGEST);
                let reader = IndexedReader::new_with_options(&summary, options);
                Messages::Indexed(
                    Box::new(reader.map_err(|error| Error::new(name, error))?),
                    Vec::new(),
                )
            }
            None => {
                file.rewind().map_err(|error| Error::new(name, error))?;
                let options = LinearReaderOptions::default().with_record_length_limit(LARGEST);
                Messages::Linear(Box::new(LinearReader::new_with_options(options)))
            }
        };
        Ok(Self { file, messages, topics })
    }

    /// Takes one step through the file, and returns false at its end.
    fn step(&mut self, sink: &mut Sink) -> McapResult<Result<bool>> {
        let Self { file, messages, topics } = self;
        match messages {
            Messages::Ended => return Ok(Ok(false)),
            Messages::Indexed(reader, chunk) => match reader.next_event().transpose()? {
                None => return Ok(Ok(false)),
                Some(IndexedReadEvent::ReadChunkRequest { offset, length }) => {
                    chunk.resize(length, 0);
                    file.read_exact_at(chunk, offset)?;
                    reader.insert_chunk_record_data(offset, chunk)?;
                }
                Some(IndexedReadEvent::Message { header, data }) => {
                    return Ok(topics.decode(header.channel_id, header.log_time, data, sink));
                }
            },
            Messages::Linear(reader) => match reader.next_event().transpose()? {
                None => return Ok(Ok(false)),
                Some(LinearReadEvent::ReadRequest(count)) => {
                    let read = file.read(reader.insert(count.max(1 << 16)))?;
                    reader.notify_read(read);
                }
                Some(LinearReadEvent::Record { opcode, data }) => {
                    match mcap::parse_record(opcode, data)? {
                        Record::Schema { header, data } => {
                            topics.add_schema(header.id, &header.name, &header.encoding, &data)
                        }
                        Record::Channel(channel) => {
                            topics.add_topic(channel.id, &channel.topic, channel.schema_id)
                        }
                        Record::Message { header, data } => {
                            return Ok(topics.decode(
                                header.channel_id,
                                header.log_time,
                                &data,
                                sink,
                            ));
                        }
                        _ => {}
                    }
                }
            },
        }
        Ok(Ok(true))
    }
}

impl Topics {
    fn add_schema(&mut self, id: u16, name: &str, encoding: &str, text: &[u8]) {
        self.schemas.entry(id).or_insert_with(|| match encoding {
            "ros2msg" => Type::parse(name, &String::from_utf8_lossy(text)),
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

    fn decode(&mut self, topic: u16, logged: u64, message: &[u8], sink: &mut Sink) -> Result<bool> {
        if let Some(Some(topic)) = self.topics.get_mut(&topic) {
            // Live, one garbled message is skipped; in a file it is a sign of worse.
            let decoded = topic.decode(message, logged as Time, &mut self.decoder, sink);
            decoded.map_err(|error| error.reaching(Reach::Rest))?;
        }
        Ok(true)
    }
}

impl Feed for Bag {
    fn read(&mut self, sink: &mut Sink) -> Result<Next> {
        while sink.wants_more() {
            match self.step(sink) {
                Ok(Ok(true)) => {}
                Ok(ended) => return ended.map(|_| Next::End),
                Err(error) => {
                    self.messages = Messages::Ended;
                    return Err(match error {
                        McapError::UnexpectedEof | McapError::UnexpectedEoc => {
                            Error::cut_off(&self.topics.name)
                        }
                        error => Error::new(&self.topics.name, error),
                    });
                }
            }
        }
        Ok(Next::Row)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.topics.unreadable.clone();
        warnings.sort();
        warnings.into_iter().chain(self.topics.decoder.warnings()).collect()
    }
}
