//! Keeps each video's features, so that a later or an interrupted fit computes only what is missing.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use onset::Time;
use onset_video::{Eye, Sight, Vision};
use sha2::{Digest, Sha256};

use crate::destination::write_whole;

/// Raise it when the same video would give other features.
const VERSION: u32 = 1;

/// The user's folder for what can be computed or fetched again.
pub fn home() -> Result<PathBuf> {
    let stated = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let usual = || std::env::home_dir().map(|home| home.join(".cache"));
    stated.map(PathBuf::from).or_else(usual).context("set XDG_CACHE_HOME to a folder for caches")
}

pub struct Cache {
    folder: PathBuf,
    /// Names the backbone. Its golden features stand for its weights.
    backbone: String,
}

impl Cache {
    pub fn new(folder: Option<PathBuf>, vision: &Vision) -> Result<Self> {
        let folder = folder.map_or_else(|| home().map(|home| home.join("onset/features")), Ok)?;
        fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
        Ok(Self { folder, backbone: format!("{:?}", (VERSION, &vision.backbone, &vision.golden)) })
    }

    /// As [`onset_video::sights`], which is called unless an intact file holds them.
    pub fn sights(&self, video: &Path, eye: &Eye, period: Time, start: Time) -> Result<Vec<Sight>> {
        let identity = || {
            let file = fs::metadata(video)?;
            std::io::Result::Ok((video.canonicalize()?, file.len(), file.modified()?))
        };
        let identity = identity().with_context(|| video.display().to_string())?;
        let key = Sha256::digest(format!("{:?}", (&self.backbone, identity, period, start)));
        let path = self.folder.join(hex::encode(&key[..16]));
        if let Some(sights) = fs::read(&path).ok().as_deref().and_then(decode) {
            return Ok(sights);
        }
        let sights = onset_video::sights(video, eye, period, start)?;
        write_whole(&path, &encode(&sights))?;
        eprintln!("Extracted {} frames of {}", sights.len(), video.display());
        Ok(sights)
    }
}

/// Each sight's five whole numbers and its features, and then the hash of all that.
fn encode(sights: &[Sight]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Sight { time, appearance, motion, is_black, unchanged } in sights {
        let head =
            [*time, *unchanged, (*is_black).into(), appearance.len() as i64, motion.len() as i64];
        bytes.extend(head.into_iter().flat_map(i64::to_le_bytes));
        bytes.extend(appearance.iter().chain(motion).flat_map(|value| value.to_le_bytes()));
    }
    bytes.extend(Sha256::digest(&bytes));
    bytes
}

fn decode(bytes: &[u8]) -> Option<Vec<Sight>> {
    let (mut rest, _) = bytes
        .split_last_chunk::<32>()
        .filter(|(body, hash)| Sha256::digest(body)[..] == hash[..])?;
    let mut sights = Vec::new();
    while let Some(head) = rest.split_off(..40) {
        let [time, unchanged, black, appearance, motion] =
            std::array::from_fn(|at| i64::from_le_bytes(head.as_chunks().0[at]));
        let [appearance, motion] = [appearance, motion].map(|count| {
            let values = rest.split_off(..(count as usize).checked_mul(4)?)?.as_chunks().0;
            Some(values.iter().map(|&value| f32::from_le_bytes(value)).collect())
        });
        sights.push(Sight {
            time,
            appearance: appearance?,
            motion: motion?,
            is_black: black != 0,
            unchanged,
        });
    }
    Some(sights)
}
