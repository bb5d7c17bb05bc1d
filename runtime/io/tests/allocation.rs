//! From a file's bytes to its events, the running pipeline allocates nothing. This is the only test
//! in its program, since the count covers every thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use onset::{Change, Detector, Output, pipeline};
use onset_io::Recording;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counter;

#[allow(unsafe_code)]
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

#[test]
fn the_running_pipeline_allocates_nothing() {
    let models = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../models");
    let drive = std::fs::read_to_string(models.join("simulated-drive.csv")).unwrap();
    // Each repeat restarts the clock, and the last has a value that is not finite.
    let text = drive.repeat(5) + "999,nan,0,0,0,0,0,0,0,\n999.5,0,0,0,0,0,0,0,0,\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();

    let ((detector, manifest), stop) =
        (Detector::open(models.join("driving.onset")).unwrap(), Arc::default());
    let mut recording = Recording::open(&[file.path().into()], &manifest, &stop).unwrap();
    let (mut first, mut last, mut starts) = (None, 0, 0);
    let (counts, outcome) = pipeline::run(detector, &mut recording, &stop, |output| {
        // By the first result every thread has started.
        last = ALLOCATIONS.load(Ordering::Relaxed);
        first.get_or_insert(last);
        starts += usize::from(
            matches!(output, Output::Event(event) if matches!(event.change, Change::Start { .. })),
        );
    });
    outcome.unwrap();
    assert!(counts.frames > 4000 && starts > 20);
    assert_eq!(first, Some(last));
}
