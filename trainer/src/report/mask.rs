//! The mean attention mask, by channel and lag.

use anyhow::Result;
use maud::{Markup, html};
use onset::seconds;

use super::Facts;
use crate::batch::{Sampler, Standard};
use crate::method::student;
use crate::ops;
use crate::parameters::Parameters;
use crate::random::generator;

const WINDOWS: usize = 256;
const CELL: [usize; 2] = [11, 16];

pub fn mask(Facts { bundle, data, .. }: &Facts) -> Result<Markup> {
    let (shape, parameters) = (&bundle.manifest().network, Parameters::fixed(bundle.weights())?);
    let (length, groups) = (shape.body.reach(), data.features.groups(&data.channels));
    let sampler = Sampler::new(data, Standard::of(bundle.weights()), false, length)
        .only(data.stretches.iter().collect());
    let (mut means, mut random) =
        (vec![vec![0.0; length]; groups.len()], generator(0, "report", 0));
    for _ in 0..WINDOWS {
        let window = ops::matrix(sampler.window(length, &mut random)?.0, shape.features)?;
        for (frame, mask) in ops::values(&student::mask(&parameters, &window, length)?)?
            .chunks(shape.features)
            .enumerate()
        {
            for (means, group) in means.iter_mut().zip(&groups) {
                means[frame] += group.features.iter().map(|&at| mask[at]).sum::<f32>()
                    / (group.features.len() * WINDOWS) as f32;
            }
        }
    }
    let [low, high] = means
        .iter()
        .flatten()
        .fold([1.0f32, 0.0], |[low, high], &mean| [low.min(mean), high.max(mean)]);
    let height = CELL[1] * groups.len();
    Ok(html! {
        svg .mask viewBox={ "-190 0 920 " (height + 22) } role="img" {
            @for (row, (means, group)) in means.iter().zip(&groups).enumerate() {
                text x="-6" y=(CELL[1] * row + 12) text-anchor="end" { (group.name) }
                @for (frame, mean) in means.iter().enumerate() {
                    rect x=(CELL[0] * frame) y=(CELL[1] * row) width=(CELL[0]) height=(CELL[1] - 1) fill="#24527a"
                        opacity=(format!("{:.2}", 0.04 + 0.96 * (mean - low) / (high - low).max(1e-6))) {}
                }
            }
            text y=(height + 15) { (format!("{:.1} s ago", seconds(length as i64 * data.framing.period))) }
            text x=(CELL[0] * length) y=(height + 15) text-anchor="end" { "now" }
        }
        p .hint {
            (format!("From {low:.2} (light) to {high:.2} (dark). "))
            "It shows where the student usually looks. It does not explain one result; " code { "onset run --explain" } " does."
        }
    })
}
