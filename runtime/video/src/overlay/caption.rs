//! A frame's result, as text and bars on a picture.

use std::convert::Infallible;

use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1, iso_8859_2, iso_8859_5, iso_8859_7};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};
use onset::{FrameResult, Manifest, Time};

use crate::Picture;

/// A letter's width and a line's height, and the letters that a line must have room for.
const LETTER: i32 = 7;
const LINE: i32 = 18;
const LETTERS: usize = 36;

const GREEN: Rgb888 = Rgb888::new(80, 230, 100);
const AMBER: Rgb888 = Rgb888::new(255, 190, 40);
const RED: Rgb888 = Rgb888::new(255, 90, 80);

pub struct Caption {
    /// The frame's end, from when the caption holds.
    pub time: Time,
    /// Each line's text, its colour, and the share of its bar that is filled.
    lines: Vec<(String, Rgb888, f64)>,
}

impl Caption {
    pub fn of(frame: &FrameResult, manifest: &Manifest) -> Self {
        let (evidence, class) = (&frame.evidence, frame.evidence.class());
        let confidence = evidence.probabilities()[class];
        let action = format!("{} {:.0}%", manifest.classes[class], 100.0 * confidence);
        let colour = if Some(class) == manifest.background() { Rgb888::WHITE } else { GREEN };
        let doubt =
            format!("uncertainty {:.2}, epistemic {:.4}", evidence.total, evidence.epistemic);
        let most = (manifest.classes.len() as f64).ln();
        let mut lines = vec![(action, colour, confidence), (doubt, AMBER, evidence.total / most)];
        if !frame.health.is_ok() {
            lines.push((frame.health.describe(&manifest.channels).to_string(), RED, 0.0));
        } else if frame.abnormal {
            lines.push(("abnormal".into(), RED, 0.0));
        }
        Self { time: frame.time, lines }
    }

    /// Draws in the top left corner, on a darkened panel.
    pub fn draw(&self, picture: &mut Picture) {
        let scale = (picture.height / 240).min(picture.width / (LETTERS * LETTER as usize)).max(1);
        let longest = self.lines.iter().map(|line| line.0.chars().count()).max().unwrap_or(0);
        let width = longest as i32 * LETTER;
        let mut canvas = Canvas { picture, scale };
        let panel = Size::new(width as u32 + 8, self.lines.len() as u32 * LINE as u32 + 4);
        for point in Rectangle::new(Point::zero(), panel).points() {
            canvas.paint(point, |pixel| pixel.map(|value| value / 4));
        }
        for (top, (text, colour, share)) in (2..).step_by(LINE as usize).zip(&self.lines) {
            for (left, letter) in (4..).step_by(LETTER as usize).zip(text.chars()) {
                let font = match letter {
                    '\u{100}'..='\u{17f}' => &iso_8859_2::FONT_7X14,
                    '\u{370}'..='\u{3ff}' => &iso_8859_7::FONT_7X14,
                    '\u{400}'..='\u{4ff}' => &iso_8859_5::FONT_7X14,
                    _ => &iso_8859_1::FONT_7X14,
                };
                let (letter, style) = (letter.to_string(), MonoTextStyle::new(font, *colour));
                let text =
                    Text::with_baseline(&letter, Point::new(left, top), style, Baseline::Top);
                let Ok(_) = text.draw(&mut canvas);
            }
            let bar = Size::new((share * f64::from(width)) as u32, 2);
            let Ok(()) = canvas.fill_solid(&Rectangle::new(Point::new(4, top + 15), bar), *colour);
        }
    }
}

/// A picture on which each point is a square of `scale` pixels.
struct Canvas<'a> {
    picture: &'a mut Picture,
    scale: usize,
}

impl Canvas<'_> {
    fn paint(&mut self, point: Point, change: impl Fn([u8; 3]) -> [u8; 3]) {
        let (Picture { width, pixels, .. }, scale) = (&mut *self.picture, self.scale);
        for row in
            pixels.as_chunks_mut().0.chunks_mut(*width).skip(point.y as usize * scale).take(scale)
        {
            row.iter_mut()
                .skip(point.x as usize * scale)
                .take(scale)
                .for_each(|pixel| *pixel = change(*pixel));
        }
    }
}

impl OriginDimensions for Canvas<'_> {
    fn size(&self) -> Size {
        Size::new(self.picture.width as u32, self.picture.height as u32) / self.scale as u32
    }
}

impl DrawTarget for Canvas<'_> {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(point, colour) in pixels {
            self.paint(point, |_| [colour.r(), colour.g(), colour.b()]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_drawn_on_any_picture() {
        let drawn = |name: &str, side| {
            let mut picture = Picture::painted(side, side, |_, _| [200; 3]);
            Caption { time: 0, lines: vec![(name.into(), GREEN, 0.5)] }.draw(&mut picture);
            picture.pixels
        };
        assert_ne!(drawn("бег", 64), drawn("???", 64));
        assert_ne!(drawn("%{pts}", 64), drawn("%{ptz}", 64));
        assert_eq!(drawn(&"long".repeat(500), 1), [50; 3]);
    }
}
