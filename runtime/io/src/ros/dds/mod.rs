//! Live ROS 2 topics, spoken as plain DDS so that no ROS need be installed.
//!
//! Humble and Jazzy define these messages alike. They differ in the graph's own topic,
//! `ros_discovery_info`, which Onset leaves alone, so one build serves both.

mod publisher;
mod subscription;
mod types;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustdds::{DomainParticipant, DomainParticipantBuilder, QosPolicies, TopicKind};

use crate::{Error, Result};
pub use publisher::Publisher;
pub(crate) use subscription::Subscription;

/// The last domain whose ports fit in 16 bits.
const LAST_DOMAIN: u16 = 232;

/// The process's one member of the domain, which leaves with its last user.
fn participant() -> Result<Arc<DomainParticipant>> {
    static SHARED: Mutex<Weak<DomainParticipant>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(participant) = shared.upgrade() {
        return Ok(participant);
    }
    let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let domain = setting("ROS_DOMAIN_ID").map_or(Some(0), |domain| domain.parse().ok());
    let domain = domain
        .filter(|domain| *domain <= LAST_DOMAIN)
        .ok_or_else(|| Error::new("ROS_DOMAIN_ID", format!("it must be 0 to {LAST_DOMAIN}")))?;
    let range = setting("ROS_AUTOMATIC_DISCOVERY_RANGE");
    let is_local = setting("ROS_LOCALHOST_ONLY").as_deref() == Some("1")
        || matches!(range.as_deref(), Some("LOCALHOST" | "OFF"));

    let mut builder = DomainParticipantBuilder::new(domain);
    if is_local {
        builder = builder.with_only_networks([Ipv4Addr::LOCALHOST]);
    }
    let participant = Arc::new(builder.build().map_err(|error| Error::new("ROS 2", error))?);
    *shared = Arc::downgrade(&participant);
    Ok(participant)
}

/// What DDS calls a topic such as `/imu/data`.
fn wire_name(topic: &str) -> Result<String> {
    let is_word = |word: &str| {
        word.starts_with(|first: char| !first.is_ascii_digit())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    match topic.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_word)) {
        true => Ok(format!("rt{topic}")),
        false => Err(Error::new(
            format!("ros:{topic}"),
            "a topic's name is words of letters, digits and _, each after a /",
        )),
    }
}

/// What DDS calls a type such as `sensor_msgs/Imu`.
fn wire_type(kind: &str) -> String {
    kind.replace('/', "::msg::dds_::") + "_"
}

fn topic(
    participant: &DomainParticipant,
    name: &str,
    kind: &str,
    qos: &QosPolicies,
) -> Result<rustdds::Topic> {
    let topic = participant.create_topic(wire_name(name)?, wire_type(kind), qos, TopicKind::NoKey);
    topic.map_err(|error| Error::new(format!("ros:{name}"), error))
}
