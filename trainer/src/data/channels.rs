//! Chooses the channels, and how they are framed, from the surveys and the recipe.

use anyhow::{Context, Result, ensure};
use onset::framer::Framing;
use onset::{Channel, MAX_CHANNELS, MAX_SLOTS, nanoseconds};
use onset_io::csv::key;
use onset_io::{Naming, Pace, Tally};

use super::recipe::Recipe;
use super::survey::Survey;
use super::{Notes, listed, same_name};

pub const DEFAULT_FPS: f64 = 5.0;
/// The most slots that a frame gets unless the recipe asks for more.
const USUAL_SLOTS: f64 = 100.0;

/// The channels, in the order of their names, so that the order of columns changes nothing.
pub fn choose(recipe: &Recipe, surveys: &[Survey], notes: &mut Notes) -> Result<Vec<Channel>> {
    let mut signals: Vec<&Tally> = surveys.iter().flat_map(|survey| &survey.signals).collect();
    signals.sort_by_cached_key(|signal| key(&signal.signal.name));
    let mut channels = Vec::new();
    for signals in signals.chunk_by(|a, b| key(&a.signal.name) == key(&b.signal.name)) {
        let name = &signals[0].signal.name;
        let is_asked_for =
            recipe.channels.r#use.is_some() || recipe.channel.keys().any(|n| same_name(n, name));
        match why_unusable(signals).filter(|_| !is_asked_for) {
            Some(reason) => notes.push(format!("left out the column {name:?}, which {reason}")),
            None => channels.push(channel(recipe, signals)?),
        }
    }
    let found = || listed(channels.iter().map(|channel| &channel.name));
    for name in recipe.channels.r#use.iter().flatten().chain(recipe.channel.keys()) {
        let exists = channels.iter().any(|channel| same_name(&channel.name, name));
        ensure!(exists, "no recording has the channel {name:?}; found {}", found());
    }
    ensure!(channels.len() <= MAX_CHANNELS, "there are more than {MAX_CHANNELS} channels");
    Ok(channels)
}

/// Why a column would teach the model something that no new recording shares.
fn why_unusable(signals: &[&Tally]) -> Option<&'static str> {
    let name = key(&signals[0].signal.name);
    if name
        .split('_')
        .any(|word| ["label", "labels", "class", "activity", "annotation"].contains(&word))
    {
        return Some("is named like a label");
    }
    let is_check = |word: &str| ["checksum", "counter", "crc"].contains(&word);
    if signals[0].signal.naming == Naming::Can
        && name.rsplit('.').next().unwrap_or_default().split('_').any(is_check)
    {
        return Some("only guards its message");
    }
    if signals.iter().all(|signal| signal.counts_up && signal.samples >= 20) {
        return Some("only counts up");
    }
    let mut values =
        signals.iter().map(|signal| signal.constant()).collect::<Option<Vec<f64>>>()?;
    values.sort_by(f64::total_cmp);
    values.dedup();
    (values.len() >= 3).then_some("has one value for each recording, like an ID")
}

fn channel(recipe: &Recipe, signals: &[&Tally]) -> Result<Channel> {
    let name = &signals[0].signal.name;
    let rule = recipe.rule_of(name);
    let Pace { rate, is_irregular } =
        Pace::of(signals.iter().flat_map(|signal| &signal.steps).copied().collect());
    ensure!(
        rate <= 1e6,
        "the channel {name:?} has over a million samples a second; check the times"
    );
    let periodic = Channel::periodic(name, rate.max(1e-3));
    ensure!(
        rule.timeout.is_none_or(|timeout| timeout > 0.0),
        "the timeout of {name:?} must be positive"
    );
    ensure!(
        rule.limits.is_none_or(|[low, high]| low < high),
        "the limits of {name:?} must be [low, high]"
    );
    let on_change = rule.on_change.unwrap_or(is_irregular && rule.timeout.is_none());
    let channel = Channel {
        unit: rule.unit.or_else(|| signals.iter().find_map(|signal| signal.signal.unit.clone())),
        timeout: rule.timeout.or(periodic.timeout).filter(|_| !on_change),
        limits: rule.limits.map(|limits| limits.map(|limit| limit.clamp(f32::MIN, f32::MAX))),
        optional: rule.optional,
        ..periodic
    };
    Ok(recipe.vehicle.paced(&[channel]).remove(0))
}

/// Frames at the recipe's rate, with a slot for each sample of the fastest channel.
pub fn framing(recipe: &Recipe, channels: &[Channel]) -> Result<Framing> {
    let fps = recipe.fps.unwrap_or(DEFAULT_FPS);
    ensure!((0.01..=1000.0).contains(&fps), "{fps} frames a second is outside 0.01 to 1000");
    let fastest = channels.iter().map(|channel| channel.rate).fold(fps, f64::max);
    let slots =
        recipe.sample_rate.map_or((fastest / fps).min(USUAL_SLOTS), |rate| rate / fps).round();
    ensure!(
        (1.0..=MAX_SLOTS as f64).contains(&slots),
        "sample_rate must be 1 to {MAX_SLOTS} times fps"
    );
    let period = nanoseconds(1.0 / fps);
    Ok(Framing { period, lateness: period / 10, slots: slots as usize })
}

/// The recipe's triples, or else the channels whose names differ only in an x, y or z.
pub fn triples(recipe: &Recipe, channels: &[Channel]) -> Result<Vec<[usize; 3]>> {
    let find = |name: &str| channels.iter().position(|channel| same_name(&channel.name, name));
    if let Some(triples) = &recipe.channels.triples {
        let known = |name: &String| {
            find(name).with_context(|| format!("a triple names {name:?}, which is no channel"))
        };
        return triples.iter().map(|[x, y, z]| Ok([known(x)?, known(y)?, known(z)?])).collect();
    }
    let starting_at = |(x, channel): (usize, &Channel)| {
        let name = key(&channel.name);
        name.rmatch_indices('x').find_map(|(at, _)| {
            let with = |axis: char| find(&format!("{}{axis}{}", &name[..at], &name[at + 1..]));
            let triple = [x, with('y')?, with('z')?];
            triple.iter().all(|&other| channels[other].unit == channel.unit).then_some(triple)
        })
    };
    Ok(channels.iter().enumerate().filter_map(starting_at).collect())
}
