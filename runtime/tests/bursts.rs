//! Frames that are judged together get the bits that they would alone.

use onset::student::{Density, LONGEST_BURST, Source, Student, TrunkShape};
use onset::*;
use rand::{RngExt, SeedableRng};

/// Large enough for the longest bursts and for 4-bit weights, with no size a multiple of another.
fn large() -> Shape {
    let sensor = Shape::sensor();
    let body = TrunkShape { width: 144, heads: 3, hidden: 176, blocks: 2, ..sensor.body };
    Shape { features: 131, classes: 19, densities: Density::usual(131, 19, &body), body, ..sensor }
}

fn features(shape: &Shape, frames: usize) -> Vec<f32> {
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    let draw = |at| if at % 97 == 0 { f32::NAN } else { random.random_range(-2.0..2.0) };
    (0..frames * shape.features).map(draw).collect()
}

fn seen(student: &Student, evidence: &Evidence) -> (Evidence, Vec<f32>) {
    let sources = [Source::Frame, Source::Memory, Source::Summary].map(|it| student.source(it));
    (evidence.clone(), [&sources.concat(), student.distance_terms()].concat())
}

#[test]
fn a_student_gives_the_same_however_frames_are_grouped() {
    let groups = [1, 5, 6, 7, LONGEST_BURST + 13, 2];
    let cases = [Precision::F32, Precision::Int8, Precision::Int4].map(|it| (large(), it));
    for (shape, precision) in cases.into_iter().chain([(Shape::sensor(), Precision::Int8)]) {
        let (weights, frames) = (shape.random_weights(2), features(&shape, groups.iter().sum()));
        let student = |kernel| Student::new(&shape, &weights, precision, kernel).unwrap();
        let (mut alone, mut evidence) = (student(Kernel::best()), Evidence::new(shape.classes));
        let step = |frame| {
            alone.step(frame, &mut evidence);
            seen(&alone, &evidence)
        };
        let expected: Vec<_> = frames.chunks(shape.features).map(step).collect();
        // The slowest x86 kernel emulates its arithmetic.
        for kernel in Kernel::available().take(2) {
            let (mut together, mut rest, mut got) = (student(kernel), &frames[..], Vec::new());
            for group in groups {
                let group = rest.split_off(..group * shape.features).unwrap();
                together.steps(group, &mut evidence, |it, evidence| got.push(seen(it, evidence)));
            }
            assert!(got == expected, "{precision:?} on {}", kernel.name());
        }
    }
}

#[test]
fn offline_features_give_a_detectors_outputs_recording_after_recording() {
    let (shape, mut outputs) = (large(), [Vec::new(), Vec::new()]);
    let manifest = Manifest::for_shape(shape.clone(), Precision::Int4);
    let bundle = Bundle::new(manifest, shape.random_weights(3)).unwrap();
    let (mut detector, [plain, held]) = (Detector::new(&bundle).unwrap(), &mut outputs);
    for frames in [LONGEST_BURST + 9, 0, 3] {
        let features = features(&shape, frames);
        let rows = (0..).zip(features.chunks(shape.features));
        let mut keep = |output: Output| plain.push(format!("{output:?}"));
        rows.clone().for_each(|(time, row)| detector.push_features(time, row, &mut keep));
        detector.finish(keep);

        let mut offline = detector.offline(|output| held.push(format!("{output:?}")));
        rows.for_each(|(time, row)| offline.push_features(time, row));
    }
    assert!(plain.len() > LONGEST_BURST && plain == held);
}

#[test]
fn an_explainer_has_the_softmax_of_a_student_that_judged_every_frame() {
    for (shape, frames) in [(large(), HISTORY), (Shape::sensor(), 9), (Shape::sensor(), 1)] {
        let manifest = Manifest::for_shape(shape.clone(), Precision::Int8);
        let bundle = Bundle::new(manifest, shape.random_weights(4)).unwrap();
        let detector = Detector::new(&bundle).unwrap();
        let mut explainer = explain::Explainer::new(&detector, bundle.manifest());
        let (mut student, mut evidence) =
            (detector.student().clone(), Evidence::new(shape.classes));
        student.reset();
        for frame in features(&shape, frames).chunks(shape.features) {
            explainer.observe(frame, false);
            student.step(frame, &mut evidence);
        }
        for (class, p) in evidence.softmax().enumerate() {
            let explained = explainer.confidence_without(class, &[]);
            assert!((explained - p).abs() < 1e-11, "{explained} {p}");
        }
    }
}
