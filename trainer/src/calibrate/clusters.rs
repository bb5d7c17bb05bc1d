//! Groups of points, and their covariances.

use anyhow::Result;
use faer::{Mat, MatRef};

use crate::method::laplace::eigen;

/// Added to each variance before whitening, so that no quiet direction dominates. The points'
/// variance is one on average.
const SHRINKAGE: f64 = 0.01;

pub struct Clusters {
    /// Each point's cluster.
    pub members: Vec<usize>,
    pub centres: Mat<f64>,
    pub sizes: Vec<f64>,
}

impl Clusters {
    pub fn of(points: MatRef<f64>, members: Vec<usize>, count: usize) -> Self {
        let (mut sizes, mut centres) = (vec![0.0; count], Mat::zeros(count, points.ncols()));
        members.iter().for_each(|&cluster| sizes[cluster] += 1.0);
        for at in 0..points.ncols() {
            members
                .iter()
                .zip(points.col(at).iter())
                .for_each(|(&cluster, value)| centres[(cluster, at)] += value / sizes[cluster]);
        }
        Self { members, centres, sizes }
    }

    pub fn by_label(points: MatRef<f64>, labels: &[usize]) -> Self {
        Self::of(points, labels.into(), labels.iter().max().map_or(0, |last| last + 1))
    }

    /// Ten of Lloyd's iterations, from evenly spaced points.
    pub fn k_means(points: MatRef<f64>, count: usize) -> Self {
        let centres = Mat::from_fn(count, points.ncols(), |centre, at| {
            points[(centre * points.nrows() / count, at)]
        });
        (0..10).fold(
            Self { members: Vec::new(), centres, sizes: Vec::new() },
            |Self { centres, .. }, _| {
                let (products, lengths) = (
                    &centres * points.transpose(),
                    centres.row_iter().map(|row| row.squared_norm_l2()).collect::<Vec<_>>(),
                );
                let distance =
                    |centre: usize, row: usize| lengths[centre] - 2.0 * products[(centre, row)];
                let closest = |row: usize| {
                    (0..count).min_by(|&a, &b| distance(a, row).total_cmp(&distance(b, row)))
                };
                Self::of(points, (0..points.nrows()).filter_map(closest).collect(), count)
            },
        )
    }

    fn spread(&self, rows: &[usize], points: MatRef<f64>) -> Mat<f64> {
        let residual = |row: usize, at: usize| {
            points[(rows[row], at)] - self.centres[(self.members[rows[row]], at)]
        };
        covariance(Mat::from_fn(rows.len(), points.ncols(), residual).as_ref())
    }

    /// The covariance of all points about their own centres.
    pub fn within(&self, points: MatRef<f64>) -> Mat<f64> {
        self.spread(&(0..points.nrows()).collect::<Vec<_>>(), points)
    }

    /// The covariance of one cluster.
    pub fn spread_of(&self, cluster: usize, points: MatRef<f64>) -> Mat<f64> {
        self.spread(
            &(0..points.nrows()).filter(|&row| self.members[row] == cluster).collect::<Vec<_>>(),
            points,
        )
    }
}

/// The covariance of rows whose mean is zero.
pub fn covariance(centred: MatRef<f64>) -> Mat<f64> {
    centred.transpose() * centred * (1.0 / centred.nrows().max(1) as f64)
}

/// W such that rows·W has unit covariance, and the logarithm of the covariance's determinant.
pub fn whitening(covariance: Mat<f64>) -> Result<(Mat<f64>, f64)> {
    let (vectors, values) = eigen(&covariance)?;
    let white = Mat::from_fn(values.len(), values.len(), |row, at| {
        vectors[(row, at)] / (values[at] + SHRINKAGE).sqrt()
    });
    Ok((white, values.iter().map(|value| (value + SHRINKAGE).ln()).sum()))
}
