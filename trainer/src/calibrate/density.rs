//! Fits the prototypes that the runtime measures distances from.

use anyhow::Result;
use faer::{Mat, MatRef};
use onset::Weights;
use onset::student::{Density, Form, Source};

use super::clusters::{Clusters, covariance, whitening};
use crate::method::laplace::eigen;
use crate::random::{generator, normal};

/// Wider sources are first reduced to this many directions of large variance.
const WIDEST: usize = 256;
/// Scores are multiplied by this, so that the runtime's asinh acts as a logarithm.
const MAGNIFIED: f64 = 100.0;
/// The score of a prototype that no point belongs to.
const UNUSED: f64 = 1e12;

/// The tensors of a [`Form`], for y = `project`·(x − mean).
struct Fitted {
    project: Mat<f64>,
    weight: Mat<f64>,
    bias: Vec<f64>,
    vectors: Vec<(&'static str, Vec<f64>)>,
}

/// Fits the density of this name to `rows`, which are of these `classes`, and stores its tensors.
pub fn fit(
    density: &Density,
    rows: MatRef<f64>,
    classes: &[usize],
    name: &str,
    weights: &mut Weights,
) -> Result<()> {
    let mean = Clusters::of(rows, vec![0; rows.nrows()], 1).centres;
    let centred =
        Mat::from_fn(rows.nrows(), rows.ncols(), |row, at| rows[(row, at)] - mean[(0, at)]);
    let basis = principal_directions(centred.as_ref(), density.dimensions)?;
    let points = &centred * &basis;
    let Fitted { project, weight, bias, vectors } = match (density.form, density.source) {
        (Form::Ellipsoids, _) => mixture(points.as_ref(), density.prototypes)?,
        (_, Source::Summary) => relative(points.as_ref(), classes, density.prototypes)?,
        (_, Source::Memory) => {
            let white =
                whitening(Clusters::by_label(points.as_ref(), classes).within(points.as_ref()))?.0;
            spheres(points.as_ref(), white, density.prototypes, true)
        }
        (_, Source::Frame) => spheres(
            points.as_ref(),
            Mat::identity(basis.ncols(), basis.ncols()),
            density.prototypes,
            false,
        ),
    };

    let project = project * basis.transpose();
    let mut store = |part: &str, shape: &[usize], values: Vec<f64>| {
        weights.insert(
            format!("{name}.{part}"),
            shape,
            values.into_iter().map(|value| value as f32).collect(),
        );
    };
    let flat = |matrix: &Mat<f64>| matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
    store("project.weight", &[project.nrows(), project.ncols()], flat(&project));
    store("project.bias", &[project.nrows()], flat(&-(&project * mean.transpose())));
    store("prototypes.weight", &[weight.nrows(), weight.ncols()], flat(&weight));
    store("prototypes.bias", &[bias.len()], bias);
    vectors.into_iter().for_each(|(part, values)| store(part, &[values.len()], values));
    Ok(())
}

/// The `count` directions of largest variance as columns, scaled so that the mean variance along them
/// is one. Columns beyond the number of directions are zero.
fn principal_directions(centred: MatRef<f64>, count: usize) -> Result<Mat<f64>> {
    let range = if centred.ncols() <= WIDEST {
        Mat::identity(centred.ncols(), centred.ncols())
    } else {
        // A randomised range finder with one power step.
        let mut random = generator(0, "directions", 0);
        let probe = Mat::from_fn(centred.nrows(), WIDEST, |_, _| f64::from(normal(&mut random)));
        (centred.transpose() * (centred * (centred.transpose() * probe))).qr().compute_thin_Q()
    };
    let (vectors, values) = eigen(&covariance((centred * &range).as_ref()))?;
    let size = (values.iter().rev().take(count).sum::<f64>() / count as f64).sqrt().max(1e-6);
    let column = |at: usize| values.len().checked_sub(at + 1);
    Ok(range
        * Mat::from_fn(values.len(), count, |row, at| {
            column(at).map_or(0.0, |column| vectors[(row, column)] / size)
        }))
}

/// Each prototype's score as scale·|y − centre|².
fn around(project: Mat<f64>, clusters: &Clusters, scale: Vec<f64>, reference: Vec<f64>) -> Fitted {
    let Clusters { centres, sizes, .. } = clusters;
    Fitted {
        project: project.transpose().to_owned(),
        weight: Mat::from_fn(centres.nrows(), centres.ncols(), |centre, at| {
            -2.0 * scale[centre] * centres[(centre, at)]
        }),
        bias: (0..sizes.len())
            .map(|at| {
                if sizes[at] > 0.0 { scale[at] * centres.row(at).squared_norm_l2() } else { UNUSED }
            })
            .collect(),
        vectors: vec![("scale", scale), ("reference", reference)],
    }
}

/// The Mahalanobis distance to the nearest class, over that to all the data (after Ren et al., 2021).
/// Along the eigenvectors of the whitened data, the second is Σ y²/variance.
fn relative(points: MatRef<f64>, classes: &[usize], count: usize) -> Result<Fitted> {
    let white = whitening(Clusters::by_label(points, classes).within(points))?.0;
    let (vectors, variances) = eigen(&covariance((points * &white).as_ref()))?;
    let project = white * vectors;
    let means = Clusters::of((points * &project).as_ref(), classes.into(), count);
    Ok(around(
        project,
        &means,
        vec![MAGNIFIED; count],
        variances.iter().map(|variance| variance.max(1.0).recip()).collect(),
    ))
}

/// The squared distance to the nearest k-means centre, relative to that centre's usual one if `by_radius`.
fn spheres(points: MatRef<f64>, project: Mat<f64>, count: usize, by_radius: bool) -> Fitted {
    /// Points of the average radius that each centre's radius is blended with.
    const PRIOR: f64 = 5.0;
    let points = points * &project;
    let clusters = Clusters::k_means(points.as_ref(), count);
    let mut squares = vec![0.0; count];
    for (point, &centre) in points.row_iter().zip(&clusters.members) {
        squares[centre] += (point - clusters.centres.row(centre)).squared_norm_l2();
    }
    let usual = squares.iter().sum::<f64>() / points.nrows() as f64 + 1e-3;
    let radius = |at: usize| {
        if by_radius { (squares[at] + PRIOR * usual) / (clusters.sizes[at] + PRIOR) } else { usual }
    };
    around(
        project,
        &clusters,
        (0..count).map(|at| MAGNIFIED / radius(at)).collect(),
        vec![0.0; points.ncols()],
    )
}

/// Gaussians with full covariances, by hard EM from k-means. The score is the negative
/// log-likelihood under the best, less its median and over its spread.
fn mixture(points: MatRef<f64>, count: usize) -> Result<Fitted> {
    let (width, mut clusters) = (points.ncols(), Clusters::k_means(points, count));
    let (mut gaussians, mut least) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        gaussians.clear();
        let mut best = vec![(f64::INFINITY, 0); points.nrows()];
        for component in 0..count {
            let (white, log_determinant) = whitening(clusters.spread_of(component, points))?;
            let size = clusters.sizes[component];
            let offset = if size > 0.0 { log_determinant - 2.0 * size.ln() } else { UNUSED };
            let (centre, projected) = (clusters.centres.row(component) * &white, points * &white);
            for (best, point) in best.iter_mut().zip(projected.row_iter()) {
                let score = (point - &centre).squared_norm_l2() + offset;
                *best = if score < best.0 { (score, component) } else { *best };
            }
            gaussians.push((white, centre, offset));
        }
        let members;
        (least, members) = best.into_iter().unzip();
        clusters = Clusters::of(points, members, count);
    }
    let mean = least.iter().sum::<f64>() / least.len() as f64;
    let spread = (least.iter().map(|score| (score - mean).powi(2)).sum::<f64>()
        / least.len() as f64)
        .sqrt()
        .max(1.0);
    let median = super::quantile(least, 0.5);
    Ok(Fitted {
        project: Mat::identity(width, width),
        weight: Mat::from_fn(count * width, width, |row, at| {
            gaussians[row / width].0[(at, row % width)] / spread.sqrt()
        }),
        bias: (0..count * width)
            .map(|row| -gaussians[row / width].1[row % width] / spread.sqrt())
            .collect(),
        vectors: vec![(
            "offset",
            gaussians.iter().map(|gaussian| (gaussian.2 - median) / spread).collect(),
        )],
    })
}
