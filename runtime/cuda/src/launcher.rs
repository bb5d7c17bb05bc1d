//! One step: write the features, launch, and watch the readings arrive.
//!
//! Both lie in the host's memory, which the kernel reads and writes itself, so a step needs no copy
//! command and no wake-up from the driver.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use onset::student::Cursor;
use onset::{Accelerator, Bundle, DeviceFault};

use crate::context::Context;
use crate::task::Step;
use crate::{Gpu, Result, network};

/// How long the thread spins for a step. After that it naps between looks, and asks the driver.
const SPIN: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(50);
/// A step that takes longer is a fault.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Launcher {
    context: Context,
    blocks: u32,
    step: Step,
    features: *mut [f32],
    readings: *const [AtomicU64],
}

// SAFETY: the pointers are to memory that `context` owns, and it moves with them.
unsafe impl Send for Launcher {}
// SAFETY: only `step`, which takes `&mut self`, follows them.
unsafe impl Sync for Launcher {}

impl Launcher {
    pub fn new(gpu: &Gpu, bundle: &Bundle) -> Result<Self> {
        let shape = &bundle.manifest().network;
        let program = network::program(bundle)?;
        let (blocks, tasks) = program.schedule(gpu.multiprocessors);
        let mut context = Context::new(gpu)?;
        let (features, features_there) = context.share(shape.features)?;
        let (readings, readings_there) = context.share(shape.readings())?;
        let step = Step {
            tasks: context.upload(&tasks)?,
            constants: context.upload(&program.constants)?,
            history: context.reserve(program.history * size_of::<f32>())?,
            words: context.upload(&vec![0u64; program.words])?,
            features: features_there,
            readings: readings_there,
            ..Step::default()
        };
        Ok(Self {
            context,
            blocks: blocks as u32,
            step,
            features: std::ptr::slice_from_raw_parts_mut(features, shape.features),
            readings: std::ptr::slice_from_raw_parts(readings, shape.readings()),
        })
    }

    /// Takes the readings, and returns whether all are this step's.
    fn collect(&self, readings: &mut [f32]) -> bool {
        // SAFETY: the memory is live and aligned, and the kernel writes each word with one store.
        let words = unsafe { &*self.readings };
        words.iter().zip(readings).all(|(word, reading)| {
            let word = word.load(Ordering::Acquire);
            *reading = f32::from_bits(word as u32);
            (word >> 32) as u32 == self.step.tag
        })
    }
}

impl Accelerator for Launcher {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn step(
        &mut self,
        cursor: Cursor,
        features: &[f32],
        readings: &mut [f32],
    ) -> std::result::Result<(), DeviceFault> {
        // SAFETY: the memory is live, and the last launch read all of it before its last reading.
        unsafe { &mut *self.features }.copy_from_slice(features);
        // Every step writes every word, so a tag need only differ from the last.
        self.step.tag = self.step.tag.wrapping_add(1);
        (self.step.slot, self.step.frames) = (cursor.slot as u32, cursor.frames as u32);
        // SAFETY: `new` sized each memory for the program that the tasks come from.
        unsafe { self.context.launch(self.blocks, self.step) }?;

        let (launched, mut is_over) = (Instant::now(), None);
        while !self.collect(readings) {
            if let Some(what) = is_over {
                return Err(DeviceFault { what, code: None });
            }
            let waited = launched.elapsed();
            if waited < SPIN {
                std::hint::spin_loop();
            } else if self.context.is_idle()? {
                // The readings get one more look, since they may have come after the last.
                is_over = Some("the kernel ended without its results");
            } else if waited > PATIENCE {
                self.context.is_stuck = true;
                return Err(DeviceFault { what: "the GPU did not answer in time", code: None });
            } else {
                std::thread::sleep(NAP);
            }
        }
        Ok(())
    }
}
