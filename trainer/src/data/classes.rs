//! From the names in label files to the classes of a model.

use anyhow::{Result, ensure};
use onset::{BACKGROUND, Time};
use unicode_normalization::UnicodeNormalization;

use super::labels::Interval;
use super::recipe::LabelRules;
use super::{Notes, listed, same_name};

/// The most classes, well above real use. A column of measurements taken for labels has more.
const MAX_CLASSES: usize = 2000;

/// What a frame is: one class, several at once, or one of the two constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

impl Label {
    /// Counts in no loss and no score.
    pub const IGNORED: Self = Self(u32::MAX);
    /// Belongs to no class that the model knows, so it should be found abnormal.
    pub const UNSEEN: Self = Self(u32::MAX - 1);
}

#[derive(Clone, Debug, Default)]
pub struct Classes {
    pub names: Vec<String>,
    /// The classes of each label. The first are the single classes.
    sets: Vec<Vec<usize>>,
}

impl Classes {
    pub fn new(names: Vec<String>) -> Self {
        Self { sets: (0..names.len()).map(|class| vec![class]).collect(), names }
    }

    /// The background, then the classes of `intervals` in order of name.
    pub fn find<'a>(
        intervals: impl Iterator<Item = &'a Interval>,
        rules: &LabelRules,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut written: Vec<&str> = intervals.map(|interval| interval.name.as_str()).collect();
        written.sort_unstable();
        written.dedup();
        ensure!(written.len() <= MAX_CLASSES, "there are more than {MAX_CLASSES} different labels");
        let renamed: Vec<String> = written.iter().map(|name| rename(name, rules)).collect();
        for name in rules.ignore.iter().chain(&rules.unseen).chain(&rules.rank) {
            let is_known =
                same_name(name, BACKGROUND) || renamed.iter().any(|known| same_name(known, name));
            ensure!(
                is_known,
                "the recipe names the label {name:?}, but the labels are {}",
                listed(&renamed)
            );
        }

        let mut names: Vec<String> = Vec::new();
        for name in renamed {
            ensure!(!name.contains(char::is_control), "the label {name:?} has a control character");
            match names.iter().find(|known| same_name(known, &name)) {
                _ if name == BACKGROUND || special(&name, rules).is_some() => {}
                Some(known) if *known != name => {
                    notes.push(format!("took the label {name:?} as {known:?}"))
                }
                Some(_) => {}
                None => names.push(name),
            }
        }
        names.sort_by_cached_key(|name| name.to_lowercase());
        for (at, name) in names.iter().enumerate() {
            // Names that differ in a digit or a short word, as `gear_2` and `turn_l` do, are meant to.
            let letters =
                |name: &str| name.replace(|c: char| !c.is_alphabetic(), "").to_lowercase();
            let is_alike = |other: &&String| {
                let (a, b) = (letters(name), letters(other));
                let distance = strsim::damerau_levenshtein(&a, &b);
                (distance == 1 && a.len().min(b.len()) >= 4)
                    || (a.len() >= 3 && format!("{a}ing") == b)
            };
            if let Some(other) = names[at + 1..].iter().find(is_alike) {
                notes.push(format!("the classes {name:?} and {other:?} look alike; merge them with labels.rename if they are one"));
            }
        }
        if let Some(name) = names.iter().find(|name| {
            ["0", "none", "null", "idle", "normal", "other"]
                .iter()
                .any(|idle| same_name(idle, name))
        }) {
            notes.push(format!("{name:?} counts as an action; if it means none, set labels.rename = {{ {name:?} = \"background\" }}"));
        }
        names.insert(0, BACKGROUND.into());
        Ok(Self::new(names))
    }

    pub fn background(&self) -> Option<usize> {
        self.names.iter().position(|name| name == BACKGROUND)
    }

    /// The classes that a label stands for: none if it is ignored or unseen.
    pub fn of(&self, label: Label) -> &[usize] {
        self.sets.get(label.0 as usize).map_or(&[], Vec::as_slice)
    }

    /// The label that stands for these classes.
    pub fn label_of_set(&mut self, classes: &[usize]) -> Label {
        let known = self.sets.iter().position(|set| set == classes);
        Label(known.unwrap_or_else(|| {
            self.sets.push(classes.into());
            self.sets.len() - 1
        }) as u32)
    }

    /// The label of a name in a file. A class that is not one of these is unseen.
    pub fn label(&self, written: &str, rules: &LabelRules) -> Label {
        let name = rename(written, rules);
        let class = || {
            self.names
                .iter()
                .position(|known| same_name(known, &name))
                .map(|class| Label(class as u32))
        };
        special(&name, rules).or_else(class).unwrap_or(if name == BACKGROUND {
            Label::IGNORED
        } else {
            Label::UNSEEN
        })
    }

    /// The label at each of `times`, which are in order. Where intervals overlap, the better ranked
    /// wins, and among equals the one that starts later.
    pub fn paint(&self, intervals: &[Interval], rules: &LabelRules, times: &[Time]) -> Vec<Label> {
        let rank = |interval: &Interval| {
            let name = rename(&interval.name, rules);
            let ranked = rules.rank.iter().position(|ranked| same_name(ranked, &name));
            std::cmp::Reverse(ranked.unwrap_or(rules.rank.len() + usize::from(name == BACKGROUND)))
        };
        let mut ordered: Vec<&Interval> = intervals.iter().collect();
        ordered.sort_by_cached_key(|interval| (rank(interval), interval.start));
        let mut labels = vec![self.label(BACKGROUND, rules); times.len()];
        for Interval { start, end, name } in ordered {
            let [from, to] = [start, end].map(|edge| times.partition_point(|time| time < edge));
            labels[from..to.max(from)].fill(self.label(name, rules));
        }
        labels
    }

    /// Forgets the classes that are not to be kept, and returns what each old label becomes.
    pub fn retain(&mut self, keep: &[bool]) -> impl Fn(Label) -> Label + use<> {
        let kept: Vec<usize> = (0..keep.len()).filter(|&class| keep[class]).collect();
        let old = std::mem::replace(
            self,
            Self::new(kept.iter().map(|&class| self.names[class].clone()).collect()),
        );
        let relabel = |set: &Vec<usize>| {
            let set: Vec<usize> =
                set.iter().filter_map(|class| kept.binary_search(class).ok()).collect();
            if set.is_empty() { Label::UNSEEN } else { self.label_of_set(&set) }
        };
        let labels: Vec<Label> = old.sets.iter().map(relabel).collect();
        move |label| labels.get(label.0 as usize).copied().unwrap_or(label)
    }
}

fn rename(written: &str, rules: &LabelRules) -> String {
    let name = rules
        .rename
        .iter()
        .find(|(from, _)| same_name(from, written))
        .map_or(written, |(_, to)| to);
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect::<String>();
    if same_name(&name, BACKGROUND) || ["", "-"].contains(&name.as_str()) {
        BACKGROUND.into()
    } else {
        name
    }
}

fn special(name: &str, rules: &LabelRules) -> Option<Label> {
    let among = |names: &[String]| names.iter().any(|other| same_name(other, name));
    among(&rules.ignore).then_some(Label::IGNORED).or(among(&rules.unseen).then_some(Label::UNSEEN))
}
