//! Fits the prototypes that the runtime measures distances from.

use anyhow::Result;
use faer::{Mat, MatRef};
use onset::Weights;
use onset::student::distance::{Density, Source};

use crate::method::laplace::eigen;

/// Added to each variance, as a share of their mean, so that no quiet direction dominates.
const SHRINKAGE: f64 = 0.01;
/// Wider sources are first reduced to this many directions of large variance.
const WIDEST: usize = 256;

/// The points that a density is fitted to, with their classes.
pub struct Points {
    pub rows: Mat<f64>,
    pub classes: Vec<usize>,
}

/// Each prototype's score is scale·|y|² + weight·y + bias, where y = `project`·(x − mean).
struct Fitted {
    project: Mat<f64>,
    weight: Mat<f64>,
    bias: Vec<f64>,
    scale: Vec<f64>,
}

/// Stores the tensors of the density with this name.
pub fn fit(density: &Density, points: &Points, name: &str, weights: &mut Weights) -> Result<()> {
    let mean = group_means(points.rows.as_ref(), &vec![0; points.classes.len()], 1).0;
    let centred = Mat::from_fn(points.rows.nrows(), points.rows.ncols(), |row, at| {
        points.rows[(row, at)] - mean[(0, at)]
    });
    let basis = leading_directions(centred.as_ref());
    let fit = if density.source == Source::Summary { relative } else { clustered };
    let Fitted { project, weight, bias, scale } =
        fit(density, (&centred * &basis).as_ref(), &points.classes)?;

    let project = project * basis.transpose();
    let offset = -(&project * mean.transpose());
    let mut store = |part: &str, shape: &[usize], values: Vec<f64>| {
        weights.insert(
            format!("{name}.{part}"),
            shape,
            values.into_iter().map(|value| value as f32).collect(),
        );
    };
    let rows = |matrix: &Mat<f64>| matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
    store("project.weight", &[project.nrows(), project.ncols()], rows(&project));
    store("project.bias", &[project.nrows()], rows(&offset));
    store("prototypes.weight", &[weight.nrows(), weight.ncols()], rows(&weight));
    store("prototypes.bias", &[bias.len()], bias);
    store("prototypes.scale", &[scale.len()], scale);
    Ok(())
}

/// Orthonormal columns that span most of the variance: a randomised range finder with one power step.
fn leading_directions(centred: MatRef<f64>) -> Mat<f64> {
    let width = centred.ncols();
    if width <= WIDEST {
        return Mat::identity(width, width);
    }
    let mut random = crate::random::generator(0, "directions", 0);
    let probe =
        Mat::from_fn(centred.nrows(), WIDEST, |_, _| f64::from(crate::random::normal(&mut random)));
    (centred.transpose() * (centred * (centred.transpose() * probe))).qr().compute_thin_Q()
}

/// Each group's mean, and its number of rows.
fn group_means(rows: MatRef<f64>, groups: &[usize], count: usize) -> (Mat<f64>, Vec<f64>) {
    let mut sizes = vec![0.0; count];
    groups.iter().for_each(|&group| sizes[group] += 1.0);
    let mut means = Mat::zeros(count, rows.ncols());
    for at in 0..rows.ncols() {
        groups
            .iter()
            .zip(rows.col(at).iter())
            .for_each(|(&group, value)| means[(group, at)] += value / sizes[group]);
    }
    (means, sizes)
}

/// W such that rows·W has unit covariance within groups, with the widest directions last.
fn whitening(rows: MatRef<f64>, groups: &[usize]) -> Result<Mat<f64>> {
    let (means, _) = group_means(rows, groups, groups.iter().max().map_or(0, |last| last + 1));
    let residuals = Mat::from_fn(rows.nrows(), rows.ncols(), |row, at| {
        rows[(row, at)] - means[(groups[row], at)]
    });
    let (vectors, values) =
        eigen(&(residuals.transpose() * &residuals * (1.0 / rows.nrows() as f64)))?;
    let floor = SHRINKAGE * values.iter().sum::<f64>() / values.len() as f64 + 1e-6;
    Ok(Mat::from_fn(vectors.nrows(), vectors.ncols(), |row, at| {
        vectors[(row, at)] / (values[at] + floor).sqrt()
    }))
}

