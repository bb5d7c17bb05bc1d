//! Ed25519 keys, and the signatures that they put on bundles.

use std::fmt;
use std::path::Path;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use onset::{Bundle, Release};
use serde::{Deserialize, Serialize};

use crate::{Disk, Error, Folder, Result};

const PUBLIC: &str = "onset-ed25519-public";
const SECRET: &str = "onset-ed25519-secret";

/// `manifest.sig`, in hexadecimal.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signed {
    key: String,
    signature: String,
}

/// What is signed. The prefix keeps a signature from meaning anything elsewhere.
fn message(digest: &str) -> String {
    format!("onset bundle {digest}")
}

fn bytes<const N: usize>(text: &str) -> Option<[u8; N]> {
    hex::decode(text).ok()?.try_into().ok()
}

/// The key in a line such as `onset-ed25519-public 1f…`.
fn parse(text: &str, kind: &str) -> Result<[u8; 32]> {
    let cause = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [word, digits, ..] if word == kind => match bytes(digits) {
            Some(key) => return Ok(key),
            None => "the key is damaged",
        },
        [SECRET, ..] => {
            "this is the secret key, which must stay off the vehicle; give the .pub file"
        }
        [PUBLIC, ..] => "this is the public key; give the .key file",
        _ => "it is not a key from `onset-train keygen`",
    };
    Err(Error::Other(cause.into()))
}

/// What signs bundles. It stays on the workstation.
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// A new key, from the system's randomness.
    pub fn generate() -> Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| Error::Other(error.to_string()))?;
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    /// Reads the text of its file.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self(SigningKey::from_bytes(&parse(text, SECRET)?)))
    }

    /// The text of its file.
    pub fn to_text(&self) -> String {
        format!("{SECRET} {}\n", hex::encode(self.0.to_bytes()))
    }

    /// The key that boards must trust.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// Stamps `bundle` as `release`, and signs it.
    pub fn sign(&self, bundle: Bundle, release: Release) -> onset::Result<Bundle> {
        bundle.signed(release, |digest| {
            let signature = hex::encode(self.0.sign(message(digest).as_bytes()).to_bytes());
            serde_json::to_vec(&Signed { key: hex::encode(self.public().0), signature })
                .expect("two texts")
        })
    }
}

/// What verifies bundles. It prints as its first 16 digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Reads the text of its file.
    pub fn parse(text: &str) -> Result<Self> {
        let key = VerifyingKey::from_bytes(&parse(text, PUBLIC)?).ok().filter(|key| !key.is_weak());
        key.map(Self).ok_or_else(|| Error::Other("the key is damaged".into()))
    }

    /// The text of its file.
    pub fn to_text(&self) -> String {
        format!("{PUBLIC} {}\n", hex::encode(self.0))
    }

    /// The key that signed `bundle`, trusted or not.
    pub fn of(bundle: &Bundle) -> Result<Self> {
        let (_, written) = bundle.release().ok_or(Error::Unsigned)?;
        let check = || {
            let signed: Signed = serde_json::from_slice(written).ok()?;
            let key = VerifyingKey::from_bytes(&bytes(&signed.key)?).ok()?;
            let signature = Signature::from_bytes(&bytes(&signed.signature)?);
            key.verify_strict(message(&bundle.digest()).as_bytes(), &signature)
                .ok()
                .map(|()| Self(key))
        };
        check().ok_or_else(|| Error::Altered("its signature does not fit it".into()))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0.as_bytes()[..8]))
    }
}

/// The keys that a board trusts: the `.pub` files of a folder.
pub struct Keyring(Folder);

impl Keyring {
    /// The keys in `folder`, which need not be there yet.
    pub fn new(folder: &Path) -> Self {
        Self(Folder(folder.into()))
    }

    fn failure(&self, cause: std::io::Error) -> Error {
        Error::Disk { path: self.0.0.clone(), cause }
    }

    /// Each key with its file's name. A file that holds none is left out, so that it locks no other out.
    pub fn keys(&self) -> Result<Vec<(PublicKey, String)>> {
        let mut names = self.0.list().map_err(|cause| self.failure(cause))?;
        names.retain(|name| name.ends_with(".pub") && !name.starts_with('.'));
        names.sort();
        let mut keys = Vec::new();
        for name in names {
            let text = self.0.read(&name).map_err(|cause| self.failure(cause))?;
            keys.extend(
                PublicKey::parse(&String::from_utf8_lossy(&text)).ok().map(|key| (key, name)),
            );
        }
        Ok(keys)
    }

    /// Trusts `key` from now on.
    pub fn add(&self, key: PublicKey) -> Result<()> {
        let added = self
            .0
            .lock()
            .and_then(|_lock| self.0.replace(&format!("{key}.pub"), key.to_text().as_bytes()));
        added.map_err(|cause| self.failure(cause))
    }

    /// Stops trusting the key that prints as `name`. What is installed stays.
    pub fn remove(&self, name: &str) -> Result<()> {
        let files: Vec<_> =
            self.keys()?.into_iter().filter(|(key, _)| key.to_string() == name).collect();
        if files.is_empty() {
            return Err(Error::Other(format!(
                "no trusted key is called {name:?}; `onset trust` lists them"
            )));
        }
        let removed = files.iter().try_for_each(|(_, file)| self.0.remove(file));
        removed.and_then(|()| self.0.sync_folder()).map_err(|cause| self.failure(cause))
    }

    /// The trusted key that signed `bundle`.
    pub fn verify(&self, bundle: &Bundle) -> Result<PublicKey> {
        let key = PublicKey::of(bundle)?;
        match self.keys()?.iter().any(|(trusted, _)| *trusted == key) {
            true => Ok(key),
            false => Err(Error::Untrusted(key.to_string())),
        }
    }
}
