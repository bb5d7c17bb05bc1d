//! The motion stream: how much of the picture changed within a frame, where, and which way it moved.
//!
//! Direction comes from the differences of successive thumbnails, by one least-squares step in each
//! block (Lucas and Kanade, 1981). The steps within a frame are summed, so the result is a distance,
//! which depends little on the camera's rate. A still scene has all zeros.

use crate::Picture;

/// A thumbnail's side, a block's, and the blocks and cells along one side.
const SIDE: usize = 48;
const BLOCK: usize = 6;
const BLOCKS: usize = SIDE / BLOCK;
const CELLS: usize = 4;
/// A thumbnail's pixel is the mean of this many points along each side.
const POINTS: usize = 6;
/// Added to a block's squared gradients, so that the noise on a plain wall is no movement.
const DAMPING: f32 = 0.02;
/// A change in brightness, of 0 to 1, that is mere noise.
const NOISE: f32 = 0.01;

/// Each of 4×4 cells' change and its movement right and down. Then for the whole picture: the
/// movement right, left, down and up, the change, and that change's centre and spread in x and y.
pub const WIDTH: usize = 3 * CELLS * CELLS + 9;

/// The whole picture's brightness, of 0 to 1, squeezed into a square.
#[derive(Clone, PartialEq)]
pub struct Thumbnail(Vec<f32>);

impl Thumbnail {
    pub fn of(picture: &Picture) -> Self {
        let points = |length: usize| {
            (0..SIDE * POINTS).map(move |at| (2 * at + 1) * length / (2 * SIDE * POINTS))
        };
        let columns: Vec<usize> = points(picture.width).collect();
        let mut sums = vec![0u32; SIDE * SIDE];
        for (at, row) in points(picture.height).enumerate() {
            let pixels = picture.pixels[3 * row * picture.width..].as_chunks::<3>().0;
            for (sum, columns) in sums[at / POINTS * SIDE..].iter_mut().zip(columns.chunks(POINTS))
            {
                for &column in columns {
                    let [red, green, blue] = pixels[column].map(u32::from);
                    *sum += 77 * red + 150 * green + 29 * blue;
                }
            }
        }
        Self(
            sums.into_iter().map(|sum| sum as f32 / (256 * 255 * POINTS * POINTS) as f32).collect(),
        )
    }

    pub fn brightest(&self) -> f32 {
        self.0.iter().copied().fold(0.0, f32::max)
    }
}

/// The movement so far within one frame.
pub struct Motion {
    /// The last thumbnail before the frame, and the newest.
    first: Thumbnail,
    last: Thumbnail,
    /// Each block's distance right and down, in a thumbnail's pixels.
    distances: [[f32; 2]; BLOCKS * BLOCKS],
}

impl Motion {
    pub fn since(thumbnail: Thumbnail) -> Self {
        Self { first: thumbnail.clone(), last: thumbnail, distances: [[0.0; 2]; _] }
    }

    pub fn last(&self) -> &Thumbnail {
        &self.last
    }

    pub fn add(&mut self, next: Thumbnail) {
        let (before, after) = (&self.last.0, &next.0);
        let mut moments = [[0.0; 5]; BLOCKS * BLOCKS];
        for at in (1..SIDE - 1).flat_map(|row| row * SIDE + 1..(row + 1) * SIDE - 1) {
            let slope = |step: usize| {
                (before[at + step] - before[at - step] + after[at + step] - after[at - step]) / 4.0
            };
            let (x, y, t) = (slope(1), slope(SIDE), after[at] - before[at]);
            let block = &mut moments[at / SIDE / BLOCK * BLOCKS + at % SIDE / BLOCK];
            block
                .iter_mut()
                .zip([x * x, x * y, y * y, x * t, y * t])
                .for_each(|(sum, term)| *sum += term);
        }
        for ([right, down], [xx, xy, yy, xt, yt]) in self.distances.iter_mut().zip(moments) {
            let (xx, yy) = (xx + DAMPING, yy + DAMPING);
            let determinant = xx * yy - xy * xy;
            *right += (xy * yt - yy * xt) / determinant;
            *down += (xy * xt - xx * yt) / determinant;
        }
        self.last = next;
    }

    /// The [`WIDTH`] features. Square roots keep small movements visible beside large ones.
    pub fn features(&self) -> Vec<f32> {
        let (mut cells, mut ways) = ([[0.0f32; 3]; CELLS * CELLS], [0.0f32; 4]);
        let cell =
            |at: usize, side: usize| at / side * CELLS / side * CELLS + at % side * CELLS / side;
        for (at, &[right, down]) in self.distances.iter().enumerate() {
            cells[cell(at, BLOCKS)][1] += right;
            cells[cell(at, BLOCKS)][2] += down;
            ways.iter_mut()
                .zip([right, -right, down, -down])
                .for_each(|(sum, way)| *sum += way.max(0.0));
        }
        let (mut total, mut moments) = (0.0, [[0.0f32; 2]; 2]);
        for (at, (first, last)) in self.first.0.iter().zip(&self.last.0).enumerate() {
            let change = ((last - first).abs() - NOISE).max(0.0);
            cells[cell(at, SIDE)][0] += change;
            total += change;
            for ([sum, squares], place) in moments.iter_mut().zip([at % SIDE, at / SIDE]) {
                let place = (2 * place + 1) as f32 / SIDE as f32 - 1.0;
                (*sum, *squares) = (*sum + change * place, *squares + change * place * place);
            }
        }
        // The one added draws a slight change's centre to the middle, where no change has it.
        let [x, y] = moments.map(|sums| sums.map(|sum| sum / (total + 1.0)));
        let spread = |[mean, square]: [f32; 2]| (square - mean * mean).max(0.0).sqrt();
        let sums = cells.into_iter().flatten().chain(ways).chain([total]);
        let roots = sums.map(|sum| sum.abs().sqrt().copysign(sum));
        roots.chain([x[0], y[0], spread(x), spread(y)]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The whole picture's features, for a spot that moves by `way` in this many steps.
    fn whole(way: [f32; 2], steps: usize) -> Vec<f32> {
        let spot = |step: usize| {
            let [left, top] = way.map(|way| 96.0 + way * step as f32 / steps as f32);
            let distance = |x: usize, y: usize| (x as f32 - left).hypot(y as f32 - top);
            Thumbnail::of(&Picture::painted(192, 192, |x, y| {
                [(400.0 - 14.0 * distance(x, y)) as u8; 3]
            }))
        };
        let mut motion = Motion::since(spot(0));
        (1..=steps).for_each(|step| motion.add(spot(step)));
        motion.features().split_off(WIDTH - 9)
    }

    #[test]
    fn each_way_is_told_at_any_rate_and_stillness_is_zero() {
        for (at, way) in
            [[12.0, 0.0], [-12.0, 0.0], [0.0, 12.0], [0.0, -12.0]].into_iter().enumerate()
        {
            let (slow, fast) = (whole(way, 3), whole(way, 12));
            assert!((0..4).all(|other| other == at || fast[at] > 2.0 * fast[other]), "{fast:?}");
            assert!((slow[at] / fast[at] - 1.0).abs() < 0.1, "{slow:?} and {fast:?}");
        }
        assert_eq!(whole([0.0, 0.0], 2), [0.0; 9]);
    }
}
