//! A step's operations, the memory that they use, and their division among blocks.

use crate::task::{THREADS, Task, flag, kind};

/// Floats in a cache line of the GPU, on which each array starts.
const LINE: usize = 32;

/// A vector that the step computes.
#[derive(Clone, Copy)]
pub struct Value {
    /// Its first word.
    pub at: u32,
    pub length: usize,
    /// The operations in the longest chain that leads to it.
    pub depth: usize,
}

pub struct Operation {
    /// The task that would do all of it.
    pub task: Task,
    pub depth: usize,
    /// The floats' worth of weights in each row of a product.
    pub stride: usize,
}

#[derive(Default)]
pub struct Program {
    pub operations: Vec<Operation>,
    pub constants: Vec<f32>,
    /// The floats of history, and the words.
    pub history: usize,
    pub words: usize,
}

/// Moves `end` past this many more places, and returns the first.
fn claim(end: &mut usize, length: usize) -> u32 {
    let first = *end;
    *end += length.next_multiple_of(LINE);
    first as u32
}

impl Program {
    pub fn constant(&mut self, values: &[f32]) -> u32 {
        let first = self.constants.len();
        self.constants.extend(values);
        self.constants.resize(self.constants.len().next_multiple_of(LINE), 0.0);
        first as u32
    }

    pub fn remember(&mut self, floats: usize) -> u32 {
        claim(&mut self.history, floats)
    }

    /// Room for a vector that is computed from `inputs`.
    pub fn value(&mut self, length: usize, inputs: &[Value]) -> Value {
        let depth = 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0);
        Value { at: claim(&mut self.words, length), length, depth }
    }

    /// The number of blocks, up to `most`, and their tasks as the kernel reads them.
    ///
    /// Tasks go to the blocks in turn and in order of depth. So no task waits for a later one, those
    /// that are independent run side by side, and on a large GPU the next layer's blocks are free
    /// to fetch their weights early.
    pub fn schedule(&self, most: usize) -> (usize, Vec<Task>) {
        let mut operations: Vec<_> = self.operations.iter().collect();
        operations.sort_by_key(|operation| operation.depth);
        let mut tasks: Vec<_> = operations.iter().flat_map(|whole| whole.divide(most)).collect();
        let blocks = most.min(tasks.len());
        tasks.resize(tasks.len() + blocks, Task::default());
        (blocks, tasks)
    }
}

impl Operation {
    /// Tasks of as many rows as a block takes at once, or a multiple if the blocks are too few.
    fn divide(&self, blocks: usize) -> impl Iterator<Item = Task> {
        let (task, rows) = (self.task, self.task.rows as usize);
        let share = match task.kind {
            kind::STANDARDISE => THREADS,
            kind::PRODUCT_F32 | kind::PRODUCT_INT8 => {
                rows.div_ceil(blocks).next_multiple_of(THREADS / task.threads as usize)
            }
            _ => rows.max(1),
        };
        (0..rows.max(1)).step_by(share).map(move |first| Task {
            flags: if first == 0 { task.flags } else { task.flags & !flag::REMEMBER },
            input: task.input + if task.kind == kind::STANDARDISE { first as u32 } else { 0 },
            other: task.other + first as u32,
            output: task.output + first as u32,
            weights: task.weights + (first * self.stride) as u32,
            bias: task.bias + first as u32,
            scales: task.scales + first as u32,
            rows: share.min(rows - first) as u32,
            ..task
        })
    }
}
