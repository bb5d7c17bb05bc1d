//! The inputs of one recording, whatever they are, as channels' values in order of time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use onset::{SECOND, Time};

use crate::live::{Address, Devices, Notify};
use crate::liveness::Liveness;
use crate::mapping::{Mapping, Wish, Wishes};
use crate::merge::Merge;
use crate::track::Track;
use crate::{Error, FileRule, Reading, Result, Signal, Stream, Value, Vehicle, feed, ros};

/// How a recording is opened.
#[derive(Clone, Default)]
pub struct Options {
    /// The profile and the DBCs.
    pub vehicle: Arc<Vehicle>,
    /// Ends the wait for a pipe's first rows.
    pub stop: Arc<AtomicBool>,
    /// Is told when a live source goes and comes back. It must not block.
    pub notify: Option<Notify>,
    /// Whether a live source that is not there yet is waited for, and no error.
    pub awaits_devices: bool,
}

enum Supply {
    Files(Merge),
    Devices(Devices),
}

/// Reads files, pipes or live sources. A row that cannot be read is an error, unless it was cut off
/// or comes live; then it is skipped and counted.
pub struct Reader {
    supply: Supply,
    mapping: Mapping,
    raw: Vec<Value>,
    notes: Vec<String>,
    /// The optional channels that were known to be absent, and at the end all that were.
    absent: [Vec<String>; 2],
}

impl Reader {
    /// Opens `paths`, each by the profile's rule for it or else by that of `reading`. A path is a
    /// file, a bag's folder, `-` for standard input, or a live source such as `can:can0`.
    pub fn open(
        paths: &[PathBuf],
        reading: &Reading,
        wishes: Wishes,
        options: &Options,
    ) -> Result<Self> {
        let rules = options.vehicle.rules_for(paths, reading);
        Self::open_ruled(&paths.iter().cloned().zip(rules).collect::<Vec<_>>(), wishes, options)
    }

    /// As [`Reader::open`], with each path's rule given.
    pub fn open_ruled(
        inputs: &[(PathBuf, FileRule)],
        wishes: Wishes,
        options: &Options,
    ) -> Result<Self> {
        let names =
            inputs.iter().map(|input| Stream::name_of(&input.0)).collect::<Vec<_>>().join(", ");
        let mut mapping = Mapping::new(names.clone(), &options.vehicle, wishes);
        let addresses = inputs
            .iter()
            .map(|(path, rule)| Ok(Address::parse(path)?.map(|at| (at, rule.clone()))));
        let addresses: Vec<_> =
            addresses.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let mut notes = Vec::new();
        let supply = match addresses.len() {
            0 => Supply::Files(open_files(inputs, options, &mut mapping, &mut notes)?),
            all if all == inputs.len() => {
                Supply::Devices(Devices::open(addresses, options, &mut mapping)?)
            }
            _ => {
                return Err(Error::new(
                    names,
                    "live sources and files share no clock; give one kind",
                ));
            }
        };
        let absent = [mapping.check()?, Vec::new()];
        Ok(Self { supply, mapping, raw: Vec::with_capacity(4096), notes, absent })
    }

    /// Appends the next values, and returns false once there will be no more. It waits for a pipe or
    /// a live source for a tenth of a second at most. Values before an error are still appended.
    pub fn read(&mut self, out: &mut Vec<Value>) -> Result<bool> {
        self.raw.clear();
        let more = match &mut self.supply {
            Supply::Files(merge) => merge.read(&mut self.mapping, &mut self.raw),
            Supply::Devices(devices) => {
                devices.read(&mut self.mapping, &mut self.raw).map(|()| true)
            }
        };
        self.mapping.apply(&self.raw, out)?;
        if matches!(more, Ok(false)) {
            self.absent[1] = self.mapping.check_at_end()?;
        }
        more
    }

    /// Passes the values to `each`, some at a time, until they end or `each` returns false.
    pub fn for_each<E: From<Error>>(
        &mut self,
        mut each: impl FnMut(&Self, &[Value]) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        let mut values = Vec::new();
        loop {
            values.clear();
            let more = self.read(&mut values);
            if !(each(self, &values)? & more?) {
                return Ok(());
            }
        }
    }

