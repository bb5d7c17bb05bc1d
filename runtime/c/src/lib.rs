//! Onset's [`Detector`](onset::Detector) for C. cbindgen makes `include/onset.h` from these files,
//! so their comments are written for C's readers.

#![allow(unsafe_code)]

mod boundary;
mod handle;
mod results;

use std::ffi::{OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use onset::{Bundle, Detector, Input};

use boundary::{Failure, OnsetStatus, guard, items, place, text};
use handle::{OnsetDetector, OnsetModel};
use results::{Listener, OnsetEventCallback, OnsetFrameCallback};

/// One channel's value at one time.
#[repr(C)]
pub struct OnsetSample {
    /// When it was measured.
    pub time: i64,
    /// A position in the model's channels.
    pub channel: u32,
    /// The value, in the channel's unit.
    pub value: f32,
}

/// The message of this thread's last call that failed, valid until its next one fails. Never null.
#[unsafe(no_mangle)]
pub extern "C" fn onset_error() -> *const c_char {
    boundary::last_error()
}

/// Loads and checks a bundle's file. On failure `*detector` is null.
///
/// # Safety
/// `path` ends with a zero byte, and `detector` can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_open(
    path: *const c_char,
    detector: *mut *mut OnsetDetector,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let detector = unsafe { place(detector, "detector")? }.write(std::ptr::null_mut());
        // SAFETY: the caller's promise.
        let path = unsafe { text(path, "path")? };
        let (opened, manifest) = Detector::open(OsStr::from_bytes(path.to_bytes()))?;
        *detector = Box::into_raw(OnsetDetector::new(opened, manifest));
        Ok(())
    })
}

/// As `onset_open`, from a bundle in memory, which is not needed afterwards.
///
/// # Safety
/// `bytes` holds `length` bytes, and `detector` can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_open_bytes(
    bytes: *const u8,
    length: usize,
    detector: *mut *mut OnsetDetector,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let detector = unsafe { place(detector, "detector")? }.write(std::ptr::null_mut());
        // SAFETY: the caller's promise.
        let bundle = Bundle::from_bytes(unsafe { items(bytes, length, "bytes")? })?;
        let opened = Detector::new(&bundle)?;
        *detector = Box::into_raw(OnsetDetector::new(opened, bundle.into_manifest()));
        Ok(())
    })
}

/// Frees a detector. Null is ignored. It is refused from within the detector's own callback.
///
/// # Safety
/// `detector` is open, and is not used afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_close(detector: *mut OnsetDetector) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        if let Some(open) = unsafe { detector.as_ref() } {
            open.require_idle()?;
            // SAFETY: it came from a box, and no call on it is under way.
            drop(unsafe { Box::from_raw(detector) });
        }
        Ok(())
    })
}

/// Describes the model. What `*model` points to lasts as long as the detector.
///
/// # Safety
/// `detector` is open, and `model` can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_model(
    detector: *const OnsetDetector,
    model: *mut OnsetModel,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let (detector, model) = unsafe { (open(detector)?, place(model, "model")?) };
        model.write(detector.model());
        Ok(())
    })
}

/// Finds a channel by its name. The error lists the model's channels.
///
/// # Safety
/// `detector` is open, `name` ends with a zero byte, and `channel` can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_channel(
    detector: *const OnsetDetector,
    name: *const c_char,
    channel: *mut u32,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let (detector, name, channel) =
            unsafe { (open(detector)?, text(name, "name")?, place(channel, "channel")?) };
        channel.write(detector.channel_named(&name.to_string_lossy())?);
        Ok(())
    })
}

/// Sets who gets the results. Either callback may be null. They are called within the pushes, on
/// the caller's thread, a frame before the events that it causes.
///
/// # Safety
/// `detector` is open. The callbacks return: they neither throw nor jump.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_listen(
    detector: *mut OnsetDetector,
    on_frame: OnsetFrameCallback,
    on_event: OnsetEventCallback,
    context: *mut c_void,
) -> OnsetStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { open(detector)? }.listen(Listener { on_frame, on_event, context }))
}

/// Takes one sample. A channel's samples come in order of time.
///
/// # Safety
/// `detector` is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_push(
    detector: *mut OnsetDetector,
    time: i64,
    channel: u32,
    value: f32,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let detector = unsafe { open(detector)? };
        let sample = OnsetSample { time, channel, value };
        detector.check(&sample)?;
        detector.push([sample.input()])
    })
}

/// Takes several samples, or none if any of them is refused.
///
/// # Safety
/// `detector` is open, and `samples` holds `count` samples.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_push_samples(
    detector: *mut OnsetDetector,
    samples: *const OnsetSample,
    count: usize,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let (detector, samples) = unsafe { (open(detector)?, items(samples, count, "samples")?) };
        samples.iter().try_for_each(|sample| detector.check(sample))?;
        detector.push(samples.iter().map(OnsetSample::input))
    })
}

/// Takes the frame that ends at `time`, for a model that reads features computed elsewhere.
///
/// # Safety
/// `detector` is open, and `features` holds `count` numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_push_features(
    detector: *mut OnsetDetector,
    time: i64,
    features: *const f32,
    count: usize,
) -> OnsetStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let detector = unsafe { open(detector)? };
        detector.check_features(count)?;
        // SAFETY: the caller's promise.
        detector.push_features(time, unsafe { items(features, count, "features")? })
    })
}

/// Says that the clock has reached `time`. Call it when no data comes, so that frames still close
/// and silent channels show in their health.
///
/// # Safety
/// `detector` is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_tick(detector: *mut OnsetDetector, time: i64) -> OnsetStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { open(detector)? }.push([Input::Tick(time)]))
}

/// Says that data was lost, which ends the open action.
///
/// # Safety
/// `detector` is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_gap(detector: *mut OnsetDetector) -> OnsetStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { open(detector)? }.push([Input::Gap]))
}

/// Ends the recording and its open action. The next sample starts a fresh history.
///
/// # Safety
/// `detector` is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onset_finish(detector: *mut OnsetDetector) -> OnsetStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { open(detector)? }.finish())
}

/// # Safety
/// `detector` is null, or came from `onset_open` and has not been closed.
#[inline]
unsafe fn open<'a>(detector: *const OnsetDetector) -> Result<&'a OnsetDetector, Failure> {
    // SAFETY: the caller's promise.
    unsafe { detector.as_ref() }.ok_or_else(|| Failure::null("detector"))
}

impl OnsetSample {
    fn input(&self) -> Input {
        Input::Sample { time: self.time, channel: self.channel as u16, value: self.value }
    }
}
