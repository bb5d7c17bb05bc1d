//! One decoded picture.

use onset::Time;

/// An upright picture in 8-bit RGB, row by row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    /// When it was taken.
    pub time: Time,
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// Three bytes for each pixel.
    pub pixels: Vec<u8>,
}

impl Picture {
    /// A picture at time zero whose pixel at column x and row y is `colour(x, y)`.
    pub fn painted(width: usize, height: usize, colour: impl Fn(usize, usize) -> [u8; 3]) -> Self {
        let pixels = (0..width * height).flat_map(|at| colour(at % width, at / width)).collect();
        Self { time: 0, width, height, pixels }
    }
}
