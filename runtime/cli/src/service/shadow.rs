//! Where a shadow bundle's actions differ from those of the one that answers.

use onset::Time;

/// A stretch through which two bundles held to different actions.
pub struct Disagreement {
    pub span: [Time; 2],
    /// That of the bundle that answers, and the shadow's.
    pub actions: [Option<String>; 2],
}

#[derive(Default)]
pub struct Comparison {
    /// Frames that were compared, and those that differed.
    pub frames: [u64; 2],
    open: Option<Disagreement>,
}

impl Comparison {
    /// Takes both open actions at `time`, and returns the disagreement that has thereby ended.
    pub fn compare(&mut self, time: Time, actions: [Option<&str>; 2]) -> Option<Disagreement> {
        let differ = actions[0] != actions[1];
        self.frames = [self.frames[0] + 1, self.frames[1] + u64::from(differ)];
        self.open.iter_mut().for_each(|open| open.span[1] = time);
        let ended =
            self.open.take_if(|open| open.actions.each_ref().map(Option::as_deref) != actions);
        if differ && self.open.is_none() {
            self.open = Some(Disagreement {
                span: [time; 2],
                actions: actions.map(|action| action.map(Into::into)),
            });
        }
        ended
    }
}
