//! `onset status`

use std::fmt::Write;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use onset_store::{Rejection, State};
use serde_json::json;

use super::{Common, Report};
use crate::config::Config;
use crate::service::Status;

const NOT_RUNNING: u8 = 3;
const UNHEALTHY: u8 = 4;
const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    /// Go on showing it, until Ctrl-C
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { watch, common }: Arguments) -> Result<ExitCode> {
    if !watch {
        return common.run(report);
    }
    let (stop, config) = (crate::stop::on_signals()?, common.config.load()?);
    while !stop.load(Ordering::Relaxed) {
        let mut report = report(&config)?;
        report.text.insert_str(0, if io::stdout().is_terminal() { "\x1b[H\x1b[J" } else { "\n" });
        common.print(report)?;
        std::thread::sleep(REFRESH);
    }
    Ok(ExitCode::SUCCESS)
}

/// What the service says of itself, or `None` if none is running.
pub fn ask(config: &Config) -> Result<Option<Status>> {
    let asked = || match UnixStream::connect(&config.status) {
        Err(error)
            if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind()) =>
        {
            Ok(None)
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            anyhow::bail!("{error}; join the group onset, or use sudo")
        }
        socket => {
            let socket = socket?;
            socket.set_read_timeout(Some(Duration::from_secs(5)))?;
            serde_json::from_reader(io::BufReader::new(socket))
                .context("the service does not answer; restart it")
        }
    };
    asked().with_context(|| config.status.display().to_string())
}

fn report(config: &Config) -> Result<Report> {
    let (service, state) = (ask(config)?, config.store().state()?);
    let mut text = String::new();
    describe_store(&state, config.trial_frames, &mut text)?;
    match &service {
        Some(service) => describe_service(service, &state, &mut text)?,
        None => {
            writeln!(text, "service    not running; start it with `sudo systemctl start onset`")?
        }
    }
    let code = service
        .as_ref()
        .map_or(NOT_RUNNING, |service| if service.health == "ok" { 0 } else { UNHEALTHY });
    Ok(Report { text, json: json!({"store": state, "service": service}), code })
}

fn describe_store(state: &State, needed: u64, text: &mut String) -> std::fmt::Result {
    match (&state.active, state.trial) {
        (None, _) => writeln!(text, "bundle     none; add one with `sudo onset install`")?,
        (Some(active), None) => writeln!(text, "bundle     {active}")?,
        (Some(active), Some(trial)) => writeln!(
            text,
            "bundle     {active}, on trial: {} of {needed} healthy frames, {} failed",
            trial.healthy, trial.failed
        )?,
    }
    state.previous.iter().try_for_each(|previous| writeln!(text, "last good  {previous}"))?;
    state.shadow.iter().try_for_each(|shadow| writeln!(text, "shadow     {shadow}"))?;
    state.rejected.iter().try_for_each(|rejected| {
        writeln!(text, "given up   {}: {}", rejected.bundle, rejected.cause)
    })
}

fn describe_service(status: &Status, state: &State, text: &mut String) -> std::fmt::Result {
    writeln!(
        text,
        "service    running for {} s on {}, {}",
        status.uptime_s, status.board, status.device
    )?;
    let answering = status.answering.as_ref().filter(|&it| Some(it) != state.active.as_ref());
    let unsaved = status.rejected.as_ref().filter(|it| Some(&it.bundle) == state.active.as_ref());
    match (answering, unsaved, status.waiting.as_deref()) {
        (_, Some(Rejection { bundle, cause }), _) => writeln!(
            text,
            "given up   {bundle}, for this run only, since the store cannot be written: {cause}"
        )?,
        (Some(old), _, None | Some("ok")) => {
            writeln!(text, "answering  {old}, until the new bundle's history is full")?
        }
        (Some(old), _, Some(health)) => {
            writeln!(text, "answering  {old}, since the new bundle's health is: {health}")?
        }
        (None, ..) => {}
    }
    let abnormal = if status.abnormal { ", but the input is abnormal" } else { "" };
    writeln!(text, "health     {}{abnormal}", status.health)?;
    status.action.iter().try_for_each(|action| writeln!(text, "action     {action}"))?;
    let width = status.channels.iter().map(|channel| channel.name.len()).max().unwrap_or(0);
    for channel in &status.channels {
        writeln!(
            text,
            "channel    {:width$}  {:7.1} Hz  {}",
            channel.name, channel.rate, channel.health
        )?;
    }
    if let Some([p50, p99, most]) = status.latency_us {
        writeln!(text, "latency    p50 {p50} µs, p99 {p99} µs, at most {most} µs")?;
    }
    let Status { frames, dropped_frames, dropped_samples, late_samples, .. } = status;
    writeln!(
        text,
        "frames     {frames}; dropped {dropped_frames} frames and {dropped_samples} samples; {late_samples} samples came late"
    )?;
    let Status { dropped_lines, dropped_subscribers, .. } = status;
    if dropped_lines + dropped_subscribers > 0 {
        writeln!(
            text,
            "readers    dropped {dropped_lines} lines of the log and {dropped_subscribers} subscribers"
        )?;
    }
    if let Some([compared, differing]) = status.shadow_frames {
        writeln!(text, "disagree   the shadow on {differing} of {compared} frames")?;
    }
    status
        .clips
        .iter()
        .try_for_each(|[saved, lost]| writeln!(text, "clips      {saved} saved, {lost} lost"))?;
    status.recent.iter().try_for_each(|line| writeln!(text, "recent     {}", line.trim()))
}
