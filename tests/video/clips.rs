//! Generated videos, and the models that are trained on them.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::programs::{Folder, of_type};

pub const RATE: usize = 15;
/// Seconds of each step of a script.
pub const STEP: usize = 2;
const SIZE: [usize; 2] = [128, 96];
/// Each letter is a step in which the disc moves left or right, or rests.
const SCRIPTS: [&str; 6] = [".l.r.l", "r.l.r.", ".rl..r", "l..rl.", ".r.lr.", "lr.l.r"];
/// The script of `test.mp4`, which no model is trained on.
pub const TEST: &str = ".r.l.";

pub fn ffmpeg(folder: &Folder, arguments: &str) -> Command {
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "error", "-y"]).args(arguments.split(' ')).current_dir(folder.path(""));
    command
}

pub fn convert(folder: &Folder, arguments: &str) {
    assert!(ffmpeg(folder, arguments).stdin(Stdio::null()).status().unwrap().success());
}

/// Encodes `count` pictures, whose pixels are `colour(picture, x, y)`.
pub fn encode(
    folder: &Folder,
    output: &str,
    [width, height]: [usize; 2],
    count: usize,
    colour: impl Fn(usize, usize, usize) -> [u8; 3],
) {
    let input = format!("-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {RATE} -i -");
    let mut ffmpeg =
        ffmpeg(folder, &format!("{input} {output}")).stdin(Stdio::piped()).spawn().unwrap();
    let pixel = |at: usize| colour(at / width / height, at % width, at / width % height);
    let pixels: Vec<u8> = (0..count * width * height).flat_map(pixel).collect();
    ffmpeg.stdin.take().unwrap().write_all(&pixels).unwrap();
    assert!(ffmpeg.wait().unwrap().success());
}

/// A disc that wraps round the picture, so that no single picture tells what it is doing.
pub fn clip(folder: &Folder, name: &str, script: &str, seed: usize) {
    let way = |step: char| (0..STEP * RATE).map(move |_| "l.r".find(step).unwrap() as f64 - 1.0);
    let places: Vec<f64> = (script.chars().flat_map(way))
        .scan(37.0 * seed as f64, |place, way| {
            *place += 3.0 * way;
            Some(*place)
        })
        .collect();
    let row = 30.0 + (seed * 13 % 36) as f64;
    let output = format!("-pix_fmt yuv420p -preset ultrafast -crf 18 -g {RATE} {name}.mp4");
    encode(folder, &output, SIZE, places.len(), |picture, x, y| {
        let across = (x as f64 - places[picture]).rem_euclid(SIZE[0] as f64) - 64.0;
        let disc = (16.0 - across.hypot(y as f64 - row)).clamp(0.0, 4.0) * 35.0;
        let noise = (picture * 7919 + y * 131 + x + seed).pow(2) % 8191 % 16;
        [60 + disc as u8 + noise as u8; 3]
    });
}

/// A labels file for `script`, whose letters `name` makes classes.
pub fn labels(script: &str, name: impl Fn(usize, char) -> &'static str) -> String {
    let row = |(at, step)| format!("{},{},{}\n", at * STEP, (at + 1) * STEP, name(at, step));
    ["start,end,label\n".to_owned()]
        .into_iter()
        .chain(script.chars().enumerate().map(row))
        .collect()
}

pub fn direction(_: usize, step: char) -> &'static str {
    ["left", "background", "right"]["l.r".find(step).unwrap()]
}

/// A recipe for a short fit.
pub fn recipe(video: &str) -> String {
    format!(
        "root = \"data\"\n[video]\ncache = \"cache\"\n{video}\n[training]\nteachers = 1\nsteps = 60\n"
    )
}

/// A folder with the clips in `data`, `test.mp4`, `recipe.toml`, and the `model.onset` of that.
pub static TRAINED: LazyLock<Folder> = LazyLock::new(|| {
    let folder = Folder::new();
    for (seed, script) in SCRIPTS.into_iter().enumerate() {
        folder.write(&format!("data/{seed}.labels.csv"), labels(script, direction));
        clip(&folder, &format!("data/{seed}"), script, seed);
    }
    clip(&folder, "test", TEST, 9);
    folder.write("recipe.toml", recipe(""));
    folder.run("onset-train fit recipe.toml --out model.onset");
    folder
});

/// The actions that start, in order.
pub fn starts(lines: &[Value]) -> Vec<&str> {
    of_type(lines, "start").into_iter().map(|line| line["action"].as_str().unwrap()).collect()
}

/// The frames' health, without repeats.
pub fn healths(lines: &[Value]) -> Vec<&str> {
    let frames = of_type(lines, "frame").into_iter();
    let mut healths: Vec<_> = frames.map(|line| line["health"].as_str().unwrap()).collect();
    healths.dedup();
    healths
}
