//! The one file that holds a model: a tar of a manifest, its digest, weights and golden vectors.

mod archive;
mod golden;
mod manifest;
mod release;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::require;
use crate::{Error, Precision, Result, Weights};
pub(crate) use golden::Golden;
pub use manifest::{BACKGROUND, MAX_SLOTS, Manifest};
pub use release::Release;

/// The newest format. This release reads it and all before it, and writes the oldest that will do.
pub const FORMAT: u64 = 3;

/// The largest bundle, about 14 times one of the paper's size.
const MAX_BYTES: u64 = 1 << 30;

const MANIFEST: &str = "manifest.json";
const DIGEST: &str = "manifest.sha256";
const WEIGHTS: &str = "weights.safetensors";
const GOLDEN: &str = "golden.safetensors";
const SIGNATURE: &str = "manifest.sig";
/// Before the name of each attached file.
const FILES: &str = "files/";
const MAX_FILES: usize = 64;

/// What `manifest.json` has in every format.
#[derive(Deserialize)]
struct Version {
    format: u64,
}

/// `manifest.json`
#[derive(Serialize, Deserialize)]
struct Envelope<Model> {
    format: u64,
    /// The SHA-256 of each member but this, its digest and its signature.
    members: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<Release>,
    model: Model,
}

/// A model whose hashes, shapes and values have been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    manifest: Manifest,
    weights: Weights,
    golden: Golden,
    release: Option<Release>,
    files: BTreeMap<String, Vec<u8>>,
    /// `manifest.json` as it was read or written, which is what a signature is for.
    envelope: Vec<u8>,
    signature: Option<Vec<u8>>,
}

impl Bundle {
    /// Checks the parts, and records the model's golden vectors.
    pub fn new(manifest: Manifest, weights: Weights) -> Result<Self> {
        validate(&manifest, &weights)?;
        let golden = Golden::new(&manifest, &weights)?;
        golden.validate(&manifest)?;
        let (release, files, envelope, signature) = Default::default();
        Ok(Self { manifest, weights, golden, release, files, envelope, signature }.sealed())
    }

    /// The same with a file attached, and no signature. Its name has letters, digits, `.`, `-` and `_`.
    pub fn with_file(mut self, name: &str, bytes: Vec<u8>) -> Result<Self> {
        self.files.insert(name.into(), bytes);
        let size: usize = self.files.values().map(Vec::len).sum();
        require!(
            release::is_plain(name),
            "the file name {name:?} may have only letters, digits, '.', '-' and '_', and 80 of them"
        );
        require!(
            self.files.len() <= MAX_FILES && size as u64 <= MAX_BYTES / 2,
            "it may carry {MAX_FILES} files, of 512 MiB in all"
        );
        Ok(self.sealed())
    }

    /// The same stamped as `release`, with the signature that `sign` makes of its [digest](Bundle::digest).
    pub fn signed(mut self, release: Release, sign: impl FnOnce(&str) -> Vec<u8>) -> Result<Self> {
        release.validate()?;
        self.release = Some(release);
        let bundle = self.sealed();
        Ok(Self { signature: Some(sign(&bundle.digest())), ..bundle })
    }

    /// Writes the envelope anew, which no earlier signature fits.
    fn sealed(self) -> Self {
        let members = self.hashed_members().map(|(name, bytes)| (name, sha256(&bytes))).collect();
        let format = match self.manifest.precision {
            Precision::Int4 => 3,
            _ if self.release.is_some() || !self.files.is_empty() => 2,
            _ => 1,
        };
        let envelope =
            Envelope { format, members, release: self.release.clone(), model: &self.manifest };
        let envelope = serde_json::to_vec_pretty(&envelope).expect("a manifest has only text keys");
        Self { envelope, signature: None, ..self }
    }

