//! A profile with the DBCs of its buses.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use onset::Channel;

use crate::can::{self, Bus, Database};
use crate::csv::key;
use crate::mapping::Mapping;
use crate::profile::Profile;
use crate::stream::decoded;
use crate::{Error, FileRule, Reading, Result, Wishes};

/// How one vehicle's signals are read. The default has no DBC, and takes names as they come.
#[derive(Clone, Debug, Default)]
pub struct Vehicle {
    pub(crate) profile: Profile,
    pub(crate) buses: Vec<Bus>,
    /// Of the names and bytes that it was read from.
    hash: u64,
}

impl Vehicle {
    /// Reads a profile, and DBCs given as `FILE` or `BUS=FILE`, which replace the profile's own.
    pub fn load(profile: Option<&Path>, dbcs: &[PathBuf]) -> Result<Self> {
        Self::load_with(profile, dbcs, |path| fs::read(path))
    }

    /// As [`Vehicle::load`], with each file's bytes from `read`.
    pub fn load_with(
        profile: Option<&Path>,
        dbcs: &[PathBuf],
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self> {
        let hasher = RefCell::new(DefaultHasher::new());
        dbcs.hash(&mut *hasher.borrow_mut());
        let read = |path: &Path| read(path).inspect(|bytes| bytes.hash(&mut *hasher.borrow_mut()));
        let folder = profile.and_then(Path::parent).unwrap_or(Path::new(""));
        let profile = profile.map_or(Ok(Profile::default()), |path| {
            let text = read(path).and_then(|bytes| io::read_to_string(decoded(&bytes[..])));
            let name = path.display().to_string();
            Profile::parse(&name, &text.map_err(|error| Error::new(&name, error))?)
        })?;
        let database = |path: &Path| {
            let bytes = read(path).map_err(|error| Error::new(path.display(), error))?;
            Database::parse(&path.display().to_string(), &bytes).map(Arc::new)
        };

        let given =
            dbcs.iter().map(|dbc| split_dbc(dbc)).map(|(bus, path)| Ok((bus, database(path)?)));
        let given = given.collect::<Result<Vec<_>>>()?;
        let given_for = |names: &[String]| -> Vec<_> {
            let is_named = |bus: &str| names.iter().any(|name| name == bus);
            let meant = given.iter().filter(|(bus, _)| bus.is_none_or(is_named));
            meant.map(|(_, database)| database.clone()).collect()
        };

        let mut buses = Vec::new();
        for (name, rule) in &profile.bus {
            let mut databases =
                given_for(&[&rule.interfaces[..], std::slice::from_ref(name)].concat());
            if databases.is_empty() {
                let own = rule.dbc.iter().map(|path| database(&folder.join(path)));
                databases = own.collect::<Result<_>>()?;
            }
            let mut interfaces = rule.interfaces.clone();
            if interfaces.is_empty() && profile.bus.len() > 1 {
                interfaces.push(name.clone());
            }
            buses.push(Bus { name: Some(name.clone()), interfaces, databases });
        }
        for name in given.iter().filter_map(|given| given.0) {
            if buses.iter().all(|bus| {
                bus.name.as_deref() != Some(name)
                    && bus.interfaces.iter().all(|known| known != name)
            }) {
                let (interfaces, databases) = (vec![name.into()], given_for(&[name.into()]));
                buses.push(Bus { name: Some(name.into()), interfaces, databases });
            }
        }
        if profile.bus.is_empty() {
            buses.push(Bus { name: None, interfaces: Vec::new(), databases: given_for(&[]) });
        }
        Ok(Self { profile, buses, hash: hasher.borrow().finish() })
    }

    /// Whether both were read from the same files.
    pub fn is_same(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// The bus that `interface` carries.
    pub(crate) fn bus(&self, interface: &str) -> Option<&Bus> {
        let stated =
            self.buses.iter().find(|bus| bus.interfaces.iter().any(|name| name == interface));
        stated.or_else(|| self.buses.iter().find(|bus| bus.interfaces.is_empty()))
    }

    /// Refuses `channels` if the profile and the DBCs lack one that is required, or have it in a form that
    /// does not fit. Without a profile, only a vehicle that `has_only_can` is known to lack anything.
    pub fn check(self, channels: &[Channel], has_only_can: bool) -> Result<()> {
        let (is_described, vehicle) = (!self.profile.channel.is_empty(), Arc::new(self));
        let mut mapping = Mapping::new("the vehicle".into(), &vehicle, Wishes::of(channels));
        mapping.expect_can();
        if !has_only_can {
            mapping.expect_anything();
        }
        let is_listed = |name: &str| {
            vehicle.profile.rule_of(name).is_some()
                || vehicle.profile.axes().any(|axis| key(axis) == key(name))
        };
        let is_decoded =
            |name: &str| can::promises(&vehicle, 0, "").any(|(signal, _)| signal.is(name));
        let required = channels
            .iter()
            .filter(|channel| !channel.optional && is_described)
            .map(|channel| &channel.name);
        match &required.filter(|name| !is_listed(name) && !is_decoded(name)).collect::<Vec<_>>()[..]
        {
            [] => mapping.check().map(drop),
            lacking => Err(Error::new("the profile", format!("it lacks the channels {lacking:?}"))),
        }
    }

    /// Whether any bus has a DBC.
    pub fn has_dbc(&self) -> bool {
        self.buses.iter().any(|bus| !bus.databases.is_empty())
    }

    /// A model's channels, with the timeouts that the profile gives them on this vehicle.
    pub fn paced(&self, channels: &[Channel]) -> Vec<Channel> {
        channels.iter().map(|channel| self.profile.paced(channel)).collect()
    }

    /// The rule for each of `paths`: the profile's if it has any, and else that of `reading`.
    pub fn rules_for(&self, paths: &[PathBuf], reading: &Reading) -> Vec<FileRule> {
        let own = Reading { files: self.file_rules().into() };
        let reading = if own.files.is_empty() { reading } else { &own };
        (0..).zip(paths).map(|(at, path)| reading.rule_for(path, at, paths.len())).collect()
    }

    /// The profile's rules for files, which take the place of a recipe's or a bundle's.
    pub fn file_rules(&self) -> &[FileRule] {
        &self.profile.files
    }
}

/// The bus and the file of `BUS=FILE`, or of a plain `FILE`.
pub(crate) fn split_dbc(dbc: &Path) -> (Option<&str>, &Path) {
    let split = dbc.to_str().and_then(|text| text.split_once('='));
    split
        .filter(|(bus, _)| !bus.contains('/') && !dbc.exists())
        .map_or((None, dbc), |(bus, path)| (Some(bus), Path::new(path)))
}

/// `FILE` or `BUS=FILE`, with the file found from `folder`.
pub fn dbc_in(folder: &Path, dbc: &Path) -> PathBuf {
    match split_dbc(dbc) {
        (Some(bus), path) => format!("{bus}={}", folder.join(path).display()).into(),
        (None, path) => folder.join(path),
    }
}
