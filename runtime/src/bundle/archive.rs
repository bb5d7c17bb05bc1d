//! The tar file around a bundle's members.

use std::collections::BTreeMap;

use crate::{Error, Result};

/// A plain tar with no times or owners, so that the same members give the same bytes.
pub(super) fn pack(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(0);
        header.set_uid(0);
        header.set_gid(0);
        archive
            .append_data(&mut header, name, bytes.as_slice())
            .expect("writing to memory succeeds");
    }
    archive.into_inner().expect("writing to memory succeeds")
}

/// The members by name, as slices of `bytes`: no declared size leads to an allocation.
pub(super) fn unpack(bytes: &[u8]) -> Result<BTreeMap<String, &[u8]>> {
    if bytes.is_empty() {
        return Err(Error::Damaged("the file is empty".into()));
    }
    // The library's own messages quote the damaged bytes.
    let unreadable = |_| Error::Damaged("it is not a whole tar archive".into());
    let mut archive = tar::Archive::new(std::io::Cursor::new(bytes));
    let mut members = BTreeMap::new();
    for entry in archive.entries_with_seek().map_err(unreadable)?.raw(true) {
        let entry = entry.map_err(unreadable)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let rest = bytes.get(entry.raw_file_position() as usize..);
        let Some(content) = rest.and_then(|rest| rest.get(..entry.size() as usize)) else {
            return Err(Error::Damaged(format!("{name:?} is cut short")));
        };
        if members.len() > 2 * super::MAX_FILES {
            return Err(Error::Damaged("it has too many members".into()));
        }
        if members.insert(name.clone(), content).is_some() {
            return Err(Error::Damaged(format!("it holds {name:?} twice")));
        }
    }
    Ok(members)
}
