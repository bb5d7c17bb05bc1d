//! A sensor of Linux's Industrial I/O subsystem, read through its buffer.

mod element;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use onset::Time;
use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};

use super::{Clock, Device, Trouble};
use crate::csv::Column;
use crate::feed::Sink;
use crate::mapping::Mapping;
use crate::{FileRule, Signal};
use element::Element;

/// Scans that the kernel keeps, and that are read at once.
const KEPT: &str = "1024";
const READ: usize = 64;
/// Each kind's unit after its scale, by the kernel's ABI, and the factor to that.
const UNITS: [(&str, &str, f64); 5] = [
    ("accel", "m/s2", 1.0),
    ("anglvel", "rad/s", 1.0),
    ("magn", "gauss", 1.0),
    ("pressure", "kPa", 1.0),
    ("temp", "°C", 1e-3),
];

pub(super) struct Iio {
    name: String,
    prefix: String,
    /// Where the kernel describes its devices, and where it keeps their buffers.
    roots: [PathBuf; 2],
    signals: FxHashMap<String, u32>,
    /// The device's folder and buffer, while it is on.
    open: Option<(PathBuf, File)>,
    elements: Vec<Element>,
    scans: Vec<u8>,
}

fn get(path: PathBuf) -> io::Result<String> {
    Ok(fs::read_to_string(path)?.trim().into())
}

/// Writes only what differs, so that a device that was set up beforehand needs no privilege for it.
fn set(path: PathBuf, value: &str) -> io::Result<()> {
    match get(path.clone()).is_ok_and(|before| before == value) {
        true => Ok(()),
        false => fs::write(&path, value)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
    }
}

fn entries(folder: &Path) -> io::Result<Vec<String>> {
    let names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.collect()
}

impl Iio {
    pub fn new(name: &str, rule: &FileRule) -> Self {
        let roots = ["/sys/bus/iio/devices".into(), "/dev".into()];
        let (signals, open, elements, scans) = Default::default();
        Self {
            name: name.into(),
            prefix: rule.prefix.clone(),
            roots,
            signals,
            open,
            elements,
            scans,
        }
    }

    /// The device's folder's name. A sensor that is plugged in again may get another number.
    fn find(&self) -> io::Result<String> {
        let is_it = |entry: &String| {
            entry.strip_prefix("iio:").is_some_and(|number| {
                number == self.name
                    || get(self.roots[0].join(entry).join("name"))
                        .is_ok_and(|name| name == self.name)
            })
        };
        let mut found = entries(&self.roots[0]).unwrap_or_default().into_iter().filter(is_it);
        match (found.next(), found.next()) {
            (Some(entry), None) => Ok(entry),
            (None, _) => Err(io::Error::new(ErrorKind::NotFound, "there is no such sensor")),
            _ => Err(io::Error::other(
                "several sensors have this name; give its number, as in iio:device0",
            )),
        }
    }

    /// Turns on each channel that is read, and the timestamp.
    fn choose_elements(&mut self, folder: &Path, mapping: &mut Mapping) -> Result<(), Trouble> {
        let scanned = folder.join("scan_elements");
        let mut files =
            entries(&scanned).map_err(|_| io::Error::other("its driver has no buffer"))?;
        files.sort();
        let mut elements = Vec::new();
        for name in files.iter().filter_map(|file| file.strip_prefix("in_")?.strip_suffix("_en")) {
            let attribute = |suffix: &str| scanned.join(format!("in_{name}_{suffix}"));
            let mut element = Element::parse(&get(attribute("type"))?);
            if let Some(element) = element.as_mut().filter(|_| name != "timestamp") {
                let kind =
                    name.split('_').next().unwrap_or(name).trim_end_matches(char::is_numeric);
                let factor = |suffix: &str| {
                    [name, kind].iter().find_map(|stem| {
                        get(folder.join(format!("in_{stem}_{suffix}"))).ok()?.parse().ok()
                    })
                };
                let unit =
                    UNITS.iter().find(|unit| unit.0 == kind).filter(|_| factor("scale").is_some());
                (element.offset, element.scale) = (
                    factor("offset").unwrap_or(0.0),
                    factor("scale").unwrap_or(1.0) * unit.map_or(1.0, |unit| unit.2),
                );
                if !self.signals.contains_key(name) {
                    // With no scale they are counts, which convert to no model's unit.
                    let column = Column {
                        name: format!("{}{name}", self.prefix),
                        unit: Some(unit.map_or("counts", |unit| unit.1).into()),
                    };
                    self.signals.insert(
                        name.into(),
                        mapping
                            .register(Signal::of_column(column, &format!("iio:{}", self.name)))?,
                    );
                }
                element.signal = Some(self.signals[name]);
            }
            let element = element
                .filter(|element| element.signal.is_none_or(|signal| mapping.is_read(signal)));
            set(attribute("en"), if element.is_some() { "1" } else { "0" })?;
            elements.extend(element.zip(get(attribute("index"))?.parse::<u32>().ok()));
        }
        elements.sort_by_key(|(_, index)| *index);
        self.elements = elements.into_iter().map(|(element, _)| element).collect();
        // Each is aligned to its own size, and a scan to the largest.
        let mut end = 0usize;
        for element in &mut self.elements {
            element.at = end.next_multiple_of(element.size);
            end = element.at + element.size;
        }
        let largest = self.elements.iter().map(|element| element.size).max().unwrap_or(1);
        self.scans = vec![0; READ * end.max(1).next_multiple_of(largest)];
        Ok(())
    }

