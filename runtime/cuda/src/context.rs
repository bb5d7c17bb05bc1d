//! The driver's objects for one model, from their making to their release.
//!
//! cudarc's safe launch allocates, so this calls the driver's functions themselves.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::{self, null_mut};

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdeviceptr, CUresult};
use onset::DeviceFault;

use crate::Gpu;
use crate::error::{check, name};
use crate::task::{Step, THREADS};

/// The driver compiles this for the GPU at hand, and caches the result.
const KERNEL: &str = include_str!("../kernel/step.ptx");

const NO_MEMORY: &str = "the model could not be put in the GPU's memory";

type Result<T> = std::result::Result<T, DeviceFault>;

#[derive(Debug)]
pub struct Context {
    device: sys::CUdevice,
    context: sys::CUcontext,
    module: sys::CUmodule,
    function: sys::CUfunction,
    stream: sys::CUstream,
    on_device: Vec<CUdeviceptr>,
    on_host: Vec<*mut std::ffi::c_void>,
    /// Whether a launch may never end. Freeing anything would wait for it.
    pub is_stuck: bool,
}

// SAFETY: the driver's handles are valid on any thread that makes their context current, as
// `launch` and `drop` do, and its functions are thread-safe.
unsafe impl Send for Context {}
// SAFETY: no method takes `&self`.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        const CLOSED: &str = "the GPU could not be opened";
        const REFUSED: &str = "the driver refused the kernel";
        let (mut context, kernel) = (null_mut(), CString::new(KERNEL).expect("PTX is text"));
        // SAFETY: the pointer is to a live handle, and the driver gave the device.
        check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut context, gpu.device) }, CLOSED)?;
        let mut new = Self {
            device: gpu.device,
            context,
            module: null_mut(),
            function: null_mut(),
            stream: null_mut(),
            on_device: Vec::new(),
            on_host: Vec::new(),
            is_stuck: false,
        };
        let independent = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: each handle is used after the call that sets it, and both texts end in a zero.
        unsafe {
            check(sys::cuCtxSetCurrent(context), CLOSED)?;
            check(sys::cuStreamCreate(&mut new.stream, independent), CLOSED)?;
            check(sys::cuModuleLoadData(&mut new.module, kernel.as_ptr().cast()), REFUSED)?;
            let entry = c"student_step".as_ptr();
            check(sys::cuModuleGetFunction(&mut new.function, new.module, entry), REFUSED)?;
        }
        // cudarc allocates when it first looks a function up, which must not be during a fault.
        name(cudarc::driver::DriverError(CUresult::CUDA_ERROR_UNKNOWN));
        new.is_idle()?;
        Ok(new)
    }

    /// Memory on the GPU, with no values in it yet.
    pub fn reserve(&mut self, bytes: usize) -> Result<CUdeviceptr> {
        let mut address = 0;
        // SAFETY: the pointer is to a live integer.
        check(unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }, NO_MEMORY)?;
        self.on_device.push(address);
        Ok(address)
    }

    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<CUdeviceptr> {
        let (bytes, source) = (size_of_val(values), values.as_ptr().cast());
        let address = self.reserve(bytes)?;
        // SAFETY: both sides hold this many bytes.
        unsafe {
            check(sys::cuMemcpyHtoD_v2(address, source, bytes), NO_MEMORY)?;
            // The copy may return before it has arrived, and the kernel's stream would not wait.
            check(sys::cuCtxSynchronize(), NO_MEMORY)?;
        }
        Ok(address)
    }

    /// Zeroed memory of the host that the kernel can use, and its address there. It lasts as long
    /// as this context.
    pub fn share<T>(&mut self, count: usize) -> Result<(*mut T, CUdeviceptr)> {
        let (mut host, mut address, bytes) = (null_mut(), 0, count * size_of::<T>());
        // SAFETY: the pointers are to live variables, and `host` is used once it holds `bytes`.
        unsafe {
            check(
                sys::cuMemHostAlloc(&mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP),
                NO_MEMORY,
            )?;
            self.on_host.push(host);
            host.cast::<u8>().write_bytes(0, bytes);
            check(sys::cuMemHostGetDevicePointer_v2(&mut address, host, 0), NO_MEMORY)?;
        }
        Ok((host.cast(), address))
    }

    /// Starts a step. The launch is cooperative, which guarantees that all blocks run at once.
    ///
    /// # Safety
    /// The step's addresses must be this context's, and hold all that its tasks name for `blocks`.
    pub unsafe fn launch(&mut self, blocks: u32, mut step: Step) -> Result<()> {
        const FAILED: &str = "the kernel could not be launched";
        let (mut arguments, threads) = ([ptr::from_mut(&mut step).cast()], THREADS as u32);
        let Self { context, function, stream, .. } = *self;
        // SAFETY: the handles are live, and the kernel takes one `Step`, which the driver copies.
        unsafe {
            check(sys::cuCtxSetCurrent(context), FAILED)?;
            let arguments = arguments.as_mut_ptr();
            check(
                sys::cuLaunchCooperativeKernel(
                    function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments,
                ),
                FAILED,
            )
        }
    }

    /// Whether every launch has ended.
    pub fn is_idle(&mut self) -> Result<bool> {
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamQuery(self.stream) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            answer => check(answer, "the kernel failed").map(|()| true),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_stuck {
            return;
        }
        // SAFETY: each handle is released once, after the last launch has ended. After a fault
        // these calls only repeat its error.
        unsafe {
            sys::cuCtxSetCurrent(self.context);
            sys::cuCtxSynchronize();
            self.on_device.iter().for_each(|&address| _ = sys::cuMemFree_v2(address));
            self.on_host.iter().for_each(|&host| _ = sys::cuMemFreeHost(host));
            if !self.module.is_null() {
                sys::cuModuleUnload(self.module);
            }
            if !self.stream.is_null() {
                sys::cuStreamDestroy_v2(self.stream);
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}
