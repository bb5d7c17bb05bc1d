//! Gives a backbone's features of raw RGB pictures, for `bench/backbones.py`.
//!
//! `backbone FOLDER KERNEL` reads lines of `WIDTH HEIGHT`, each followed by its pixels, and answers
//! each with a JSON list.

use std::error::Error;
use std::io::{BufRead, Read};
use std::path::Path;

use onset::Kernel;
use onset_video::{Backbone, Design, Picture, Processor};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, kernel] = &arguments[..] else { return Err("give a folder and a kernel".into()) };
    let kernel = Kernel::available().find(|known| kernel == "best" || known.name() == kernel);
    let processor = Processor::Cpu(kernel.ok_or("this CPU lacks the kernel")?);
    let weights = std::fs::read(Path::new(folder).join("model.safetensors"))?;
    let backbone = Backbone::new(&Design::in_folder(Path::new(folder))?, &weights, processor)?;
    let (mut input, mut line) = (std::io::stdin().lock(), String::new());
    while input.read_line(&mut line)? > 0 {
        let (width, height) = line.trim().split_once(' ').ok_or("give a width and a height")?;
        let (width, height) = (width.parse()?, height.parse()?);
        let mut pixels = vec![0; 3 * width * height];
        input.read_exact(&mut pixels)?;
        println!("{:?}", backbone.features(&Picture { time: 0, width, height, pixels })?);
        line.clear();
    }
    Ok(())
}
