//! The one file that holds a model: a tar of a manifest, its digest, weights and golden vectors.

mod archive;
mod golden;
mod manifest;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result, Weights};
pub(crate) use golden::Golden;
pub use manifest::{BACKGROUND, MAX_SLOTS, Manifest};

/// The format that this release writes. It reads this one and all before it.
pub const FORMAT: u64 = 1;

/// The largest bundle, about 14 times one of the paper's size.
const MAX_BYTES: u64 = 1 << 30;

const MANIFEST: &str = "manifest.json";
const DIGEST: &str = "manifest.sha256";
const WEIGHTS: &str = "weights.safetensors";
const GOLDEN: &str = "golden.safetensors";

/// `manifest.json`. The model is read as plain JSON first, since its form depends on the format.
#[derive(Serialize, Deserialize)]
struct Envelope<Model> {
    format: u64,
    /// The SHA-256 of each member but this and its digest.
    members: BTreeMap<String, String>,
    model: Model,
}

/// A model whose hashes, shapes and values have been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    manifest: Manifest,
    weights: Weights,
    golden: Golden,
}

impl Bundle {
    /// Checks the parts, and records the model's golden vectors.
    pub fn new(manifest: Manifest, weights: Weights) -> Result<Self> {
        validate(&manifest, &weights)?;
        let golden = Golden::new(&manifest, &weights)?;
        golden.validate(&manifest)?;
        Ok(Self { manifest, weights, golden })
    }

    /// Reads and checks a bundle's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let read = || {
            let file = File::open(&path)?;
            let length = file.metadata()?.len();
            if length > MAX_BYTES {
                return Err(Error::Damaged("the file is larger than 1 GiB".into()));
            }
            let mut bytes = Vec::with_capacity(length as usize);
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            Self::from_bytes(&bytes)
        };
        read().map_err(|error| error.in_file(path.as_ref()))
    }

    /// Checks the bytes of a bundle's file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let members = archive::unpack(bytes)?;
        let member = |name: &str| {
            members.get(name).copied().ok_or_else(|| Error::Damaged(format!("it lacks {name}")))
        };
        let altered = |name| Error::Damaged(format!("{name} does not match its hash"));
        if member(DIGEST)? != digest_line(member(MANIFEST)?).as_bytes() {
            return Err(altered(MANIFEST));
        }
        let invalid = |error: serde_json::Error| Error::Invalid(format!("{MANIFEST}: {error}"));
        let envelope: Envelope<serde_json::Value> =
            serde_json::from_slice(member(MANIFEST)?).map_err(invalid)?;
        if envelope.format > FORMAT {
            return Err(Error::NewerFormat(envelope.format));
        }
        let known = [MANIFEST, DIGEST, WEIGHTS, GOLDEN];
        if let Some(name) = members.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::Damaged(format!("it has an unknown member, {name:?}")));
        }
        let tensors = |name| match member(name)? {
            bytes if envelope.members.get(name) == Some(&sha256(bytes)) => {
                Weights::from_bytes(bytes)
            }
            _ => Err(altered(name)),
        };
        let (weights, golden) = (tensors(WEIGHTS)?, Golden(tensors(GOLDEN)?));
        let manifest = serde_json::from_value(envelope.model).map_err(invalid)?;
        validate(&manifest, &weights)?;
        golden.validate(&manifest)?;
        Ok(Self { manifest, weights, golden })
    }

    /// The bundle's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        archive::pack(&self.members())
    }

    /// The name and content of each member of the bundle's file.
    pub fn members(&self) -> Vec<(&'static str, Vec<u8>)> {
        let tensors = [(WEIGHTS, self.weights.to_bytes()), (GOLDEN, self.golden.0.to_bytes())];
        let members =
            tensors.iter().map(|(name, bytes)| (name.to_string(), sha256(bytes))).collect();
        let envelope = Envelope { format: FORMAT, members, model: &self.manifest };
        let manifest = serde_json::to_vec_pretty(&envelope).expect("a manifest has only text keys");
        let digest = digest_line(&manifest).into_bytes();
        [(MANIFEST, manifest), (DIGEST, digest)].into_iter().chain(tensors).collect()
    }

    /// Everything about the model but its weights.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The manifest, freeing the weights.
    pub fn into_manifest(self) -> Manifest {
        self.manifest
    }

    /// The student's weights, as stored.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    pub(crate) fn golden(&self) -> &Golden {
        &self.golden
    }
}

fn validate(manifest: &Manifest, weights: &Weights) -> Result<()> {
    manifest.validate()?;
    weights.validate(&manifest.network.tensors())
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The line that `sha256sum --check` takes.
fn digest_line(manifest: &[u8]) -> String {
    format!("{}  {MANIFEST}\n", sha256(manifest))
}

#[cfg(test)]
mod tests;
