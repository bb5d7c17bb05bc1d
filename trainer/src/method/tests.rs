//! Each step of the method against an independent value.

use onset::student::{Student, TrunkShape};
use onset::{Evidence, Kernel, Precision};
use rand::RngExt;

use super::*;
use crate::data::example::noise;
use crate::device::tests::on_each_device;
use crate::network::{self, Dropout, Trunk};
use crate::ops::Chunks;
use crate::parameters::initial;
use crate::random::{Random, generator, normal};
use crate::workshop::gradients;

fn small() -> Settings {
    Settings { steps: Some(40), teachers: 2, width: Some(32), history: 16, ..Settings::default() }
}

/// Compares each tensor's gradient with central differences, along itself and along a random direction.
fn check_gradients(
    tensors: &[(String, Vec<usize>)],
    loss: impl Fn(&Parameters, &mut Random) -> Result<Tensor>,
) {
    let mut random = generator(1, "check", 0);
    let mut weights = initial(tensors, &mut random);
    weights
        .0
        .values_mut()
        .flat_map(|tensor| &mut tensor.values)
        .for_each(|value| *value += 0.1 * normal(&mut random));
    let loss = |parameters: &Parameters| loss(parameters, &mut generator(2, "batch", 0)).unwrap();
    let parameters = Parameters::tracked(&weights, |_| true).unwrap();
    let size = loss(&parameters).to_scalar::<f32>().unwrap().abs();
    for (name, gradient) in
        weights.0.keys().zip(gradients(&parameters, &loss(&parameters)).unwrap())
    {
        let gradient = gradient.unwrap_or_else(|| panic!("{name} has no gradient"));
        let length = |vector: &[f32]| vector.iter().map(|value| value * value).sum::<f32>().sqrt();
        assert!(length(&gradient) > 0.0, "{name} has a zero gradient");
        for direction in [gradient.clone(), gradient.iter().map(|_| normal(&mut random)).collect()]
        {
            const STEP: f32 = 0.05;
            let unit: Vec<f32> = direction.iter().map(|value| value / length(&direction)).collect();
            let moved = |step: f32| {
                let mut moved = weights.clone();
                moved
                    .0
                    .get_mut(name)
                    .unwrap()
                    .values
                    .iter_mut()
                    .zip(&unit)
                    .for_each(|(value, unit)| *value += step * unit);
                loss(&Parameters::fixed(&moved).unwrap()).to_scalar::<f32>().unwrap()
            };
            let measured = (moved(STEP) - moved(-STEP)) / (2.0 * STEP);
            let claimed: f32 =
                gradient.iter().zip(&unit).map(|(gradient, unit)| gradient * unit).sum();
            let rounding = 4.0 * f32::EPSILON * size / STEP;
            assert!(
                (measured - claimed).abs() < 0.02 * length(&gradient) + rounding,
                "{name}: {claimed} against {measured}"
            );
            assert!(length(&gradient) > 5.0 * rounding, "{name}: too small a gradient to check");
        }
    }
}

#[test]
fn every_gradient_matches_finite_differences() {
    let (data, workshop) = (noise(), Workshop::new(0));
    // The mask's loss is weighted up so that its gradients stand clear of rounding.
    let usual = Settings { steps: Some(2), attention_weight: 40.0, ..small() };
    for settings in [
        usual.clone(),
        Settings { paper_losses: true, ..usual.clone() },
        usual.clone().with_paper_recipe(),
    ] {
        let plan = Plan::new(&data, &settings, &workshop).unwrap();
        let teacher = Teacher::bayesian(&plan, &teacher::train(&plan).unwrap()).unwrap();
        let targets = Targets::measure(&plan, &teacher).unwrap();
        check_gradients(&student::tensors(&plan, true), |parameters, random| {
            student::loss(&plan, parameters, &teacher, Some(&targets), random)
        });
    }
    let plan = Plan::new(&data, &usual, &workshop).unwrap();
    check_gradients(&teacher::tensors(&plan), |parameters, random| {
        teacher::loss(&plan, parameters, &plan.sampler.batch(random)?, random)
    });
    check_gradients(&plan.shape.sentinel_tensors(), |parameters, random| {
        sentinel::loss(&plan, parameters, &plan.sampler.faulty(random)?)
    });
}

