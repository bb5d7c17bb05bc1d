//! Signed bundles, and the store that a board installs them in.
//!
//! A [`SecretKey`] signs a bundle, and a board's [`Keyring`] verifies it. A [`Store`] is a folder of
//! bundles and one [`State`], which says which is active. Whenever the power is cut, the store
//! holds the state before a change or the one after it, and each bundle that this names, whole.
//! Nothing here reads a clock.

#![warn(missing_docs)]

mod disk;
mod error;
mod keys;
mod state;
mod store;

pub use disk::{Disk, Folder};
pub use error::{Error, Result};
pub use keys::{Keyring, PublicKey, SecretKey};
pub use state::{Installed, Rejection, State, Trial};
pub use store::{Role, Store};
