//! Finds the GPU, and checks that the kernel can run on it.

use std::ffi::CStr;
use std::fmt;

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use onset::{Bundle, Detector};

use crate::error::check;
use crate::launcher::Launcher;
use crate::{Error, Result};

/// The oldest driver that reads step.ptx, and the oldest architecture that it is compiled for.
const OLDEST_CUDA: (i32, i32) = (11, 4);
const OLDEST_GPU: i32 = 72;

/// A GPU that the kernel can run on. It prints as one line about itself and its driver.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub(crate) device: sys::CUdevice,
    pub(crate) multiprocessors: usize,
    name: String,
    architecture: i32,
    cuda: (i32, i32),
}

impl Gpu {
    /// Loads the driver, and takes the first GPU that it shows.
    #[allow(unsafe_code)]
    pub fn find() -> Result<Self> {
        // SAFETY: loading runs the driver's initialisers, which ask nothing of the program.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::NoDriver);
        }
        const SILENT: &str = "the NVIDIA driver does not answer";
        let (mut version, mut device, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: the pointer is to a live integer.
        check(unsafe { sys::cuDriverGetVersion(&mut version) }, SILENT)?;
        let cuda = (version / 1000, version % 1000 / 10);
        if cuda < OLDEST_CUDA {
            let [found, needed] =
                [cuda, OLDEST_CUDA].map(|(major, minor)| format!("{major}.{minor}"));
            let why =
                format!("the NVIDIA driver is for CUDA {found}, and {needed} or later is needed");
            return Err(Error::Unsupported(why));
        }
        // SAFETY: zero is the only flag that there is.
        match unsafe { sys::cuInit(0) } {
            CUresult::CUDA_ERROR_NO_DEVICE => return Err(Error::NoGpu),
            answer => check(answer, "the NVIDIA driver does not start")?,
        }
        // SAFETY: the pointers are to a live integer, and to a buffer that is longer than stated.
        unsafe {
            check(sys::cuDeviceGet(&mut device, 0), SILENT)?;
            check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device), SILENT)?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the pointer is to a live integer, and the driver gave the device.
            check(unsafe { sys::cuDeviceGetAttribute(&mut value, which, device) }, SILENT)
                .map(|()| value)
        };
        let gpu = Self {
            device,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            architecture: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            cuda,
        };
        if gpu.architecture < OLDEST_GPU {
            return Err(Error::Unsupported(format!("{gpu} is older than sm_{OLDEST_GPU}")));
        }
        if attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? == 0 {
            return Err(Error::Unsupported(format!("{gpu} has no cooperative launch")));
        }
        Ok(gpu)
    }

    /// A detector whose network runs here, once the bundle's golden vectors have passed here.
    pub fn detector(&self, bundle: &Bundle) -> Result<Detector> {
        let detector = Detector::with_accelerator(bundle, Box::new(Launcher::new(self, bundle)?))?;
        detector.fallback().cause().map_or(Ok(detector), |fault| Err(fault.into()))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, architecture, multiprocessors, cuda: (major, minor), .. } = self;
        write!(
            f,
            "{name} (sm_{architecture}, {multiprocessors} multiprocessors, CUDA {major}.{minor})"
        )
    }
}
