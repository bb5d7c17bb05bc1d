//! Live sources: CAN interfaces and IMUs, which may go away and come back.

mod address;
mod clock;
mod iio;
mod line;
mod overflow;
mod port;
mod text;

use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use onset::{SECOND, Time};

use crate::feed::Sink;
use crate::mapping::Mapping;
use crate::rest::Rest;
use crate::stream::{MOST_WAITED, wait_for};
use crate::{Error, FileRule, Options, Result, Value, can, signal};
pub use address::Address;
pub(crate) use address::socket_address;
pub(crate) use clock::Clock;
use overflow::Overflow;

/// Takes a line for the log. It is called on the capture thread, and only when a source goes, comes
/// or overflows.
pub type Notify = Arc<dyn Fn(String) + Send + Sync>;

/// The longest wait for data, after which a tick closes the frames that are due.
const PATIENCE: Time = SECOND / 20;
/// How often a source that has gone is looked for.
const RETRY: Time = SECOND / 4;
/// How long a busy source may be silent before that is told.
const SILENCE: Time = SECOND * 8 / 10;
/// Reads in a row, none far from the last, that make a source a busy one.
const BUSY: u32 = 10;
/// The most values that one source gives in a round.
const MOST: usize = 1024;
/// So many values in a round could soon fill a socket, whose usual limit is some 500 frames.
const FLOOD: usize = 128;

pub(crate) enum Trouble {
    /// The device's own, which may pass. `WouldBlock` only means that it has no more for now.
    Device(io::Error),
    /// One that the user must mend.
    Setup(Error),
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Device(error)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Setup(error)
    }
}

pub(crate) trait Device: Send {
    /// Opens it, or if it is open makes it give what `mapping` now reads.
    fn connect(&mut self, mapping: &mut Mapping) -> std::result::Result<(), Trouble>;
    fn disconnect(&mut self);
    /// What to wait on, while it is open.
    fn handle(&self) -> Option<BorrowedFd<'_>>;
    /// Reads until `sink` has enough or it would have to wait.
    fn read(&mut self, clock: &Clock, sink: &mut Sink) -> std::result::Result<(), Trouble>;

    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A device, and how it has been doing.
struct Watched {
    address: Address,
    device: Box<dyn Device>,
    /// When it last gave values, and how many such reads came in a row.
    last: Time,
    run: u32,
    retry_at: Time,
    /// Whether its absence has been told, so that it is told once.
    is_away: bool,
    overflow: Overflow,
}

pub(crate) struct Devices {
    all: Vec<Watched>,
    clock: Clock,
    notify: Notify,
    has_backlog: bool,
    pub rest: Rest,
}

impl Devices {
    pub fn open(
        addresses: Vec<(Address, FileRule)>,
        options: &Options,
        mapping: &mut Mapping,
    ) -> Result<Self> {
        let notify = options.notify.clone().unwrap_or_else(|| Arc::new(drop));
        let mut devices = Self {
            all: Vec::new(),
            clock: Clock::new(),
            notify,
            has_backlog: false,
            rest: Rest::default(),
        };
        for (address, rule) in addresses {
            if devices.all.len() == MOST_WAITED {
                return Err(Error::new(
                    address,
                    format!("there may be {MOST_WAITED} live sources"),
                ));
            }
            let mut device: Box<dyn Device> = match &address {
                Address::Can(interface) => Box::new(can::Socket::new(interface, mapping)?),
                Address::Iio(name) => Box::new(iio::Iio::new(name, &rule)),
                Address::Serial(..) | Address::Udp(_) => {
                    Box::new(port::Port::new(&address, rule, mapping)?)
                }
                #[cfg(feature = "ros")]
                Address::Ros(topic) => {
                    Box::new(crate::ros::dds::Subscription::new(topic, mapping)?)
                }
                #[cfg(not(feature = "ros"))]
                Address::Ros(_) => return Err(Error::new(address, crate::NO_ROS)),
            };
            match device.connect(mapping) {
                Ok(()) => {}
                Err(Trouble::Setup(error)) => return Err(error),
                Err(Trouble::Device(_)) if options.awaits_devices => {
                    if !matches!(address, Address::Can(_)) {
                        mapping.expect_anything();
                    }
                }
                Err(Trouble::Device(error)) => return Err(Error::new(address, error)),
            }
            let last = devices.clock.now();
            devices.all.push(Watched {
                address,
                device,
                last,
                run: BUSY,
                retry_at: last,
                is_away: false,
                overflow: Overflow::default(),
            });
        }
        Ok(devices)
    }

