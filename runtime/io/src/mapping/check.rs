//! Finds channels that are missing or ambiguous, as early as the inputs allow.

use super::Mapping;
use crate::error::Reach;
use crate::{Error, Naming, Result, Signal};

/// The most signals that a message lists.
const LISTED: usize = 50;

impl Mapping {
    /// Checks the wishes against what the opened inputs have or promise. Returns the optional
    /// channels that cannot come.
    pub fn check(&mut self) -> Result<Vec<String>> {
        self.check_from(0).map_err(|error| error.reaching(Reach::Channels))
    }

    pub(super) fn check_from(&mut self, first: usize) -> Result<Vec<String>> {
        let mut absent = Vec::new();
        for at in first..self.targets.len() {
            let target = &self.targets[at];
            if self.takes_all && target.rule.signal.is_none() {
                continue;
            }
            // A CAN signal that has been met was also promised.
            let present = self
                .signals
                .iter()
                .filter(|(signal, _)| signal.naming != Naming::Can)
                .map(|(signal, _)| (signal, &None));
            let promised = self.promises.iter().map(|(signal, fault)| (signal, fault));
            let mut found = present.chain(promised).filter(|(signal, _)| target.fits(signal));
            let Some((signal, fault)) = found.next() else {
                absent.extend((!self.is_open_ended).then_some(at));
                continue;
            };
            if let Some((other, _)) = found.next() {
                return Err(self.ambiguous(at, signal, other));
            }
            fault.clone().map_or(Ok(()), Err)?;
            self.targets[at].adapt_to(signal)?;
        }
        self.refuse_missing(&absent)?;
        Ok(absent.iter().map(|&at| self.targets[at].described()).collect())
    }

    /// Once all is read, refuses a required channel that never came. Returns the others that did not.
    pub fn check_at_end(&self) -> Result<Vec<String>> {
        let was_met =
            |at: usize| self.signals.iter().any(|(_, routes)| routes.contains(&(at as u32)));
        let absent: Vec<_> = (0..self.targets.len()).filter(|&at| !was_met(at)).collect();
        let has_no_value = |at: &usize| self.targets[*at].rule.initial.is_none();
        self.refuse_missing(&absent.iter().copied().filter(has_no_value).collect::<Vec<_>>())?;
        Ok(absent.iter().map(|&at| self.targets[at].described()).collect())
    }

    fn refuse_missing(&self, absent: &[usize]) -> Result<()> {
        let has_nothing = absent.len() == self.targets.len() && !self.takes_all;
        let absent = absent.iter().map(|&at| &self.targets[at]);
        let (optional, required): (Vec<_>, Vec<_>) =
            absent.partition(|target| target.wish.optional);
        let missing = if required.is_empty() && has_nothing { optional } else { required };
        if missing.is_empty() {
            return Ok(());
        }
        let missing: Vec<_> = missing.iter().map(|target| target.described()).collect();
        let mut found: Vec<_> = self.signals.iter().map(|(signal, _)| &signal.name[..]).collect();
        if found.is_empty() {
            found.extend(
                self.promises.iter().map(|(signal, _)| signal.name.trim_start_matches("*.")),
            );
        }
        let hint = match (self.promises.is_empty(), found.len() > LISTED) {
            (true, false) => "",
            (true, true) => " and more, which `onset signals` lists",
            (false, _) => "; `onset signals` lists what the input carries, and drafts a profile",
        };
        found.truncate(LISTED);
        let cause = format!("missing the channels {missing:?}; found {found:?}{hint}");
        Err(Error::new(&self.inputs, cause))
    }

    pub(super) fn ambiguous(&self, target: usize, one: &Signal, other: &Signal) -> Error {
        let name = &self.targets[target].wish.name;
        let [a, b] = [one, other].map(|signal| signal.name.trim_start_matches("*."));
        let cause = match one.is(b) && other.is(a) {
            true if one.origin == other.origin || one.naming == Naming::Column => {
                format!("channel {name:?} is there twice, in what should be one recording")
            }
            true => format!(
                "channel {name:?} comes at once from {} and {}; give one, or name its bus's interfaces in a profile",
                one.origin, other.origin
            ),
            false => format!("channel {name:?} could be {a} or {b}; choose one in a profile"),
        };
        Error::new(&self.inputs, cause)
    }
}