    /// Reads and checks a bundle's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&Self::read(&path)?).map_err(|error| error.in_file(path.as_ref()))
    }

    /// The bytes of a file that is small enough to be a bundle.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let read = || {
            let file = File::open(&path)?;
            let length = file.metadata()?.len();
            if length > MAX_BYTES {
                return Err(Error::Damaged("the file is larger than 1 GiB".into()));
            }
            let mut bytes = Vec::with_capacity(length as usize);
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        read().map_err(|error| error.in_file(path.as_ref()))
    }

    /// Checks the bytes of a bundle's file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let members = archive::unpack(bytes)?;
        let member = |name: &str| {
            members.get(name).copied().ok_or_else(|| Error::Damaged(format!("it lacks {name}")))
        };
        let altered = |name: &str| Error::Damaged(format!("{name} does not match its hash"));
        if member(DIGEST)? != digest_line(member(MANIFEST)?).as_bytes() {
            return Err(altered(MANIFEST));
        }
        let invalid = |error: serde_json::Error| Error::Invalid(format!("{MANIFEST}: {error}"));
        let Version { format } = serde_json::from_slice(member(MANIFEST)?).map_err(invalid)?;
        if format > FORMAT {
            return Err(Error::NewerFormat(format));
        }
        let Envelope::<Manifest> { members: hashes, release, model: manifest, .. } =
            serde_json::from_slice(member(MANIFEST)?).map_err(invalid)?;
        let file = |name: &'_ str| {
            name.strip_prefix(FILES).filter(|name| release::is_plain(name)).map(str::to_owned)
        };
        let is_known = |name: &String| {
            [MANIFEST, DIGEST, SIGNATURE, WEIGHTS, GOLDEN].contains(&&name[..])
                || (file(name).is_some() && hashes.contains_key(name))
        };
        if let Some(name) = members.keys().find(|name| !is_known(name)) {
            return Err(Error::Damaged(format!("it has an unknown member, {name:?}")));
        }
        let hashed = |name: &str| match member(name)? {
            bytes if hashes.get(name) == Some(&sha256(bytes)) => Ok(bytes),
            _ => Err(altered(name)),
        };
        let [weights, golden] = [WEIGHTS, GOLDEN].map(|name| Weights::from_bytes(hashed(name)?));
        let (weights, golden) = (weights?, Golden(golden?));
        let files = hashes.keys().filter_map(|name| Some((file(name)?, name)));
        let files =
            files.map(|(file, name)| Ok((file, hashed(name)?.to_vec()))).collect::<Result<_>>()?;
        // A release is always signed, so one that is not has been cut short.
        let signature = release
            .as_ref()
            .map(|release| release.validate().and(member(SIGNATURE)))
            .transpose()?;
        validate(&manifest, &weights)?;
        golden.validate(&manifest)?;
        let (envelope, signature) = (member(MANIFEST)?.into(), signature.map(Into::into));
        Ok(Self { manifest, weights, golden, release, files, envelope, signature })
    }

    /// The bundle's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        archive::pack(&self.members())
    }

    /// The name and content of each member of the bundle's file.
    pub fn members(&self) -> Vec<(String, Vec<u8>)> {
        let first =
            [(MANIFEST, self.envelope.clone()), (DIGEST, digest_line(&self.envelope).into())];
        let first = first.into_iter().chain(self.signature.clone().map(|bytes| (SIGNATURE, bytes)));
        first.map(|(name, bytes)| (name.into(), bytes)).chain(self.hashed_members()).collect()
    }

    fn hashed_members(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let tensors = [(WEIGHTS, &self.weights), (GOLDEN, &self.golden.0)];
        let files =
            self.files.iter().map(|(name, bytes)| (format!("{FILES}{name}"), bytes.clone()));
        tensors.into_iter().map(|(name, tensors)| (name.into(), tensors.to_bytes())).chain(files)
    }

    /// The SHA-256 of its manifest, in hexadecimal. Through the manifest's hashes it covers all that
    /// the bundle holds but its signature.
    pub fn digest(&self) -> String {
        sha256(&self.envelope)
    }

    /// What it was stamped with when it was signed, and the signature, which is not checked here.
    pub fn release(&self) -> Option<(&Release, &[u8])> {
        self.release.as_ref().zip(self.signature.as_deref())
    }

    /// The files that it carries, by name.
    pub fn files(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.files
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
