//! What crosses between C and Rust: pointers are checked, and errors and panics become statuses.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How a call went. After any but `ONSET_STATUS_OK`, `onset_error` has the message.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnsetStatus {
    /// It worked.
    Ok = 0,
    /// A null pointer, a wrong length, an unknown channel, or a call from a callback. Nothing changed.
    Argument = 1,
    /// The bundle cannot be read, or fails its checks.
    Bundle = 2,
    /// A bug in Onset. The detector can only be closed.
    Internal = 3,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// A status whose message has been stored.
pub struct Failure(OnsetStatus);

impl Failure {
    #[cold]
    pub fn new(status: OnsetStatus, message: impl Display) -> Self {
        // A thread that is ending has nowhere to keep it.
        let _ = MESSAGE.try_with(|kept| kept.replace(c_text(&message.to_string())));
        Self(status)
    }

    #[cold]
    pub fn argument(message: impl Display) -> Self {
        Self::new(OnsetStatus::Argument, message)
    }

    #[cold]
    pub fn null(name: &str) -> Self {
        Self::argument(format_args!("{name} is null"))
    }
}

impl From<onset::Error> for Failure {
    fn from(error: onset::Error) -> Self {
        Self::new(OnsetStatus::Bundle, error)
    }
}

pub fn last_error() -> *const c_char {
    MESSAGE.try_with(|kept| kept.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Runs the body of an exported function.
#[inline]
pub fn guard(body: impl FnOnce() -> Result<(), Failure>) -> OnsetStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Failure::new(OnsetStatus::Internal, format_args!("a bug in Onset: {cause}")))
    });
    outcome.map_or_else(|failure| failure.0, |()| OnsetStatus::Ok)
}

/// # Safety
/// `start` is null, or points to `count` items.
#[inline]
pub unsafe fn items<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T], Failure> {
    match () {
        () if count == 0 => Ok(&[]),
        () if start.is_null() => Err(Failure::null(name)),
        () if !start.is_aligned() => Err(Failure::argument(format_args!("{name} is misaligned"))),
        // As a negative length becomes.
        () if count > isize::MAX as usize / size_of::<T>() => {
            Err(Failure::argument(format_args!("{name} cannot have a length of {count}")))
        }
        // SAFETY: the caller's promise, and the checks above.
        () => Ok(unsafe { std::slice::from_raw_parts(start, count) }),
    }
}

/// # Safety
/// `start` is null, or points to text that ends with a zero byte.
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a CStr, Failure> {
    if start.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(start) })
}

/// # Safety
/// `at` is null, or can be written.
pub unsafe fn place<'a, T>(at: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>, Failure> {
    // SAFETY: the caller's promise. What it holds now is never read.
    unsafe { at.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| Failure::null(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(guard(|| panic!("index {}", 7)), OnsetStatus::Internal);
        assert_eq!(MESSAGE.take(), c"a bug in Onset: index 7");
    }
}