/// Every stage in a row, so that a tensor left on another device or a lost gradient shows.
#[test]
fn a_fit_gives_the_same_weights_on_each_device() {
    let (data, workshop) = (noise(), Workshop::new(0));
    let usual = Settings { steps: Some(2), teachers: 1, ..small() };
    for settings in [usual.clone(), usual.with_paper_recipe()] {
        let plan = Plan::new(&data, &settings, &workshop).unwrap();
        let fit = || {
            let parts = [distil(&plan).unwrap(), sentinel::train(&plan).unwrap()];
            parts.into_iter().flat_map(|weights| weights.0)
        };
        for portable in on_each_device(fit) {
            // Adam scales up the rounding in a gradient that should be zero, such as a key bias's.
            for ((name, a), (_, b)) in fit().zip(portable).filter(|pair| pair.0.1.shape.len() == 2)
            {
                let errors = a.values.iter().zip(&b.values).map(|(a, b)| (a - b).abs());
                let error = errors.sum::<f32>() / a.values.len() as f32;
                assert!(error < 1e-5, "{name} differs by {error}");
            }
        }
    }
}

#[test]
fn the_information_estimate_matches_exact_leave_one_out() {
    let (data, settings, workshop) = (noise(), small(), Workshop::new(0));
    let plan = Plan::new(&data, &settings, &workshop).unwrap();
    let teacher = Teacher::bayesian(&plan, &teacher::train(&plan).unwrap()).unwrap();
    let (length, features, mut random) =
        (settings.history, plan.shape.features, generator(0, "windows", 0));
    for _ in 0..4 {
        let (window, _) = plan.sampler.window(length, &mut random).unwrap();
        let entropies = |windows: Vec<f32>| {
            ops::values(&teacher.entropy(&ops::matrix(windows, features).unwrap(), length).unwrap())
                .unwrap()
        };
        let without = |left_out: usize| {
            window
                .iter()
                .enumerate()
                .map(move |(at, &value)| if at == left_out { 0.0 } else { value })
        };
        let whole = entropies(window.clone())[0];
        let exact: Vec<f32> = entropies((0..window.len()).flat_map(without).collect())
            .iter()
            .map(|entropy| entropy - whole)
            .collect();
        let estimate = information::estimate(
            &teacher,
            &ops::matrix(window.clone(), features).unwrap(),
            length,
        )
        .unwrap();

        let correlation = spearman(&exact, &estimate);
        assert!(correlation > 0.85, "the rank correlation is {correlation}");
    }
}

fn spearman(a: &[f32], b: &[f32]) -> f32 {
    let rank = |values: &[f32], at: usize| {
        values.iter().filter(|&&other| other < values[at]).count() as f32
    };
    let (count, squares) =
        (a.len() as f32, (0..a.len()).map(|at| (rank(a, at) - rank(b, at)).powi(2)));
    1.0 - 6.0 * squares.sum::<f32>() / (count * (count * count - 1.0))
}

#[test]
fn the_teacher_learns_and_only_its_posterior_has_doubt() {
    let (data, settings, workshop) = (noise(), small(), Workshop::new(0));
    let plan = Plan::new(&data, &settings, &workshop).unwrap();
    let members = &teacher::train(&plan).unwrap()[..1];
    let batch = plan.sampler.clean(&mut generator(0, "batch", 0)).unwrap();
    let opinion = |teacher: Result<Teacher>| {
        teacher.unwrap().opinion(&batch.tensor().unwrap(), &batch.chunks).unwrap()
    };
    let (plain, bayesian) =
        (opinion(Teacher::plain(&plan, members)), opinion(Teacher::bayesian(&plan, members)));
    assert!(plain.epistemic.iter().all(|&doubt| doubt < 1e-5));
    assert!(bayesian.epistemic.iter().all(|&doubt| doubt > 1e-5));
    let right: f32 = bayesian.mean.iter().zip(&batch.targets).map(|(p, target)| p * target).sum();
    assert!(right > 0.6 * batch.real.iter().sum::<f32>());
}

