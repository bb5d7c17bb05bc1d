//! `onset bench`

use std::hint::black_box;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use onset::student::Student;
use onset::{Bundle, Evidence, Kernel, Manifest, Precision, Shape, Weights};
use serde::Serialize;

/// The idle time before each paced step, in which caches and clocks cool as between real frames.
const IDLE: Duration = Duration::from_millis(20);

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
    /// The instruction set [default: the fastest]
    #[arg(long)]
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
    precision: Precision,
    p50_us: f64,
    p99_us: f64,
    paced_p50_us: f64,
    paced_p99_us: f64,
}

fn duration(seconds: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(seconds.parse()?)?)
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (mut manifest, weights) = match &arguments.model {
        Some(path) => Bundle::open(path)
            .map(|bundle| (bundle.manifest().clone(), bundle.weights().clone()))?,
        None => {
            let shape = if matches!(arguments.shape, Some(Size::Paper)) {
                Shape::paper()
            } else {
                Shape::sensor()
            };
            (Manifest::for_shape(shape.clone(), Precision::Int8), shape.random_weights(0))
        }
    };
    match arguments.precision {
        Some(Numbers::F32) => manifest.precision = Precision::F32,
        Some(Numbers::Int8) => manifest.precision = Precision::Int8,
        None => {}
    }
    let kernel = Kernel::available()
        .find(|kernel| arguments.kernel.as_ref().is_none_or(|name| name == kernel.name()));
    let names: Vec<_> = Kernel::available().map(Kernel::name).collect();
    let kernel = kernel.with_context(|| format!("this CPU's kernels are {}", names.join(", ")))?;

    let Manifest { network, precision, .. } = &manifest;
    let mut student = Student::new(network, &weights, *precision, kernel)?;
    let (frames, mut evidence) = (frames(&weights), Evidence::new(network.classes));
    let mut frames = frames.iter().cycle();
    let mut step = || {
        student.step(black_box(frames.next().expect("a cycle has no end")), &mut evidence);
        black_box(&evidence);
    };
    percentiles(arguments.seconds / 10, Duration::ZERO, &mut step);
    let [p50_us, p99_us] = percentiles(arguments.seconds, Duration::ZERO, &mut step);
    let [paced_p50_us, paced_p99_us] = percentiles(arguments.seconds, IDLE, &mut step);

    let (params, flops, kernel, precision) =
        (network.parameters(), network.flops(), kernel.name(), *precision);
    let mut out = io::stdout().lock();
    if arguments.json {
        let timings = Timings {
            params,
            flops,
            kernel,
            precision,
            p50_us,
            p99_us,
            paced_p50_us,
            paced_p99_us,
        };
        writeln!(out, "{}", serde_json::to_string(&timings)?)?;
    } else {
        writeln!(
            out,
            "{params} parameters, {flops} FLOP a step, {precision:?} on {kernel}, one thread"
        )?;
        writeln!(out, "back to back      p50 {p50_us:9.2} µs   p99 {p99_us:9.2} µs")?;
        writeln!(out, "after 20 ms idle  p50 {paced_p50_us:9.2} µs   p99 {paced_p99_us:9.2} µs")?;
    }
    if let Some(path) = &arguments.save {
        let bytes = Bundle::new(manifest, weights)?.to_bytes();
        let saved = std::fs::File::create_new(path).and_then(|mut file| file.write_all(&bytes));
        saved.with_context(|| path.display().to_string())?;
    }
    Ok(())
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
fn percentiles(length: Duration, idle: Duration, step: &mut impl FnMut()) -> [f64; 2] {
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
