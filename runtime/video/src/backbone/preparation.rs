//! From a picture to the square of numbers that a backbone takes.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use serde::{Deserialize, Serialize};

use crate::Picture;

/// What of a picture is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Crop {
    /// The centre, after the shorter side is scaled to this. An odd margin's half is rounded to
    /// even, as torchvision does.
    Timm(usize),
    /// The same, with that half rounded down.
    Transformers(usize),
    /// All of it, squeezed into the square.
    Whole,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preparation {
    /// The square's side.
    pub side: usize,
    pub crop: Crop,
    /// Otherwise resizing is bilinear.
    pub bicubic: bool,
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl Preparation {
    pub fn is_sound(&self) -> bool {
        let covers = match self.crop {
            Crop::Timm(short) | Crop::Transformers(short) => (self.side..=4096).contains(&short),
            Crop::Whole => true,
        };
        covers && (16..=1024).contains(&self.side) && self.deviation.iter().all(|d| *d > 0.0)
    }

    /// The square's normalised pixels, row by row.
    pub fn apply(&self, picture: &Picture) -> Vec<f32> {
        // Along one axis, where the square starts and how long it is, in the picture's pixels.
        let span = |length: usize| {
            let (Crop::Timm(short) | Crop::Transformers(short)) = self.crop else {
                return (0.0, length as f64);
            };
            let scaled = short * length / picture.width.min(picture.height);
            let margin = (scaled - self.side) as f64 / 2.0;
            let is_timm = matches!(self.crop, Crop::Timm(_));
            let margin = if is_timm { margin.round_ties_even() } else { margin.floor() };
            let step = length as f64 / scaled as f64;
            (margin * step, (self.side as f64 * step).min(length as f64 - margin * step))
        };
        let ((left, width), (top, height)) = (span(picture.width), span(picture.height));
        let filter = if self.bicubic { FilterType::CatmullRom } else { FilterType::Bilinear };
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        let (side, rows) = (self.side as u32, picture.height as u32);
        let source =
            TypedImageRef::<U8x3>::from_buffer(picture.width as u32, rows, &picture.pixels)
                .expect("a picture has three bytes for each pixel");
        // Rows first and then columns, as Pillow rounds them.
        let [mut narrow, mut square] = [rows, side].map(|rows| TypedImage::<U8x3>::new(side, rows));
        let (mut resizer, within) = (Resizer::new(), "the crop lies within the picture");
        let across = options.crop(left, 0.0, width, rows.into());
        resizer.resize_typed(&source, &mut narrow, &across).expect(within);
        let down = options.crop(0.0, top, side.into(), height);
        resizer.resize_typed(&narrow, &mut square, &down).expect(within);
        let normalised = |pixel: &U8x3| {
            [0, 1, 2]
                .map(|at| (f32::from(pixel.0[at]) / 255.0 - self.mean[at]) / self.deviation[at])
        };
        square.pixels().iter().flat_map(normalised).collect()
    }
}
