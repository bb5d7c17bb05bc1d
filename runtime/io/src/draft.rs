//! A profile to start from, for what a recording carries.

use std::collections::BTreeSet;
use std::path::PathBuf;

use onset::Channel;

use crate::csv::key;
use crate::units::conversion;
use crate::vehicle::split_dbc;
use crate::{Census, Naming, Pace, Tally};

/// The most signals that are offered for one channel.
const OFFERED: usize = 4;

/// A profile with an entry for each of a model's `channels`, or without a model for each signal.
/// Where several signals could be a channel, none is chosen.
pub fn draft_profile(census: &Census, channels: Option<&[Channel]>, dbcs: &[PathBuf]) -> String {
    let mut text = String::from(
        "# A draft. Check each signal, and its sign: x is forward, y is left and z is up (ISO 8855).\n",
    );
    let tallies: Vec<_> = census.present();
    let on_can = tallies
        .iter()
        .map(|(.., tally)| &tally.signal)
        .filter(|signal| signal.naming == Naming::Can);
    for bus in
        on_can.filter_map(|signal| signal.name.rsplitn(3, '.').nth(2)).collect::<BTreeSet<_>>()
    {
        let own = dbcs
            .iter()
            .map(|dbc| split_dbc(dbc))
            .filter(|(name, _)| name.is_none_or(|name| name == bus));
        let paths = own.filter_map(|(_, path)| std::path::absolute(path).ok());
        let paths: Vec<_> = paths.map(|path| quoted(&path.to_string_lossy())).collect();
        text += &format!("\n[bus.{}]\ndbc = [{}]\n", quoted(bus), paths.join(", "));
        if dbcs.iter().any(|dbc| split_dbc(dbc).0 == Some(bus)) {
            text += &format!("interfaces = [{}]\n", quoted(bus));
        }
    }
    let Some(channels) = channels else {
        for (_, name, tally) in &tallies {
            text += &entry("", name, tally);
        }
        return text;
    };
    for channel in channels {
        let converts = |tally: &&Tally| {
            conversion(tally.signal.unit.as_deref(), channel.unit.as_deref()).is_some()
        };
        let scored = tallies
            .iter()
            .map(|(.., tally)| *tally)
            .filter(converts)
            .map(|tally| (likeness(channel, tally), tally));
        let mut likely: Vec<_> = scored.filter(|(score, _)| *score > 0).collect();
        likely.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let named =
            likely.iter().filter(|(_, tally)| tally.signal.is(&channel.name)).collect::<Vec<_>>();
        let chosen = if let [(_, tally)] = named[..] { Some(*tally) } else { None };
        text += &format!("\n# {}", channel.to_string().escape_debug());
        text += &match chosen {
            Some(tally) => entry("", &channel.name, tally),
            None if likely.is_empty() => {
                format!("\n# [channel.{}]\n# signal = \"\"\n", quoted(&channel.name))
            }
            None => likely
                .iter()
                .take(OFFERED)
                .map(|(_, tally)| entry("# ", &channel.name, tally))
                .collect(),
        };
    }
    text
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// One `[channel]` table, with `mark` before each line.
fn entry(mark: &str, name: &str, tally: &Tally) -> String {
    let (signal, [lowest, highest]) = (&tally.signal, tally.range.map(|limit| limit as f32));
    let (pace, unit) =
        (Pace::of(tally.steps.clone()), signal.unit.as_deref().unwrap_or_default().escape_debug());
    let mut lines = vec![
        format!("[channel.{}]", quoted(name)),
        format!(
            "signal = {}  # {:.1} Hz, {lowest} to {highest} {unit}",
            quoted(&signal.name),
            pace.rate
        ),
    ];
    lines.extend(pace.is_irregular.then(|| "on_change = true".into()));
    if !signal.choices.is_empty() {
        let choices: Vec<_> = signal
            .choices
            .iter()
            .map(|(value, name)| format!("{} = {value}", quoted(name)))
            .collect();
        lines.push(format!("# map = {{ {} }}", choices.join(", ")));
    }
    lines.iter().map(|line| format!("\n{mark}{}", line.trim_end())).collect::<String>() + "\n"
}

/// How likely a signal is to be the channel, by the first letters of its words and by its unit.
fn likeness(channel: &Channel, tally: &Tally) -> usize {
    let (wanted, name) = (key(&channel.name), tally.signal.name.to_lowercase());
    let last = name.rsplit('.').next().unwrap_or_default();
    let stems = wanted.split('_').map(|word| word.get(..5).unwrap_or(word));
    let words: usize = stems
        .map(|stem| usize::from(name.contains(stem)) + 2 * usize::from(last.contains(stem)))
        .sum();
    let has_unit = tally.signal.unit.is_some() && channel.unit.is_some();
    let score = words + 4 * usize::from(has_unit);
    score + usize::from(score > 0 && tally.constant().is_none())
}