    /// Also reads `wishes` from now on, as `vehicle` has them, and returns their positions.
    pub(crate) fn extend(&mut self, wishes: Vec<Wish>, vehicle: &Arc<Vehicle>) -> Result<Vec<u32>> {
        let before = self.signals().len();
        let positions = self.mapping.extend(wishes, vehicle)?;
        if let Supply::Devices(devices) = &mut self.supply
            && self.mapping.outputs().len() > before
        {
            devices.refresh(&mut self.mapping);
        }
        Ok(positions)
    }

    /// The channels so far. A value's `signal` is a position among them.
    pub fn signals(&self) -> impl ExactSizeIterator<Item = &Signal> {
        self.mapping.outputs()
    }

    /// Whether data comes in real time, so that making it wait would lose some.
    pub fn is_live(&self) -> bool {
        match &self.supply {
            Supply::Files(merge) => merge.liveness.is_live(),
            Supply::Devices(_) => true,
        }
    }

    /// Whether every input is a regular file, which ends and can be read again.
    pub fn is_stored(&self) -> bool {
        let is_file = |track: &Track| track.feed.pipe().is_none();
        matches!(&self.supply, Supply::Files(merge) if merge.tracks.iter().all(is_file))
    }

    pub(crate) fn allow_rest(&mut self, length: Time) {
        match &mut self.supply {
            Supply::Files(merge) => merge.rest.allow(length),
            Supply::Devices(devices) => devices.rest.allow(length),
        }
    }

    /// Sets how long a live pipe may be silent before that is a gap.
    pub(crate) fn set_patience(&mut self, patience: Time) {
        if let Supply::Files(merge) = &mut self.supply {
            merge.liveness = Liveness::new(patience);
        }
    }

    /// What the user should know before the run.
    pub fn notes(&self) -> Vec<String> {
        let absent = Some(&self.absent[0]).filter(|absent| !absent.is_empty());
        let absent =
            absent.map(|absent| format!("running without the optional channels {absent:?}"));
        let unused = Some(self.mapping.unused()).filter(|unused| !unused.is_empty());
        let unused = unused.map(|unused| {
            format!("the profile's {unused:?} are not among the channels that are read")
        });
        absent.into_iter().chain(unused).chain(self.notes.iter().cloned()).collect()
    }

    /// What the user should know of the records so far.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = match &self.supply {
            Supply::Files(merge) => merge.warnings(),
            Supply::Devices(devices) => devices.warnings(),
        };
        let absent: Vec<_> =
            self.absent[1].iter().filter(|name| !self.absent[0].contains(name)).collect();
        warnings
            .extend((!absent.is_empty()).then(|| format!("the channels {absent:?} never came")));
        warnings
    }
}

fn open_files(
    inputs: &[(PathBuf, FileRule)],
    options: &Options,
    mapping: &mut Mapping,
    notes: &mut Vec<String>,
) -> Result<Merge> {
    // All are opened before any is read, since one program may be opening several pipes.
    let mut streams = Vec::new();
    for (path, rule) in inputs {
        let files = if path.is_dir() { ros::files_of(path)? } else { vec![path.clone()] };
        for file in files {
            streams.push((Stream::open(&file)?.stopped_by(options.stop.clone()), rule));
        }
    }
    let mut tracks = Vec::new();
    for (stream, rule) in streams {
        let name = stream.name().to_owned();
        let (feed, is_named_by_rule) = feed::open(stream, rule, mapping)?;
        if inputs.len() > 1 && is_named_by_rule && !rule.pattern.fits_end_of(Path::new(&name)) {
            let columns = rule.columns.as_deref().unwrap_or_default();
            notes.push(format!("by its position, {name} is read as {columns:?}"));
        }
        tracks.push(Track::new(name, feed));
    }
    Ok(Merge::new(tracks, Liveness::new(SECOND)))
}
