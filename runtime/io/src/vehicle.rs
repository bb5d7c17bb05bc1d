//! A profile with the DBCs of its buses.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use onset::Channel;

use crate::can::{Bus, Database};
use crate::profile::Profile;
use crate::stream::decoded;
use crate::{Error, FileRule, Result};

/// How one vehicle's signals are read. The default has no DBC, and takes names as they come.
#[derive(Clone, Debug, Default)]
pub struct Vehicle {
    pub(crate) profile: Profile,
    pub(crate) buses: Vec<Bus>,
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

        let given = dbcs.iter().map(|dbc| {
            let split = dbc.to_str().and_then(|text| text.split_once('='));
            match split.filter(|(bus, _)| !bus.contains('/') && !dbc.exists()) {
                Some((bus, path)) => Ok((Some(bus), database(Path::new(path))?)),
                None => Ok((None, database(dbc)?)),
            }
        });
        let given = given.collect::<Result<Vec<_>>>()?;
        let given_for = |name: Option<&str>| -> Vec<_> {
            let meant = given.iter().filter(|(bus, _)| bus.is_none() || *bus == name);
            meant.map(|(_, database)| database.clone()).collect()
        };

        let mut buses = Vec::new();
        for (name, rule) in &profile.bus {
            let mut databases = given_for(Some(name));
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
            if buses.iter().all(|bus| bus.name.as_deref() != Some(name)) {
                let (interfaces, databases) = (vec![name.into()], given_for(Some(name)));
                buses.push(Bus { name: Some(name.into()), interfaces, databases });
            }
        }
        if profile.bus.is_empty() {
            buses.push(Bus { name: None, interfaces: Vec::new(), databases: given_for(None) });
        }
        Ok(Self { profile, buses })
    }

    /// Whether any bus has a DBC.
    pub fn has_dbc(&self) -> bool {
        self.buses.iter().any(|bus| !bus.databases.is_empty())
    }

    /// A model's channels, with the timeouts that the profile gives them on this vehicle.
    pub fn paced(&self, channels: &[Channel]) -> Vec<Channel> {
        channels.iter().map(|channel| self.profile.paced(channel)).collect()
    }

    /// The profile's rules for files, which take the place of a recipe's or a bundle's.
    pub fn file_rules(&self) -> &[FileRule] {
        &self.profile.files
    }
}
