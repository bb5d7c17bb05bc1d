//! `onset bench`

use std::hint::black_box;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use onset::{Bundle, Detector, Evidence, Kernel, Manifest, Precision, Shape, Weights};
use serde::Serialize;

use crate::device::{self, Device};

/// The idle time before each paced step, in which caches and clocks cool as between real frames.
pub const IDLE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Size {
    /// 40 features, about 70,000 parameters
    Sensor,
    /// 3,072 features, about 18.7 million parameters
    Paper,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Numbers {
    F32,
    Int8,
    Int4,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    #[arg(required_unless_present = "shape", conflicts_with = "shape")]
    model: Option<PathBuf>,
    /// Time a model of this size with random weights
    #[arg(long)]
    shape: Option<Size>,
    /// The arithmetic [default: the bundle's; int8 for a shape]
    #[arg(long)]
    precision: Option<Numbers>,
    /// Where the network runs
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The CPU's instruction set [default: the fastest]
    #[arg(long, conflicts_with = "device")]
    kernel: Option<String>,
    /// How long to time each of the two modes
    #[arg(long, default_value = "1", value_parser = duration)]
    seconds: Duration,
    /// Write the model that was timed to a new file, for other engines to load
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Timings {
    params: usize,
    flops: usize,
    kernel: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu: Option<String>,
    precision: Precision,
    p50_us: f64,
    p99_us: f64,
    paced_p50_us: f64,
    paced_p99_us: f64,
}

fn duration(seconds: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(seconds.parse()?)?)
}

/// The bundle to time, in the precision that was asked for.
fn bundle(arguments: &Arguments) -> Result<Bundle> {
    let precision = arguments.precision.map(|numbers| match numbers {
        Numbers::F32 => Precision::F32,
        Numbers::Int8 => Precision::Int8,
        Numbers::Int4 => Precision::Int4,
    });
    let Some(path) = &arguments.model else {
        let is_paper = matches!(arguments.shape, Some(Size::Paper));
        let shape = if is_paper { Shape::paper() } else { Shape::sensor() };
        let weights = shape.random_weights(0);
        let manifest = Manifest::for_shape(shape, precision.unwrap_or(Precision::Int8));
        return Ok(Bundle::new(manifest, weights)?);
    };
    let bundle = Bundle::open(path)?;
    let Some(precision) = precision.filter(|&asked| asked != bundle.manifest().precision) else {
        return Ok(bundle);
    };
    Ok(Bundle::new(Manifest { precision, ..bundle.manifest().clone() }, bundle.weights().clone())?)
}

fn kernel(name: &str) -> Result<Kernel> {
    let names: Vec<_> = Kernel::available().map(Kernel::name).collect();
    let kernel = Kernel::available().find(|kernel| kernel.name() == name);
    kernel.with_context(|| format!("this CPU's kernels are {}", names.join(", ")))
}

pub fn run(arguments: Arguments) -> Result<()> {
    let bundle = bundle(&arguments)?;
    let mut detector = match &arguments.kernel {
        Some(name) => Detector::with_kernel(&bundle, kernel(name)?)?,
        None => device::detector(&bundle, arguments.device)?,
    };
    let (kernel, fallback) = (detector.runs_on(), detector.fallback());
    let is_on_cpu = kernel == detector.student().kernel().name();
    let mut step = stepper(&bundle, &mut detector);
    percentiles(arguments.seconds / 10, Duration::ZERO, &mut step);
    let [p50_us, p99_us] = percentiles(arguments.seconds, Duration::ZERO, &mut step);
    let [paced_p50_us, paced_p99_us] = percentiles(arguments.seconds, IDLE, &mut step);
    if let Some(fault) = fallback.cause() {
        return Err(fault).context("the GPU failed while it was timed");
    }

    let &Manifest { ref network, precision, .. } = bundle.manifest();
    let (params, flops) = (network.parameters(), network.flops());
    let gpu = (!is_on_cpu).then(device::describe).transpose()?;
    let mut out = io::stdout().lock();
    if arguments.json {
        let timings = Timings {
            params,
            flops,
            kernel,
            gpu,
            precision,
            p50_us,
            p99_us,
            paced_p50_us,
            paced_p99_us,
        };
        writeln!(out, "{}", serde_json::to_string(&timings)?)?;
    } else {
        let place = gpu.unwrap_or(format!("{kernel}, one thread"));
        writeln!(out, "{params} parameters, {flops} FLOP a step, {precision:?} on {place}")?;
        writeln!(out, "back to back      p50 {p50_us:9.2} µs   p99 {p99_us:9.2} µs")?;
        writeln!(out, "after 20 ms idle  p50 {paced_p50_us:9.2} µs   p99 {paced_p99_us:9.2} µs")?;
    }
    if let Some(path) = &arguments.save {
        let bytes = bundle.to_bytes();
        let saved = std::fs::File::create_new(path).and_then(|mut file| file.write_all(&bytes));
        saved.with_context(|| path.display().to_string())?;
    }
    Ok(())
}

/// Takes one step of the network at each call.
pub fn stepper(bundle: &Bundle, detector: &mut Detector) -> impl FnMut() {
    let frames = frames(bundle.weights());
    let (mut evidence, mut next) = (Evidence::new(bundle.manifest().classes.len()), 0);
    move || {
        detector.judge(black_box(&frames[next]), &mut evidence);
        black_box(&evidence);
        next = (next + 1) % frames.len();
    }
}

/// Frames that vary as much as the training data did.
fn frames(weights: &Weights) -> Vec<Vec<f32>> {
    let (mean, scale) = (weights.values("input.mean"), weights.values("input.scale"));
    let value = |frame: usize, at: usize| {
        mean[at] + 1.4 * scale[at] * ((frame * 131 + at * at) as f32).sin()
    };
    (0..101).map(|frame| (0..mean.len()).map(|at| value(frame, at)).collect()).collect()
}

/// The median and the 99th percentile of a step's time in microseconds, clock reading included.
pub fn percentiles(length: Duration, idle: Duration, step: &mut impl FnMut()) -> [f64; 2] {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || begun.elapsed() < length {
        std::thread::sleep(idle);
        let start = Instant::now();
        step();
        times.push(start.elapsed());
    }
    times.sort_unstable();
    [50, 99].map(|percent| times[times.len() * percent / 100].as_nanos() as f64 / 1e3)
}