#[test]
fn the_first_stage_fits_the_mask_to_the_information() {
    let settings =
        Settings { steps: Some(400), teachers: 1, schedule: Schedule::Separate, ..small() };
    let (data, workshop) = (noise(), Workshop::new(0));
    let mut plan = Plan::new(&data, &settings, &workshop).unwrap();
    (plan.steps.teacher, plan.steps.mask, plan.steps.student) = (60, 200, 2);
    let teacher = Teacher::bayesian(&plan, &teacher::train(&plan).unwrap()).unwrap();
    let targets = Targets::measure(&plan, &teacher).unwrap();
    let parameters =
        Parameters::fixed(&student::train(&plan, &teacher, Some(&targets)).unwrap()).unwrap();
    let [windows, targets] = targets.draw(64, &mut generator(0, "windows", 0)).unwrap();
    let mask =
        ops::values(&student::mask(&parameters, &windows, settings.history).unwrap()).unwrap();
    let targets = ops::values(&targets).unwrap();
    let mean = targets.iter().sum::<f32>() / targets.len() as f32;
    let error: f32 = mask.iter().zip(&targets).map(|(mask, target)| (mask - target).powi(2)).sum();
    assert!(error < 0.8 * targets.iter().map(|target| (target - mean).powi(2)).sum::<f32>());
}

#[test]
fn the_dirichlet_loss_is_its_negative_log_density() {
    use statrs::function::gamma::gamma;
    let (alpha, lambda) = ([2.0f64, 0.5, 7.0], [0.3f64, 0.1, 0.6]);
    let density = gamma(alpha.iter().sum())
        * alpha.iter().zip(lambda).map(|(&a, l)| l.powf(a - 1.0) / gamma(a)).product::<f64>();
    let logits = ops::matrix(alpha.map(|a| a.ln() as f32).into(), 3).unwrap();
    let loss = paper::dirichlet_loss(&logits, &lambda.map(|l| l.ln() as f32), &[1.0]).unwrap();
    assert!((f64::from(loss.to_scalar::<f32>().unwrap()) + density.ln()).abs() < 1e-4);
}

/// Each result is computed from its own last 64 frames alone, so this also shows that the engine's
/// history reaches no further.
#[test]
fn streaming_equals_the_whole_window_pass() {
    let mut random = generator(0, "frames", 0);
    let deep =
        TrunkShape { width: 96, dilations: vec![1, 3], blocks: 2, heads: 2, span: 21, hidden: 48 };
    let odd = Shape {
        features: 7,
        suspects: 1,
        classes: 19,
        body: deep,
        densities: Vec::new(),
        ..Shape::sensor()
    };
    for shape in [Settings::default().shape(46, 13, 1), odd] {
        let (weights, width) = (shape.random_weights(1), shape.features);
        let (parameters, mut evidence) =
            (Parameters::fixed(&weights).unwrap(), Evidence::new(shape.classes));
        let mut student = Student::new(&shape, &weights, Precision::F32, Kernel::best()).unwrap();
        let mut history = vec![f32::NAN; onset::HISTORY * width];
        for _ in 0..150 {
            let frame: Vec<f32> = (0..width)
                .map(
                    |_| if random.random_bool(0.05) { f32::NAN } else { 2.0 * normal(&mut random) },
                )
                .collect();
            student.step(&frame, &mut evidence);
            history = [&history[width..], &frame].concat();

            let mut window = history.clone();
            Standard::of(&weights).apply(&mut window);
            let (window, chunks) =
                (ops::matrix(window, width).unwrap(), &Chunks::causal([onset::HISTORY]));
            let last = |head: &str, summary: &Tensor| {
                parameters.linear(head, &last_rows(summary, onset::HISTORY).unwrap()).unwrap()
            };
            let summary =
                network::summarise(&shape.body, &parameters, &window, chunks, Dropout::NONE)
                    .unwrap();
            let p =
                ops::values(&candle_nn::ops::softmax(&last("head", &summary), 1).unwrap()).unwrap();
            let count = evidence.alpha().iter().sum::<f64>() - shape.classes as f64;
            for (alpha, p) in evidence.alpha().iter().zip(p) {
                assert!(((alpha - 1.0) / count - f64::from(p)).abs() < 1e-5);
            }
            let sentinel =
                Trunk { name: "sentinel", shape: &shape.sentinel, parameters: &parameters, chunks };
            let heads = [
                last("doubt", &summary),
                last("fault", &sentinel.apply(&window, None, Dropout::NONE).unwrap()),
            ];
            for (term, head) in student.distance_terms().iter().zip(heads) {
                assert!((term - ops::values(&head).unwrap()[0]).abs() < 1e-4);
            }
        }
    }
}
