//! One test body on each device: a detector there against the CPU's plain student.
//!
//! The GPU takes part if there is one. `ONSET_NEEDS_GPU` makes it an error if there is none.

use onset::student::{Density, Form, Source, Student, TrunkShape};
use onset::{
    Bundle, Detector, Evidence, HISTORY, Kernel, Manifest, Output, Precision, Shape, Weights,
};
use onset_cuda::Gpu;
use rand::{RngExt, SeedableRng};

fn gpu() -> Option<Gpu> {
    let is_needed = std::env::var_os("ONSET_NEEDS_GPU").is_some();
    Gpu::find().inspect_err(|why| assert!(!is_needed, "{why}")).ok()
}

fn bundle(shape: &Shape, weights: &Weights, precision: Precision) -> Bundle {
    Bundle::new(Manifest::for_shape(shape.clone(), precision), weights.clone()).unwrap()
}

/// Runs the golden vectors, which wrap the history, and then recordings of these lengths.
fn check(bundle: &Bundle, recordings: &[usize]) {
    let (Manifest { network, precision, .. }, weights) = (bundle.manifest(), bundle.weights());
    let mut student = Student::new(network, weights, *precision, Kernel::best()).unwrap();
    let (mut expected, mut random) =
        (Evidence::new(network.classes), rand_pcg::Pcg64::seed_from_u64(1));
    let mut feature = |(mean, scale): (&f32, &f32)| match random.random_range(0..200) {
        0 => f32::NAN,
        1 => f32::NEG_INFINITY,
        2 => 1e30,
        _ => mean + scale * random.random_range(-2.0..2.0),
    };
    let on_gpu = gpu().map(|gpu| gpu.detector(bundle).unwrap());
    for fresh in [Detector::new(bundle).unwrap()].into_iter().chain(on_gpu) {
        let (device, mut detector, mut largest) = (fresh.runs_on(), fresh, 0.0f64);
        for &length in recordings {
            student.reset();
            for time in 0..length {
                let standard =
                    weights.values("input.mean").iter().zip(weights.values("input.scale"));
                let features: Vec<f32> = standard.map(&mut feature).collect();
                student.step(&features, &mut expected);
                detector.push_features(time as i64, &features, |output| {
                    let Output::Frame(frame) = output else { return };
                    for (alpha, expected) in frame.evidence.alpha().iter().zip(expected.alpha()) {
                        let error = (alpha / expected - 1.0).abs();
                        assert!(error < 1e-4, "{precision:?} on {device}, frame {time}: {error:e}");
                        largest = largest.max(error);
                    }
                });
            }
            detector.finish(|_| {});
        }
        assert_eq!(detector.fallback().cause(), None);
        println!("{precision:?} on {device}: α differs by at most {largest:.1e}");
    }
}

fn check_each_precision(shape: &Shape, weights: &Weights, recordings: &[usize]) {
    for precision in [Precision::F32, Precision::Int8] {
        check(&bundle(shape, weights, precision), recordings);
    }
}

#[test]
fn shipped_models_agree() {
    for name in ["driving", "terrain"] {
        let path = format!("{}/../../models/{name}.onset", env!("CARGO_MANIFEST_DIR"));
        let shipped = Bundle::open(path).unwrap();
        check(&shipped, &[]);
        check_each_precision(&shipped.manifest().network, shipped.weights(), &[HISTORY + 3, 2]);
    }
}

#[test]
fn the_smallest_model_agrees() {
    let trunk =
        TrunkShape { width: 16, dilations: vec![], blocks: 1, heads: 1, span: 1, hidden: 16 };
    let (body, sentinel, densities) = (trunk.clone(), trunk, Vec::new());
    let shape =
        Shape { features: 1, classes: 2, mask_width: 1, body, sentinel, suspects: 1, densities };
    check_each_precision(&shape, &shape.random_weights(1), &[5, 1]);
}

/// Sizes that fill no vector, warp or block, and that overflow each: more features than a block
/// receives at once, a head and a projection wider than a block, and the longest dilation.
#[test]
fn odd_shapes_agree() {
    let body =
        TrunkShape { width: 272, dilations: vec![3, 1], blocks: 2, heads: 1, span: 21, hidden: 48 };
    let sentinel =
        TrunkShape { width: 48, dilations: vec![31], blocks: 1, heads: 3, span: 2, hidden: 16 };
    let density = |source, frames, dimensions, prototypes, form| Density {
        source,
        frames,
        dimensions,
        prototypes,
        form,
    };
    let densities = vec![
        density(Source::Frame, HISTORY, 16, 300, Form::Spheres),
        density(Source::Memory, 2, 272, 1, Form::Spheres),
        density(Source::Summary, 7, 48, 11, Form::Ellipsoids),
    ];
    let shape = Shape {
        features: 3101,
        classes: 37,
        mask_width: 29,
        body,
        sentinel,
        suspects: 19,
        densities,
    };
    let weights = shape.random_weights(2);
    check_each_precision(&shape, &weights, &[9, 2]);
    check(&bundle(&shape, &weights, Precision::Int4), &[2]);
}

#[test]
fn the_paper_shape_agrees() {
    let shape = Shape::paper();
    check_each_precision(&shape, &shape.random_weights(0), &[3]);
}

#[test]
fn a_layer_that_is_too_wide_for_the_gpu_is_refused() {
    let sized = |features| {
        let shape = Shape { features, densities: Vec::new(), ..Shape::sensor() };
        bundle(&shape, &shape.random_weights(3), Precision::Int8)
    };
    check(&sized(8192), &[2]);
    if let Some(gpu) = gpu() {
        assert!(gpu.detector(&sized(8193)).unwrap_err().to_string().contains("8193 inputs"));
    }
}