    /// Makes those that are open give what `mapping` now reads. One that fails is looked for as usual.
    pub fn refresh(&mut self, mapping: &mut Mapping) {
        for Watched { device, .. } in
            self.all.iter_mut().filter(|watched| watched.device.handle().is_some())
        {
            let _ = device.connect(mapping);
        }
    }

    /// Appends what all have now, in order of time, and then a tick.
    pub fn read(&mut self, mapping: &mut Mapping, out: &mut Vec<Value>) -> Result<()> {
        // The kernel stamps a CAN frame as it comes. Other data may take the time of its read.
        let is_stamped = self.all.iter().all(|watched| matches!(watched.address, Address::Can(_)));
        if is_stamped && !self.has_backlog {
            self.rest.take();
        }
        let mut handles = self.all.iter().filter_map(|watched| watched.device.handle()).peekable();
        match handles.peek() {
            None => std::thread::sleep(Duration::from_nanos(PATIENCE as u64)),
            Some(_) => drop(wait_for(handles, if self.has_backlog { 0 } else { PATIENCE })),
        }
        let (now, mut is_lost) = (self.clock.begin_round(), false);
        self.has_backlog = false;
        for watched in &mut self.all {
            let before = out.len();
            let mut sink = Sink { mapping, enough: before + MOST, values: out };
            let trouble = watched.read(now, &self.clock, &mut sink)?;
            self.has_backlog |= !sink.wants_more();
            is_lost |= trouble.is_some() && !watched.is_away;
            let tell = |warning| (self.notify)(format!("{}: {warning}", watched.address));
            is_lost |= watched.overflow.look(now, watched.device.handle(), tell);
            watched.judge(now, out.len() > before, trouble, &self.notify);
        }
        if out.len() > FLOOD {
            self.rest.suspend();
        }
        signal::sort(out);
        out.extend(is_lost.then(|| Value::mark(now, Value::GAP)));
        out.extend((!self.has_backlog).then(|| Value::mark(now, Value::TICK)));
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.all.iter().flat_map(Watched::warnings).collect()
    }
}

impl Watched {
    /// Returns what went wrong with the device, if anything did.
    fn read(&mut self, now: Time, clock: &Clock, sink: &mut Sink) -> Result<Option<io::Error>> {
        let read = match self.device.handle() {
            Some(_) => self.device.read(clock, sink),
            None if now >= self.retry_at => self.device.connect(sink.mapping),
            None => Ok(()),
        };
        match read {
            Ok(()) => Ok(None),
            Err(Trouble::Setup(error)) => Err(error),
            Err(Trouble::Device(error)) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(None),
                // The same socket works again once its interface is up.
                ErrorKind::NetworkDown => Ok(Some(error)),
                _ => {
                    self.device.disconnect();
                    self.retry_at = now + RETRY;
                    Ok(Some(error))
                }
            },
        }
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let overflow = self.overflow.warning(self.device.handle());
        let overflow = overflow.map(|warning| format!("{}: {warning}", self.address));
        self.device.warnings().into_iter().chain(overflow)
    }

    fn judge(&mut self, now: Time, has_values: bool, trouble: Option<io::Error>, notify: &Notify) {
        let is_silent = now - self.last > SILENCE;
        if has_values {
            (self.last, self.run) = (now, if is_silent { 1 } else { self.run.saturating_add(1) });
        }
        let address = &self.address;
        match (trouble, self.is_away) {
            (Some(error), false) => notify(format!("{address}: {error}; waiting for it")),
            (None, true) if has_values => notify(format!("{address}: data is coming again")),
            (None, false) if is_silent && self.run >= BUSY => {
                notify(format!("{address}: silent, or it sends nothing that is read"))
            }
            _ => return,
        }
        self.is_away = !self.is_away;
    }
}
