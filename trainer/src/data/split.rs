//! Decides what is trained on and what is held out. No choice here depends on the seed.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use onset_io::csv::key;
use sha2::{Digest, Sha256};

use super::Notes;
use super::catalogue::{Entry, is_named};
use super::classes::Classes;
use super::recipe::SplitRules;
use super::stretch::{Part, Stretch};
use super::survey::Survey;

/// The share of labelled frames that each held-out part aims for, and the most it takes in order to
/// hold every class.
const SHARE: f64 = 0.15;
const MOST: f64 = 0.25;
/// The share of each class's frames that stays in training.
const KEPT: f64 = 0.5;
/// With fewer recordings than this, stretches of time are held out.
const FEW: usize = 5;

/// For each of `count` recordings, `None` if the recipe lists what to train on and leaves it out. Else
/// the part whose list names it, or the one that it has `otherwise`.
pub fn stated(
    rules: &SplitRules,
    count: usize,
    is_meant: impl Fn(usize, &str) -> bool,
    otherwise: impl Fn(usize) -> Option<Part>,
) -> Result<Vec<Option<Option<Part>>>> {
    let lists = [
        (Part::Test, &rules.test),
        (Part::Validation, &rules.validation),
        (Part::Train, &rules.train),
    ];
    for name in lists.iter().flat_map(|list| list.1).flatten() {
        ensure!(
            (0..count).any(|index| is_meant(index, name)),
            "the split names {name:?}, which is not in the data"
        );
    }
    let part = |index| {
        let listed =
            lists.iter().find(|(_, list)| list.iter().flatten().any(|name| is_meant(index, name)));
        let part = listed.map(|list| list.0).or_else(|| otherwise(index));
        (part.is_some() || rules.train.is_none()).then_some(part)
    };
    Ok((0..count).map(part).collect())
}

/// A recording's group, and its part if the recipe or its folder states one.
pub type Placement = (String, Option<Part>);

/// Where each recording goes, or `None` if the recipe lists what to train on and leaves it out.
pub fn place(
    rules: &SplitRules,
    entries: &[Entry],
    surveys: &[Survey],
) -> Result<Vec<Option<Placement>>> {
    let group = |(entry, survey): (&Entry, &Survey)| match &rules.group {
        None => Ok(entry.name.clone()),
        Some(name) => (entry.blank(name).or(survey.group.as_deref()).map(str::to_owned))
            .with_context(|| {
                format!("the group {name:?} is neither a blank nor a column of {:?}", entry.name)
            }),
    };
    let groups = entries.iter().zip(surveys).map(group).collect::<Result<Vec<String>>>()?;
    let is_meant = |index: usize, name: &str| match rules.group {
        Some(_) => is_named(&groups[index], name),
        None => entries[index].is_called(name),
    };
    let parts = stated(rules, entries.len(), is_meant, |index| {
        entries[index].folders().find_map(Part::of_folder)
    })?;
    let spelling = |group: &String| if rules.group.is_some() { key(group) } else { group.clone() };
    Ok(groups.iter().zip(parts).map(|(group, part)| Some((spelling(group), part?))).collect())
}

/// Gives every stretch a part. Validation is taken from training if none is stated, and so is a
/// test part if no part at all is.
pub fn complete(
    stretches: Vec<Stretch>,
    classes: &Classes,
    grouped: bool,
    notes: &mut Notes,
) -> Vec<Stretch> {
    let has = |part| stretches.iter().any(|stretch| stretch.part == part);
    let wanted: &[Part] = match () {
        () if has(Some(Part::Validation)) => &[],
        () if has(Some(Part::Train)) || has(Some(Part::Test)) => &[Part::Validation],
        () => &[Part::Validation, Part::Test],
    };
    let (mut pool, mut fixed): (Vec<_>, Vec<_>) =
        stretches.into_iter().partition(|s| s.part.is_none_or(|part| part == Part::Train));

    let mut groups = BTreeMap::<&str, Vec<usize>>::new();
    for stretch in &pool {
        count(stretch, 0..stretch.len(), classes, groups.entry(&stretch.group).or_default());
    }
    let counts: Vec<Vec<usize>> = groups.values().cloned().collect();
    let parts = choose(&groups.keys().map(Sha256::digest).collect::<Vec<_>>(), &counts, wanted);
    let validated = |class: &usize| {
        counts
            .iter()
            .zip(&parts)
            .any(|(counts, &part)| part == Part::Validation && counts[*class] > 0)
    };
    let present =
        (0..classes.names.len()).filter(|&class| counts.iter().any(|counts| counts[class] > 0));
    if wanted.is_empty()
        || (counts.len() >= if grouped { wanted.len() + 1 } else { FEW }
            && 2 * present.clone().filter(validated).count() > present.count())
    {
        let parts: BTreeMap<String, Part> =
            groups.keys().map(|group| group.to_string()).zip(parts).collect();
        pool.iter_mut().for_each(|stretch| stretch.part = Some(parts[&stretch.group]));
    } else {
        notes.push(format!(
            "too few {} to hold whole ones out, so stretches of time are; scores will flatter",
            if grouped { "groups" } else { "recordings" }
        ));
        pool = by_time(&pool, classes, wanted);
    }
    pool.append(&mut fixed);
    pool
}