/// Relative Mahalanobis distance (Ren et al., 2021): to the nearest class, less that to all the data.
/// The two differ only along the class means, where a direction in which those have variance λ keeps
/// λ/(1 + λ) of its square.
fn relative(density: &Density, rows: MatRef<f64>, classes: &[usize]) -> Result<Fitted> {
    let white = whitening(rows, classes)?;
    let (means, sizes) = group_means((rows * &white).as_ref(), classes, density.prototypes);
    let weighted = Mat::from_fn(means.nrows(), means.ncols(), |class, at| {
        means[(class, at)] * sizes[class] / classes.len() as f64
    });
    let (vectors, values) = eigen(&(means.transpose() * weighted))?;
    let first = values.len() - density.dimensions;
    let kept: Vec<f64> =
        values[first..].iter().map(|value| (value / (1.0 + value) + 1e-6).sqrt()).collect();
    let (along, project) =
        (&means * vectors.subcols(first, kept.len()), &white * vectors.subcols(first, kept.len()));
    Ok(Fitted {
        project: Mat::from_fn(kept.len(), rows.ncols(), |direction, at| {
            kept[direction] * project[(at, direction)]
        }),
        weight: Mat::from_fn(means.nrows(), kept.len(), |class, direction| {
            -2.0 * along[(class, direction)] / kept[direction]
        }),
        bias: (0..means.nrows())
            .map(|class| if sizes[class] > 0.0 { along.row(class).squared_norm_l2() } else { 1e9 })
            .collect(),
        scale: vec![1.0; means.nrows()],
    })
}

/// The squared distance to the nearest k-means centre, relative to that centre's usual one.
fn clustered(density: &Density, rows: MatRef<f64>, classes: &[usize]) -> Result<Fitted> {
    /// Lets the term's asinh act as a logarithm for all but the smallest distances.
    const MAGNIFIED: f64 = 100.0;
    /// Points of the average radius that each centre's radius is blended with.
    const PRIOR: f64 = 5.0;
    let white = whitening(rows, classes)?;
    let project = white.subcols(white.ncols() - density.dimensions, density.dimensions);
    let (points, count) = (rows * project, density.prototypes);
    let mut centres = Mat::from_fn(count, points.ncols(), |centre, at| {
        points[(centre * points.nrows() / count, at)]
    });
    let (mut nearest, mut sizes) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        let (products, lengths) = (
            &centres * points.transpose(),
            centres.row_iter().map(|row| row.squared_norm_l2()).collect::<Vec<_>>(),
        );
        let closest = |row: usize| {
            (0..count).min_by(|&a, &b| {
                (lengths[a] - 2.0 * products[(a, row)])
                    .total_cmp(&(lengths[b] - 2.0 * products[(b, row)]))
            })
        };
        nearest = (0..points.nrows()).filter_map(closest).collect();
        (centres, sizes) = group_means(points.as_ref(), &nearest, count);
    }
    let mut squares = vec![0.0; count];
    nearest.iter().enumerate().for_each(|(row, &centre)| {
        squares[centre] += (points.row(row) - centres.row(centre)).squared_norm_l2()
    });
    let usual = squares.iter().sum::<f64>() / nearest.len() as f64 + 1e-3;
    let scale: Vec<f64> = (0..count)
        .map(|centre| MAGNIFIED * (sizes[centre] + PRIOR) / (squares[centre] + PRIOR * usual))
        .collect();
    Ok(Fitted {
        project: project.transpose().to_owned(),
        weight: Mat::from_fn(count, centres.ncols(), |centre, at| {
            -2.0 * scale[centre] * centres[(centre, at)]
        }),
        bias: (0..count)
            .map(
                |at| {
                    if sizes[at] > 0.0 {
                        scale[at] * centres.row(at).squared_norm_l2()
                    } else {
                        1e9
                    }
                },
            )
            .collect(),
        scale,
    })
}
