//! Drivers and GPUs that go wrong, which only the emulator can be made to do. This is the only test
//! in its program, since it sets the environment and counts every thread's allocations.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use onset::{Bundle, Detector, Evidence, HISTORY, Manifest, Output, Precision, Shape};
use onset_cuda::Gpu;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counter;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promises about `layout` are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTER: Counter = Counter;

/// The launches before the first recording: a fresh history, and the golden vectors with theirs.
const LOADING: usize = 2 + HISTORY + 8;
const FRAMES: usize = 2 * HISTORY;

fn emulate(what: &str, value: &str) {
    // SAFETY: no other thread is running.
    unsafe { std::env::set_var(format!("ONSET_EMULATOR_{what}"), value) };
}

/// Gives the detector these frames, and checks that nothing is allocated meanwhile.
fn run(detector: &mut Detector, frames: std::ops::Range<usize>) -> Vec<[f64; 2]> {
    let mut results = Vec::with_capacity(FRAMES);
    let before = ALLOCATIONS.load(Ordering::Relaxed);
    for frame in frames {
        let features: [f32; 40] = std::array::from_fn(|at| ((frame * 131 + at * at) as f32).sin());
        detector.push_features(frame as i64, &features, |output| {
            if let Output::Frame(frame) = output {
                let Evidence { total, epistemic, .. } = frame.evidence;
                results.push([total, epistemic]);
            }
        });
    }
    assert_eq!(ALLOCATIONS.load(Ordering::Relaxed), before);
    results
}

#[test]
#[ignore = "needs the emulator, which .ci/cuda builds"]
fn faults_are_reported_and_the_cpu_takes_over() {
    for (gpu, why) in
        [("10020 53 1", "CUDA 10.2"), ("12060 70 8", "older than sm_72"), ("13000 87 0", "no GPU")]
    {
        emulate("GPU", gpu);
        assert!(Gpu::find().unwrap_err().to_string().contains(why), "{gpu}");
    }
    emulate("GPU", "13000 110 1");
    let (gpu, shape) = (Gpu::find().unwrap(), Shape::sensor());
    assert_eq!(gpu.to_string(), "Emulator (sm_110, 1 multiprocessors, CUDA 13.0)");
    let weights = shape.random_weights(4);
    let bundle = Bundle::new(Manifest::for_shape(shape, Precision::Int8), weights).unwrap();
    let expected = run(&mut Detector::new(&bundle).unwrap(), 0..FRAMES);

    for (fault, why) in [("wrong 9", "fail on the cuda kernel"), ("crashes 9", "ILLEGAL_ADDRESS")] {
        emulate("FAULT", fault);
        assert!(gpu.detector(&bundle).unwrap_err().to_string().contains(why), "{fault}");
    }

    // A recording's first launch makes the history fresh, so launch n + 1 is frame n.
    let faults = [
        ("refused", 0, "could not be launched (CUDA_ERROR_LAUNCH_FAILED)"),
        ("lost", 1, "without its results"),
        ("nan", 20, "not a number"),
        ("hangs", HISTORY + 1, "in time"),
        ("crashes", HISTORY + 30, "the kernel failed (CUDA_ERROR_ILLEGAL_ADDRESS)"),
    ];
    for (fault, launches, why) in faults {
        emulate("FAULT", &format!("{fault} {}", LOADING + launches));
        let mut detector = gpu.detector(&bundle).unwrap();
        let (fallback, sound) = (detector.fallback(), launches.saturating_sub(1));
        // As in the pipeline, the thread that runs it is not the one that loaded it.
        let work = || {
            run(&mut detector, 0..sound);
            assert_eq!((detector.runs_on(), fallback.cause()), ("cuda", None));
            assert_eq!(run(&mut detector.clone(), sound..FRAMES), expected[sound..]);
            assert_eq!(run(&mut detector, sound..FRAMES), expected[sound..], "{fault}");
        };
        std::thread::scope(|scope| scope.spawn(work).join()).unwrap();
        assert!(fallback.cause().unwrap().to_string().contains(why), "{fault}");
        assert_eq!(detector.runs_on(), onset::Kernel::best().name());
    }
}
