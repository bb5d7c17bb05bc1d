//! `onset scan`

mod journal;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use onset_io::fleet::{self, Log, Moment, Scorer, Summary};
use serde::Serialize;

use crate::{stop, tell, threads};
use journal::Journal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    /// The folder of logs
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The journal, which gets a line for each log, and from which a scan resumes
    #[arg(long, value_name = "FILE", default_value = "onset-scan.jsonl")]
    journal: PathBuf,
    /// How many moments to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// The most moments to list of one log
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=20))]
    per_log: u8,
    /// How many logs to score at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// A DBC for CAN frames, on every bus or as BUS=FILE on one
    #[arg(long, value_name = "FILE")]
    dbc: Vec<PathBuf>,
    /// A vehicle profile, which maps signals to channels
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

#[derive(Serialize)]
struct Line<'a> {
    r#type: &'static str,
    log: &'a str,
    #[serde(flatten)]
    moment: &'a Moment,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { model, folder, journal: path, profile, dbc, .. } = &arguments;
    let stop = stop::on_signals()?;
    let scorer = Scorer::open(model, profile.as_deref(), dbc)?;
    let logs = scorer.find(folder)?;
    let in_journal = || path.display().to_string();
    let (journal, mut known) = Journal::open(path).with_context(in_journal)?;

    let (mut summaries, mut waiting) = (Vec::new(), Vec::new());
    for log in &logs {
        match known.remove(&scorer.fingerprint(log)) {
            Some(summary) => summaries.push(summary),
            None => waiting.push(log),
        }
    }
    let earlier = summaries.len();
    let jobs = arguments.jobs.or_else(|| thread::available_parallelism().ok());
    let scored = score_all(&scorer, &waiting, jobs.map_or(1, NonZeroUsize::get), journal, &stop);
    summaries.extend(scored.with_context(in_journal)?);

    let (done, all) = (summaries.len(), logs.len());
    let is_stopped = stop.load(Ordering::Relaxed);
    ensure!(!is_stopped, "interrupted after {done} of {all} logs; the same command resumes");
    ensure!(done > 0, "{}: none of its {all} logs could be scored", folder.display());
    let frames: u64 = summaries.iter().map(|summary| summary.frames).sum();
    let hours = frames as f64 * onset::seconds(scorer.manifest().framing.period) / 3600.0;
    let (now, failed) = (done - earlier, all - done);
    tell("note", format!("{hours:.1} h: {now} logs scored, {earlier} known, {failed} skipped"));
    print(&fleet::rank(&summaries, arguments.per_log.into(), arguments.top), arguments.json)
        .context("stdout")
}

/// Returns the summaries of those that could be scored. It fails only if the journal does.
fn score_all(
    scorer: &Scorer,
    logs: &[&Log],
    jobs: usize,
    journal: Journal,
    stop: &AtomicBool,
) -> io::Result<Vec<Summary>> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new((journal, Ok(Vec::new()))));
    let work = || {
        while let Some(log) = logs.get(next.fetch_add(1, Ordering::Relaxed))
            && !stop.load(Ordering::Relaxed)
        {
            let Some(summary) = score(scorer, log, stop) else { continue };
            let (journal, outcome) = &mut *done.lock().expect("nothing panics under the lock");
            match (journal.add(&summary), &mut *outcome) {
                (Ok(()), Ok(summaries)) => summaries.push(summary),
                (Ok(()), Err(_)) => {}
                (Err(error), _) => {
                    *outcome = Err(error);
                    stop.store(true, Ordering::Relaxed);
                }
            }
        }
    };
    thread::scope(|scope| {
        (0..jobs.min(logs.len())).for_each(|_| threads::spawn_in(scope, "scan", work))
    });
    done.into_inner().expect("nothing panics under the lock").1
}

/// Tells why, if the log cannot be scored.
fn score(scorer: &Scorer, log: &Log, stop: &AtomicBool) -> Option<Summary> {
    let scored = scorer.score(log, stop, &mut |_| {});
    if let Err(error) = &scored
        && !stop.load(Ordering::Relaxed)
    {
        tell("warning", format!("skipped {}", plain(&error.to_string())));
    }
    scored.ok()
}

fn print(moments: &[(&str, &Moment)], json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !json {
        writeln!(out, "epistemic  abnormal     offset  {:20}  log", "action")?;
    }
    for &(log, moment @ Moment { offset, epistemic, abnormal, action, .. }) in moments {
        if json {
            writeln!(out, "{}", serde_json::to_string(&Line { r#type: "moment", log, moment })?)?;
        } else {
            let (abnormal, log) = (if *abnormal { "yes" } else { "no" }, plain(log));
            writeln!(out, "{epistemic:9.4}  {abnormal:8}  {offset:7.1} s  {action:20}  {log}")?;
        }
    }
    Ok(())
}

/// A file's name may hold characters that steer a terminal.
fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}
