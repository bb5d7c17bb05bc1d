//! Turns a sensor's three axes into the vehicle's.

use onset::Time;

use crate::Value;

#[derive(Clone)]
pub(super) struct Triple {
    targets: [u32; 3],
    matrix: [[f64; 3]; 3],
    /// The axes that have come since the last turn.
    fresh: [Option<f64>; 3],
}

impl Triple {
    pub fn new(targets: [u32; 3], matrix: [[f64; 3]; 3]) -> Self {
        Self { targets, matrix, fresh: [None; 3] }
    }

    /// Takes one axis. Once all three are new they are given, so one that is silent stops them all.
    pub fn take(&mut self, time: Time, axis: usize, value: f64, out: &mut Vec<Value>) {
        self.fresh[axis] = Some(value);
        if let [Some(x), Some(y), Some(z)] = self.fresh {
            self.fresh = [None; 3];
            let turned = self.matrix.map(|[a, b, c]| a * x + b * y + c * z);
            out.extend((0..3).map(|axis| Value::new(time, self.targets[axis], turned[axis])));
        }
    }
}
