//! The folder of clips, which is written on a thread of its own and kept within its quota.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use onset_io::listing::clip_number;
use onset_store::{Disk, Folder};

use super::clip::Clip;
use crate::config::Config;
use crate::log::Log;
use crate::threads;

/// A clip's files. The last is written last, so a clip that has it is whole.
const ENDINGS: [&str; 3] = ["csv", "toml", "json"];

pub struct Shelf {
    clips: SyncSender<Clip>,
    thread: JoinHandle<()>,
    /// Clips that were saved, and that were lost.
    counts: Arc<[AtomicU64; 2]>,
}

impl Shelf {
    pub fn open(folder: &Path, config: &Config, log: Log) -> Self {
        let (folder, quota) = (Folder(folder.into()), (config.recorder.quota_mb * 1e6) as u64);
        let ((clips, received), counts) = (sync_channel(4), Arc::<[AtomicU64; 2]>::default());
        let shared = counts.clone();
        let thread = threads::spawn("recorder", move || {
            let mut is_failing = false;
            for clip in received {
                let saved =
                    save(&clip, &folder, quota).with_context(|| folder.0.display().to_string());
                match &saved {
                    Ok(stem) => log.tell("note", format!("saved {stem}")),
                    Err(error) if !is_failing => {
                        log.tell("warning", format!("clips are being lost: {error:#}"))
                    }
                    Err(_) => {}
                }
                is_failing = saved.is_err();
                shared[usize::from(is_failing)].fetch_add(1, Relaxed);
            }
        });
        Self { clips, thread, counts }
    }

    pub fn put(&self, clip: Clip) {
        self.counts[1].fetch_add(u64::from(self.clips.try_send(clip).is_err()), Relaxed);
    }

    pub fn counts(&self) -> [u64; 2] {
        self.counts.each_ref().map(|count| count.load(Relaxed))
    }

    /// Waits for the clips that are still to be written.
    pub fn close(self) {
        drop(self.clips);
        let _ = self.thread.join();
    }
}

/// The clip's number, if `name` is one of its files or a part of one.
fn number_of(name: &str) -> Option<u64> {
    let name = name.trim_start_matches('.').trim_end_matches(".part");
    clip_number(name).filter(|_| name.rsplit('.').next().is_some_and(|it| ENDINGS.contains(&it)))
}

fn is_bundle(name: &str) -> bool {
    name.strip_suffix(".onset")
        .is_some_and(|id| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn save(clip: &Clip, folder: &Folder, quota: u64) -> Result<String> {
    let _lock = folder.lock()?;
    let names = folder.list()?;
    // Numbers, not dates, since the clock may be wrong. Labels that outlast their clip keep its number taken.
    let taken = names.iter().filter_map(|name| {
        name.strip_prefix("clip-")?.split(['.', '-']).next()?.parse::<u64>().ok()
    });
    let (number, recording) =
        (taken.max().map_or(1, |last| last.saturating_add(1)), clip.recording()?);
    // The hash keeps apart the clips of other boards, and of this one before its folder was emptied.
    let stem = format!(
        "clip-{number:06}-{:08x}",
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&recording) as u32
    );
    let bundle = format!("{}.onset", clip.model.installed.id());
    let mut files = Vec::new();
    if !names.contains(&bundle) {
        let mut bytes = vec![0; clip.model.file.metadata()?.len() as usize];
        clip.model.file.read_exact_at(&mut bytes, 0)?;
        files.push((bundle.clone(), bytes));
    }
    let facts = clip.facts(&stem, recording.len());
    let contents = [recording, clip.profile().into(), facts.into()];
    files.extend(ENDINGS.iter().map(|ending| format!("{stem}.{ending}")).zip(contents));
    let needed: u64 = files.iter().map(|(_, bytes)| bytes.len() as u64).sum();
    make_room(
        folder,
        &names,
        &bundle,
        quota.checked_sub(needed).context("one clip with its bundle is larger than the quota")?,
    )?;
    files.iter().try_for_each(|(name, bytes)| folder.replace(name, bytes))?;
    Ok(stem)
}

/// Removes the oldest clips, and bundles that none needs, until the rest is within `room`. It touches
/// no other file, and no clip that has labels.
fn make_room(folder: &Folder, names: &[String], bundle: &str, room: u64) -> Result<()> {
    let size = |name: &str| std::fs::metadata(folder.0.join(name)).map_or(0, |facts| facts.len());
    let mut clips = BTreeMap::<u64, Vec<&str>>::new();
    names.iter().for_each(|name| {
        number_of(name).into_iter().for_each(|number| clips.entry(number).or_default().push(name))
    });
    let mut used: u64 = names
        .iter()
        .filter(|name| is_bundle(name) || number_of(name).is_some())
        .map(|name| size(name))
        .sum();
    if used <= room {
        return Ok(());
    }
    let file_of = |number: u64, ending| clips[&number].iter().find(|name| name.ends_with(ending));
    let facts_of = |number: u64| -> Option<serde_json::Value> {
        serde_json::from_slice(&folder.read(file_of(number, ".json")?).ok()?).ok()
    };
    let bundle_of = |number: u64| {
        Some(format!("{}.onset", facts_of(number)?["bundle"]["digest"].as_str()?.get(..12)?))
    };
    // As by a column of labels.
    let is_edited = |number: u64| {
        let written = facts_of(number).and_then(|facts| facts["bytes"].as_u64());
        written.zip(file_of(number, ".csv")).is_some_and(|(written, name)| written != size(name))
    };
    let has_sheet = names.iter().any(|name| name.starts_with("labels."));
    let is_kept = |number: u64| {
        has_sheet
            || is_edited(number)
            || names.iter().any(|name| {
                name.contains(".labels.") && name.starts_with(&format!("clip-{number:06}"))
            })
    };
    // Each bundle with the last clip that needs it.
    let mut last_use = BTreeMap::from([(bundle.to_owned(), u64::MAX)]);
    if names.iter().any(|name| is_bundle(name) && name != bundle) {
        for (&number, name) in clips.keys().filter_map(|number| Some((number, bundle_of(*number)?)))
        {
            let last = last_use.entry(name).or_default();
            *last = if is_kept(number) { u64::MAX } else { number.max(*last) };
        }
    }
    let mut doomed = Vec::new();
    for (number, files) in std::iter::once((0, Vec::new()))
        .chain(clips.clone())
        .filter(|(number, _)| *number == 0 || !is_kept(*number))
    {
        let unused = names
            .iter()
            .filter(|name| is_bundle(name) && last_use.get(*name).copied().unwrap_or(0) == number);
        let before = doomed.len();
        doomed.extend(files.into_iter().chain(unused.map(String::as_str)));
        used = used.saturating_sub(doomed[before..].iter().map(|name| size(name)).sum());
        if used <= room {
            break;
        }
    }
    ensure!(used <= room, "the quota is filled by clips that have labels; move them off the board");
    Ok(doomed.into_iter().try_for_each(|name| folder.remove(name))?)
}
