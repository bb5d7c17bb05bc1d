//! A live topic as a device.
//!
//! DDS locks and allocates, so a thread of its own takes the messages and passes them to capture
//! through a socket pair. The first datagram is the type's name; each later one is the time of
//! arrival and a message.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, SystemTime};

use onset::Time;
use rustdds::no_key::{Decode, DefaultDecoder, DeserializerAdapter};
use rustdds::policy::{Durability, History};
use rustdds::{DomainParticipant, QosPolicyBuilder, RepresentationIdentifier};

use super::super::topic::Topic;
use super::types;
use crate::can::Decoder;
use crate::feed::Sink;
use crate::live::{Clock, Device, Trouble};
use crate::mapping::Mapping;
use crate::{Error, Result};

/// ROS's profile for sensor data keeps 5, which one burst on a CAN bus would overrun. The depth is
/// the reader's own affair, and no part of matching.
const DEPTH: i32 = 1024;
const LARGEST: usize = 1 << 16;
/// How often the thread looks for a publisher, and whether it is still wanted.
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct Subscription {
    name: String,
    messages: UnixDatagram,
    buffer: Vec<u8>,
    /// Known once a publisher has been seen.
    topic: Option<Topic>,
    decoder: Decoder,
    /// Messages that never came, by their sequence numbers.
    lost: Arc<AtomicU64>,
    garbled: u64,
}

impl Subscription {
    pub fn new(name: &str, mapping: &mut Mapping) -> Result<Self> {
        let (origin, wire_name) = (format!("ros:{name}"), super::wire_name(name)?);
        let failed = |error: io::Error| Error::new(&origin, error);
        let (messages, out) = UnixDatagram::pair().map_err(failed)?;
        messages.set_nonblocking(true).map_err(failed)?;
        let lost = Arc::<AtomicU64>::default();
        let relay = Relay {
            participant: super::participant()?,
            name: name.into(),
            out,
            lost: lost.clone(),
        };
        thread::Builder::new()
            .name("ros".into())
            .spawn(move || relay.run(&wire_name))
            .map_err(failed)?;

        mapping.expect_anything();
        let decoder = Decoder::new(&origin, mapping);
        let buffer = vec![0; LARGEST];
        Ok(Self { name: name.into(), messages, buffer, topic: None, decoder, lost, garbled: 0 })
    }
}

impl Device for Subscription {
    fn connect(&mut self, _: &mut Mapping) -> std::result::Result<(), Trouble> {
        Ok(())
    }

    fn disconnect(&mut self) {}

    fn handle(&self) -> Option<BorrowedFd<'_>> {
        Some(self.messages.as_fd())
    }

    fn read(&mut self, clock: &Clock, sink: &mut Sink) -> std::result::Result<(), Trouble> {
        let Self { name, messages, buffer, topic, decoder, garbled, .. } = self;
        while sink.wants_more() {
            let length = messages.recv(buffer)?;
            let (Some(topic), Some((arrival, message))) =
                (topic.as_mut(), buffer[..length].split_first_chunk())
            else {
                let (origin, kind) =
                    (format!("ros:{name}"), String::from_utf8_lossy(&buffer[..length]));
                let Some((_, kind)) = types::find(&kind) else {
                    let cause =
                        format!("its type is {kind:?}; publish it as a standard numeric type");
                    return Err(Error::new(origin, cause).into());
                };
                *topic = Some(Topic::new(&origin, name, 0, kind));
                continue;
            };
            let before = sink.values.len();
            match topic.decode(message, Time::from_le_bytes(*arrival), decoder, sink) {
                Err(error) if error.is_of_one_row() => *garbled += 1,
                decoded => decoded?,
            }
            sink.values[before..].iter_mut().for_each(|it| it.time = clock.of_wall_time(it.time));
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let (Self { name, garbled, .. }, lost) = (self, self.lost.load(Ordering::Relaxed));
        let own = [
            self.topic.is_none().then(|| format!("ros:{name}: nobody published it")),
            (lost > 0).then(|| format!("ros:{name}: {lost} messages were lost on the way")),
            (*garbled > 0).then(|| format!("ros:{name}: skipped {garbled} garbled messages")),
        ];
        own.into_iter().flatten().chain(self.decoder.warnings()).collect()
    }
}

/// The thread's end.
struct Relay {
    participant: Arc<DomainParticipant>,
    name: String,
    out: UnixDatagram,
    lost: Arc<AtomicU64>,
}

impl Relay {
    fn is_wanted(&self) -> bool {
        Arc::strong_count(&self.lost) > 1
    }

    /// If it ends early, the topic's channels go stale and health says so.
    fn run(self, wire_name: &str) -> Option<()> {
        let wire_type = loop {
            let writers = self.participant.discovered_writers().into_iter();
            let mut topics = writers.map(|writer| writer.publication_topic_data);
            if let Some(topic) = topics.find(|topic| topic.topic_name == wire_name) {
                break topic.type_name;
            }
            self.is_wanted().then(|| thread::sleep(POLL))?;
        };
        self.out.send(wire_type.as_bytes()).ok()?;

        let qos = QosPolicyBuilder::new().best_effort().durability(Durability::Volatile);
        let qos = qos.history(History::KeepLast { depth: DEPTH }).build();
        let topic =
            super::topic(&self.participant, &self.name, &types::find(&wire_type)?.0, &qos).ok()?;
        let subscriber = self.participant.create_subscriber(&qos).ok()?;
        let reader =
            subscriber.create_simple_datareader_no_key::<Vec<u8>, Raw>(&topic, None).ok()?;
        let waker = Waker::from(Arc::new(Unparker(thread::current())));
        let mut last = None;
        while self.is_wanted() {
            reader.set_waker(Some(waker.clone()));
            reader.drain_read_notifications();
            let Ok(Some(change)) = reader.try_take_one() else {
                thread::park_timeout(POLL);
                continue;
            };
            let (writer, number) = (change.writer_guid, i64::from(change.sequence_number));
            let before = last.replace((writer, number)).filter(|before| before.0 == writer);
            let skipped = before.map_or(0, |before| number.saturating_sub(before.1 + 1).max(0));
            self.lost.fetch_add(skipped as u64, Ordering::Relaxed);
            // One that is cut short is counted as garbled.
            match self.out.send(&change.sample[..change.sample.len().min(LARGEST)]) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return None,
                _ => {}
            }
        }
        Some(())
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Leaves a message serialised, after the time and its encapsulation header.
#[derive(Clone)]
struct Raw;

impl DeserializerAdapter<Vec<u8>> for Raw {
    type Error = Infallible;
    type Decoded = Vec<u8>;

    fn supported_encodings() -> &'static [RepresentationIdentifier] {
        &[RepresentationIdentifier::CDR_LE, RepresentationIdentifier::CDR_BE]
    }

    fn transform_decoded(decoded: Vec<u8>) -> Vec<u8> {
        decoded
    }
}

impl DefaultDecoder<Vec<u8>> for Raw {
    type Decoder = Self;
    const DECODER: Self = Self;
}

impl Decode<'_, Vec<u8>> for Raw {
    type Error = Infallible;

    fn decode_bytes(
        self,
        bytes: &[u8],
        encoding: RepresentationIdentifier,
    ) -> std::result::Result<Vec<u8>, Infallible> {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as Time);
        Ok([&now.to_le_bytes()[..], &encoding.to_bytes(), &[0, 0], bytes].concat())
    }
}
