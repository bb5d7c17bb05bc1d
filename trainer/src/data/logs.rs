//! What a folder of logs needs no recipe for: finding the logs, their DBCs and their profile.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use onset_io::csv::Table;
use onset_io::{FileKind, FileRule, Pattern, Stream, listing};

use super::catalogue;

const PATTERN: &str = "**/*.{log,asc,blf,mf4,mcap,npy}";
/// The profile that a data folder may hold.
const PROFILE: &str = "profile.toml";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct VehicleFiles {
    /// A DBC for CAN frames, on every bus or as BUS=FILE on one [default: the recipe's, or the folder's]
    #[arg(long, value_name = "FILE")]
    pub dbc: Vec<PathBuf>,
    /// A vehicle profile, which maps signals to channels [default: the recipe's, or profile.toml in a folder of logs]
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
}

/// The rule for the logs under `root`, if those are its recordings. They are not where it also has
/// as many CSV recordings, unless `prefers_logs`.
pub fn rule(root: &Path, prefers_logs: bool) -> Result<Option<FileRule>> {
    let pattern = Pattern::try_from(PATTERN.to_owned()).expect("a valid pattern");
    let (files, tables) = (listing::files(root)?, FileRule::default());
    let is_log = |file: &String| pattern.blanks(file).is_some() && is_recording(&root.join(file));
    let stem = |file: &String| Path::new(file).with_extension("");
    let stems: BTreeSet<_> = files.iter().filter(|file| is_log(file)).map(stem).collect();
    let has_labels = |file: &String| {
        let table = Stream::open(&root.join(file)).and_then(|stream| Table::open(stream, &tables));
        table.is_ok_and(|mut table| table.sheet().find(&["label", "labels"]).is_some())
    };
    // One with a log's name was converted from it, and is less exact.
    let is_table = |file: &String| {
        is_readable(root, file, &tables)
            && !listing::is_clip(file)
            && (!stems.contains(&stem(file)) || has_labels(file))
    };
    let logs = stems.len();
    // A few CSV files among logs with their DBC are conversions, made for labelling.
    let allowed = if VehicleFiles::in_folder(root)?.dbc.is_empty() { 1 } else { logs };
    let are_logs = logs > 0
        && (prefers_logs
            || files.iter().filter(|file| is_table(file)).take(allowed).count() < allowed);
    Ok(are_logs.then_some(FileRule { pattern, ..FileRule::default() }))
}

/// A note on the files under `root` that look like recordings and are not among `entries`.
pub fn left_out(root: &Path, entries: &[catalogue::Entry]) -> Result<Option<String>> {
    let taken: BTreeSet<_> =
        entries.iter().flat_map(|entry| &entry.files).map(|file| &file.0).collect();
    let pattern = Pattern::try_from("**/*.{csv,log,asc,blf,mf4,mcap,gz,zip,db3}".to_owned())
        .expect("a valid pattern");
    let mut files = listing::files(root)?;
    files.retain(|file| {
        pattern.blanks(file).is_some()
            && !listing::is_labels(file)
            && !taken.contains(&root.join(file))
    });
    Ok((!files.is_empty()).then(|| {
        format!("left out {}; a recipe's [[files]] chooses the recordings", super::listed(files))
    }))
}

/// Whether `file` under `root` is a recording that `rule` reads.
pub fn is_readable(root: &Path, file: &str, rule: &FileRule) -> bool {
    let path = root.join(file);
    let is_table = || Stream::open(&path).and_then(|stream| Table::open(stream, rule)).is_ok();
    rule.pattern.blanks(file).is_some()
        && !listing::is_labels(file)
        && (is_recording(&path) || is_table())
}

/// Whether a file that the rule for logs takes in is no recording, as a program's `.log` is not.
pub fn is_stray(rule: &FileRule, path: &Path) -> bool {
    is_rule(rule) && !is_recording(path)
}

pub fn is_rule(rule: &FileRule) -> bool {
    rule.pattern.as_str() == PATTERN
}

fn is_recording(path: &Path) -> bool {
    FileKind::of(path).is_ok_and(|kind| kind != FileKind::Table)
}

impl VehicleFiles {
    /// These, or for each that is not given that of `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            dbc: if self.dbc.is_empty() { other.dbc } else { self.dbc },
            profile: self.profile.or(other.profile),
        }
    }

    /// The profile in `root`, and the DBCs under it.
    pub fn in_folder(root: &Path) -> Result<Self> {
        let dbcs =
            listing::files(root)?.into_iter().filter(|file| file.to_lowercase().ends_with(".dbc"));
        let profile = Some(root.join(PROFILE)).filter(|path| path.is_file());
        Ok(Self { dbc: dbcs.map(|file| root.join(file)).collect(), profile })
    }
}
