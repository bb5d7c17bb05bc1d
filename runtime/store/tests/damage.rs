//! A damaged state or key is read or refused, and never a panic.

use onset_store::{Folder, PublicKey, SecretKey, Store};

#[path = "../../../fuzz/src/damage.rs"]
mod damage;

#[test]
fn states() {
    let folder = tempfile::tempdir().unwrap();
    damage::each_damaged("text/state", |bytes| {
        let state = bytes.get(1..).unwrap_or_default();
        std::fs::write(folder.path().join("state.json"), state).unwrap();
        if let Ok(mut state) = Store(Folder(folder.path().into())).state() {
            assert!(state.bundles().all(|bundle| bundle.id().len() == 12));
            state.recover("boot");
        }
    });
}

#[test]
fn keys() {
    damage::each_damaged("text/key", |bytes| {
        let text = String::from_utf8_lossy(bytes.get(1..).unwrap_or_default());
        assert!(SecretKey::parse(&text).is_err());
        if let Ok(key) = PublicKey::parse(&text) {
            assert_eq!(PublicKey::parse(&key.to_text()).unwrap(), key);
        }
    });
}