fn count(
    stretch: &Stretch,
    frames: std::ops::Range<usize>,
    classes: &Classes,
    counts: &mut Vec<usize>,
) {
    counts.resize(classes.names.len(), 0);
    stretch.labels[frames]
        .iter()
        .flat_map(|&label| classes.of(label))
        .for_each(|&class| counts[class] += 1);
}

/// Cuts the stretches into blocks, chooses among those, and joins neighbours of one part again.
fn by_time(stretches: &[Stretch], classes: &Classes, wanted: &[Part]) -> Vec<Stretch> {
    let block = (stretches.iter().map(Stretch::len).sum::<usize>() / 20).clamp(4, 1500);
    let mut counts = Vec::new();
    for stretch in stretches {
        for (frames, _) in stretch.runs(|frame| frame / block) {
            let mut of_block = Vec::new();
            count(stretch, frames, classes, &mut of_block);
            counts.push(of_block);
        }
    }
    let order: Vec<_> =
        (0..counts.len() as u64).map(|block| Sha256::digest(block.to_le_bytes())).collect();
    let parts = choose(&order, &counts, wanted);
    let (mut divided, mut first) = (Vec::new(), 0);
    for stretch in stretches {
        let runs = stretch.runs(|frame| parts[first + frame / block]);
        divided.extend(
            runs.into_iter()
                .map(|(frames, part)| Stretch { part: Some(part), ..stretch.slice(frames) }),
        );
        first += stretch.len().div_ceil(block);
    }
    divided
}

/// The part of each unit, given its frames of each class. A part takes the unit that brings it the
/// most new classes, and among equals the first in `order`.
fn choose(order: &[impl Ord], counts: &[Vec<usize>], wanted: &[Part]) -> Vec<Part> {
    let classes = counts.first().map_or(0, Vec::len);
    let totals: Vec<usize> =
        (0..classes).map(|class| counts.iter().map(|counts| counts[class]).sum()).collect();
    let share = |counts: &[usize]| {
        counts.iter().sum::<usize>() as f64 / totals.iter().sum::<usize>() as f64
    };
    let (mut parts, mut training) = (vec![Part::Train; counts.len()], totals.clone());
    // Three equal groups must be able to make three parts.
    let kept = if counts.len() < FEW { 0.25 } else { KEPT };
    for &part in wanted {
        let mut held = vec![0; classes];
        loop {
            let can_go = |&unit: &usize| {
                let stays = |class: usize| {
                    (training[class] - counts[unit][class]) as f64 >= kept * totals[class] as f64
                };
                parts[unit] == Part::Train && share(&counts[unit]) > 0.0 && (0..classes).all(stays)
            };
            let new = |unit: usize| {
                (0..classes).filter(|&class| held[class] == 0 && counts[unit][class] > 0).count()
            };
            let best = (0..counts.len())
                .filter(can_go)
                .min_by_key(|&unit| (std::cmp::Reverse(new(unit)), &order[unit]));
            let Some(unit) =
                best.filter(|&unit| share(&held) < if new(unit) > 0 { MOST } else { SHARE })
            else {
                break;
            };
            parts[unit] = part;
            for class in 0..classes {
                training[class] -= counts[unit][class];
                held[class] += counts[unit][class];
            }
        }
    }
    parts
}
