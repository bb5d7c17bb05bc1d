//! Small random networks of each architecture, on every kernel and through candle.

use onset::Weights;
use rand::{RngExt, SeedableRng};

use super::preparation::Crop;
use super::*;

struct Random(Weights, rand_pcg::Pcg64);

impl Random {
    fn new() -> Self {
        Self(Weights::default(), rand_pcg::Pcg64::seed_from_u64(0))
    }

    fn add(&mut self, name: String, shape: &[usize], centre: f32) {
        let spread = (shape[1..].iter().product::<usize>().max(16) as f32).sqrt().recip() * 2.0;
        let count = shape.iter().product();
        let values = (0..count).map(|_| centre + self.1.random_range(-spread..spread)).collect();
        self.0.insert(name, shape, values);
    }

    fn layer(&mut self, name: String, shape: &[usize]) {
        self.add(format!("{name}.weight"), shape, f32::from(shape.len() == 1));
        self.add(format!("{name}.bias"), &shape[..1], 0.0);
    }

    fn normalised(&mut self, name: String, norm: String, [outputs, inputs, size]: [usize; 3]) {
        self.add(format!("{name}.weight"), &[outputs, inputs, size, size], 0.0);
        self.add(format!("{norm}.running_mean"), &[outputs], 0.0);
        self.add(format!("{norm}.running_var"), &[outputs], 1.0);
        self.layer(norm, &[outputs]);
    }
}

fn design(architecture: Architecture) -> Design {
    let (mean, deviation) = ([0.5; 3], [0.25; 3]);
    let preparation =
        Preparation { side: 70, crop: Crop::Timm(75), bicubic: true, mean, deviation };
    Design { architecture, preparation }
}

/// Its last stage is a bottleneck.
fn resnet() -> (Design, Weights) {
    let mut random = Random::new();
    random.normalised("conv1".into(), "bn1".into(), [16, 3, 7]);
    let stages: [&[[usize; 3]]; 4] = [
        &[[16, 16, 3], [16, 16, 3]],
        &[[48, 16, 3], [48, 48, 3]],
        &[[192, 48, 3], [192, 192, 3]],
        &[[32, 192, 1], [32, 32, 3], [128, 32, 1]],
    ];
    for (stage, shapes) in (1..).zip(stages) {
        let name = |part: &str, at| format!("layer{stage}.0.{part}{at}");
        for (at, shape) in (1..).zip(shapes) {
            random.normalised(name("conv", at), name("bn", at), *shape);
        }
        let shape = [shapes[shapes.len() - 1][0], shapes[0][1], 1];
        random.normalised(name("downsample.", 0), name("downsample.", 1), shape);
    }
    (design(Architecture::Resnet), random.0)
}

fn dinov2() -> (Design, Weights) {
    let mut random = Random::new();
    random.layer("embeddings.patch_embeddings.projection".into(), &[64, 3, 14, 14]);
    random.add("embeddings.cls_token".into(), &[1, 1, 64], 0.0);
    random.add("embeddings.position_embeddings".into(), &[1, 50, 64], 0.0);
    for block in 0..2 {
        let name = |part: &str| format!("encoder.layer.{block}.{part}");
        for part in ["attention.query", "attention.key", "attention.value", "output.dense"] {
            random.layer(name(&format!("attention.{part}")), &[64, 64]);
        }
        random.layer(name("mlp.fc1"), &[96, 64]);
        random.layer(name("mlp.fc2"), &[64, 96]);
        for at in [1, 2] {
            random.layer(name(&format!("norm{at}")), &[64]);
            random.add(name(&format!("layer_scale{at}.lambda1")), &[64], 1.0);
        }
    }
    random.layer("layernorm".into(), &[64]);
    (design(Architecture::Dinov2 { heads: 2, epsilon: 1e-6 }), random.0)
}

fn picture(width: usize, height: usize) -> Picture {
    Picture::painted(width, height, |x, y| [(3 * x) as u8, (x * y) as u8, (5 * y) as u8])
}

#[test]
fn every_kernel_gives_the_same_bits_and_candle_agrees() {
    for (design, weights) in [resnet(), dinov2()] {
        let (bytes, picture) = (weights.to_bytes(), picture(131, 90));
        let on = |kernel| Backbone::new(&design, &bytes, Processor::Cpu(kernel)).unwrap();
        let expected = on(Kernel::best()).features(&picture).unwrap();
        assert_eq!(expected.len(), on(Kernel::best()).width());
        for kernel in Kernel::available() {
            assert_eq!(on(kernel).features(&picture).unwrap(), expected, "{}", kernel.name());
        }
        let layers = || layers(&design, &bytes).unwrap().0;
        let on_cpu = through_candle(Ok(candle_core::Device::Cpu), layers());
        for network in [on_cpu].into_iter().chain(Processor::HAS_CUDA.then(|| on_cuda(layers()))) {
            let found = network.unwrap()(&design.preparation.apply(&picture), 70).unwrap();
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.iter().zip(&expected) {
                assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
            }
        }
    }
}

#[test]
fn pictures_of_any_shape_are_prepared() {
    let mut preparation = design(Architecture::Resnet).preparation;
    for crop in [Crop::Timm(75), Crop::Transformers(70), Crop::Whole] {
        preparation.crop = crop;
        for (width, height) in [(1, 1), (2, 3000), (3001, 7), (70, 70), (333, 111)] {
            let square = preparation.apply(&Picture::painted(width, height, |_, _| [255, 0, 255]));
            assert_eq!(square, [2.0, -2.0, 2.0].repeat(70 * 70), "{width}x{height}");
        }
    }
}

#[test]
fn weights_that_do_not_fit_are_refused_by_name() {
    let refusal = |(design, mut weights): (Design, Weights), name: &str, shape: &[usize]| {
        weights.insert(name, shape, vec![0.0; shape.iter().product()]);
        let loaded = Backbone::new(&design, &weights.to_bytes(), Processor::default());
        loaded.err().unwrap().to_string()
    };
    assert!(refusal(resnet(), "layer2.0.conv2.weight", &[48, 32, 3, 3]).contains("layer2.0.conv2"));
    assert!(refusal(resnet(), "bn1.bias", &[8]).contains("bn1.bias has 8 values, not 16"));
    assert!(refusal(dinov2(), "embeddings.position_embeddings", &[1, 49, 64]).contains("square"));
    let damaged = Backbone::new(&resnet().0, b"not weights", Processor::default());
    assert!(damaged.err().unwrap().to_string().contains("damaged"));
}