    /// Chooses the sensor's own trigger, if it needs one and none is chosen.
    fn choose_trigger(&self, folder: &Path, entry: &str) -> io::Result<()> {
        let current = folder.join("trigger/current_trigger");
        let own = format!("-dev{}", entry.trim_start_matches("iio:device"));
        let mut names = entries(&self.roots[0])?
            .into_iter()
            .filter_map(|entry| get(self.roots[0].join(entry).join("name")).ok());
        match names.find(|name| name.ends_with(&own)) {
            Some(name) if get(current.clone()).is_ok_and(|chosen| chosen.is_empty()) => {
                set(current, &name)
            }
            _ => Ok(()),
        }
    }
}

impl Device for Iio {
    fn connect(&mut self, mapping: &mut Mapping) -> Result<(), Trouble> {
        self.disconnect();
        let entry = self.find()?;
        let folder = self.roots[0].join(&entry);
        // Opened first, since that fails if another program is using the sensor.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let buffer = rustix::fs::open(self.roots[1].join(&entry), flags, Mode::empty())
            .map_err(io::Error::from)?;
        set(folder.join("buffer/enable"), "0")?;
        self.choose_elements(&folder, mapping)?;
        self.choose_trigger(&folder, &entry)?;
        if folder.join("current_timestamp_clock").exists() {
            set(folder.join("current_timestamp_clock"), "realtime")?;
        }
        set(folder.join("buffer/length"), KEPT)?;
        set(folder.join("buffer/enable"), "1")?;
        self.open = Some((folder, buffer.into()));
        Ok(())
    }

    fn disconnect(&mut self) {
        if let Some((folder, _)) = self.open.take() {
            // A sensor that is gone needs no turning off.
            let _ = set(folder.join("buffer/enable"), "0");
        }
    }

    fn handle(&self) -> Option<BorrowedFd<'_>> {
        self.open.as_ref().map(|(_, buffer)| buffer.as_fd())
    }

    fn read(&mut self, clock: &Clock, sink: &mut Sink) -> Result<(), Trouble> {
        let Some((_, buffer)) = &mut self.open else { return Ok(()) };
        let stamp = self.elements.iter().find(|element| element.signal.is_none());
        while sink.wants_more() {
            let read = match buffer.read(&mut self.scans)? {
                0 => return Err(io::Error::new(ErrorKind::NotConnected, "it was unplugged").into()),
                read => read,
            };
            for scan in self.scans[..read].chunks_exact(self.scans.len() / READ) {
                let time = stamp.map_or_else(
                    || clock.now(),
                    |stamp| clock.of_wall_time(stamp.raw(scan) as Time),
                );
                for element in &self.elements {
                    let number = element.coding.number(element.raw(scan), element.bits);
                    element.signal.into_iter().for_each(|signal| {
                        sink.put(time, signal, (number + element.offset) * element.scale)
                    });
                }
            }
        }
        Ok(())
    }
}

impl Drop for Iio {
    fn drop(&mut self) {
        self.disconnect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Wish, Wishes};

    #[test]
    fn scans_are_read_as_the_kernel_describes_them() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, content: &[u8]| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        };
        let elements = [
            ("accel_x", "le:s12/16>>4"),
            ("temp", "le:s16/16>>0"),
            ("anglvel_z", "be:s32/32>>0"),
            ("timestamp", "le:s64/64>>0"),
        ];
        for (index, (name, kind)) in elements.iter().enumerate() {
            for (suffix, content) in [("en", "1"), ("type", kind), ("index", &index.to_string())] {
                write(
                    &format!("sys/iio:device3/scan_elements/in_{name}_{suffix}"),
                    content.as_bytes(),
                );
            }
        }
        let attributes = [
            ("name", "bmi160"),
            ("in_accel_scale", "0.5"),
            ("in_anglvel_z_scale", "0.25"),
            ("in_anglvel_z_offset", "2"),
            ("buffer/enable", "0"),
            ("trigger/current_trigger", ""),
        ];
        attributes.iter().for_each(|(name, content)| {
            write(&format!("sys/iio:device3/{name}"), content.as_bytes())
        });
        write("sys/trigger0/name", b"bmi160-dev3\n");
        let clock = Clock::new();
        let stamp = clock.now() - 5_000_000;
        write(
            "dev/iio:device3",
            &[
                &(-3i16 << 4).to_le_bytes()[..],
                &[9, 9],
                &(-10i32).to_be_bytes(),
                &stamp.to_le_bytes(),
            ]
            .concat(),
        );

        let mut mapping = Mapping::new(
            String::new(),
            &Default::default(),
            Wishes::These(["accel_x", "anglvel_z"].map(Wish::named).into()),
        );
        let mut sensor = Iio::new("bmi160", &FileRule::default());
        sensor.roots = ["sys", "dev"].map(|name| root.path().join(name));
        assert!(sensor.connect(&mut mapping).is_ok());
        let state = |name: &str| get(root.path().join("sys/iio:device3").join(name)).unwrap();
        assert_eq!(
            ["buffer/enable", "scan_elements/in_temp_en", "trigger/current_trigger"].map(state),
            ["1", "0", "bmi160-dev3"]
        );
        let mut values = Vec::new();
        let ended = sensor
            .read(&clock, &mut Sink { mapping: &mut mapping, values: &mut values, enough: 99 });
        assert!(
            matches!(ended, Err(Trouble::Device(error)) if error.kind() == ErrorKind::NotConnected)
        );
        assert_eq!(
            values.iter().map(|value| (value.time, value.value)).collect::<Vec<_>>(),
            [(stamp, -1.5), (stamp, -2.0)]
        );
        drop(sensor);
        assert_eq!(state("buffer/enable"), "0");
    }
}
