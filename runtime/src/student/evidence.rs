//! The Dirichlet's parameters and its three uncertainties.

use fearless_simd::{Simd, f32x16, f64x8, prelude::*};

use crate::kernel::math::{digamma_excess, exp, ln_f64};

/// What the student concludes about one frame. Uncertainties are in nats.
#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    /// α, then α₀, padded with ones to whole vectors.
    alpha: Vec<f64>,
    probabilities: Vec<f64>,
    /// The entropy of the probabilities.
    pub total: f64,
    /// The part of the total that more training data would not remove.
    pub aleatoric: f64,
    /// The part that comes from not having seen such input: `total - aleatoric`.
    pub epistemic: f64,
}

impl Evidence {
    /// Room for the evidence about this many classes.
    pub fn new(classes: usize) -> Self {
        let alpha = vec![1.0; (classes + 1).next_multiple_of(8)];
        Self {
            alpha,
            probabilities: vec![0.0; classes],
            total: 0.0,
            aleatoric: 0.0,
            epistemic: 0.0,
        }
    }

    /// The Dirichlet's parameters, one for each class.
    pub fn alpha(&self) -> &[f64] {
        &self.alpha[..self.probabilities.len()]
    }

    /// Each class's probability: α / Σα.
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// The student's softmax, before the distance and the prior: α − 1, normalised.
    pub fn softmax(&self) -> impl Iterator<Item = f64> {
        let count: f64 = self.alpha().iter().map(|alpha| alpha - 1.0).sum();
        self.alpha().iter().map(move |alpha| (alpha - 1.0) / count)
    }

    /// The likeliest class.
    pub fn class(&self) -> usize {
        crate::events::likeliest(&self.probabilities)
    }

    /// Sets α = 1 + n·softmax, with n = e^`log_count`, and all that follows from it.
    #[inline(always)]
    pub fn set<S: Simd>(&mut self, simd: S, softmax: &[f32], log_count: f32) {
        let count = f64::from(exp(f32x16::splat(simd, log_count))[0]);
        self.set_alpha(simd, softmax.iter().map(|&p| 1.0 + count * f64::from(p)));
    }

    /// Sets α, and all that follows from it.
    #[inline(always)]
    pub fn set_alpha<S: Simd>(&mut self, simd: S, values: impl Iterator<Item = f64>) {
        let (classes, mut strength) = (self.probabilities.len(), 0.0);
        for (alpha, value) in self.alpha[..classes].iter_mut().zip(values) {
            *alpha = value;
            strength += value;
        }
        self.alpha[classes] = strength;
        let inverse = 1.0 / strength;
        for (p, alpha) in self.probabilities.iter_mut().zip(&self.alpha) {
            *p = alpha * inverse;
        }

        // total = −Σ p ln p, and aleatoric = −Σ p (ψ(α + 1) − ψ(α₀ + 1)). With
        // φ(a) = ψ(a + 1) − ln a, their difference is Σ p φ(α) − φ(α₀), which does not cancel.
        // α₀ rides in the lane after the last class, where p = 1, so it adds no entropy.
        let (mut entropy, mut information) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
        let mut lane = f64x8::load_array(simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        for alpha in self.alpha.as_chunks().0 {
            let alpha = f64x8::load_array_ref(simd, alpha);
            let (p, zero) = (alpha * inverse, f64x8::splat(simd, 0.0));
            let of_class = lane.simd_lt(classes as f64).select(p, zero);
            let weight = lane.simd_eq(classes as f64).select(zero - 1.0, of_class);
            entropy -= of_class * ln_f64(p);
            information += weight * digamma_excess(alpha);
            lane += 8.0;
        }
        self.total = entropy.reduce_sum();
        self.epistemic = information.reduce_sum();
        self.aleatoric = self.total - self.epistemic;
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_distr::{Distribution, Gamma};

    use super::*;
    use crate::{Kernel, with_isa};

    #[test]
    fn closed_forms_match_monte_carlo() {
        const DRAWS: usize = 200_000;
        let mut rng = rand_pcg::Pcg64::seed_from_u64(3);
        let cases: [(&[f32], f32); 4] = [
            (&[0.5, 0.5], -9.0),
            (&[0.7, 0.2, 0.1], 2.0),
            (&[0.125; 8], 3.0),
            (&[0.0, 0.03, 0.97], 6.0),
        ];
        for (weights, log_count) in cases {
            let mut evidence = Evidence::new(weights.len());
            with_isa!(Kernel::best(), isa => evidence.set(isa, weights, log_count));

            let entropy = |p: &[f64]| -p.iter().map(|p| p * p.ln()).sum::<f64>();
            let gammas: Vec<_> =
                evidence.alpha().iter().map(|&a| Gamma::new(a, 1.0).unwrap()).collect();
            let (mut mean, mut aleatoric) = (vec![0.0; weights.len()], 0.0);
            for _ in 0..DRAWS {
                let draws: Vec<f64> = gammas.iter().map(|gamma| gamma.sample(&mut rng)).collect();
                let p: Vec<f64> =
                    draws.iter().map(|draw| draw / draws.iter().sum::<f64>()).collect();
                mean.iter_mut().zip(&p).for_each(|(mean, p)| *mean += p / DRAWS as f64);
                aleatoric += entropy(&p) / DRAWS as f64;
            }
            assert!((evidence.total - entropy(&mean)).abs() < 2e-3);
            assert!((evidence.aleatoric - aleatoric).abs() < 2e-3);
            assert!((evidence.epistemic / (entropy(&mean) - aleatoric) - 1.0).abs() < 0.01);
        }
    }
}
