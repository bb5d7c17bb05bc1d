//! `onset inspect`

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onset::{Bundle, Detector, Manifest, Thresholds, seconds};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    /// Print the manifest as JSON
    #[arg(long)]
    json: bool,
    /// Also write the bundle's members to this folder
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let bundle = Bundle::open(&arguments.model)?;
    let detector = Detector::new(&bundle).map_err(|error| error.in_file(&arguments.model))?;
    if let Some(folder) = &arguments.extract {
        extract(&bundle, folder).with_context(|| folder.display().to_string())?;
    }
    let mut out = io::stdout().lock();
    if arguments.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(bundle.manifest())?)?);
    }
    if let Some((release, _)) = bundle.release() {
        writeln!(out, "release     {release}, whose signature `onset verify` checks")?;
    }
    describe(bundle.manifest(), &mut out)?;
    for (name, bytes) in bundle.files() {
        writeln!(out, "carries     {name}, {} bytes", bytes.len())?;
    }
    Ok(writeln!(
        out,
        "checks      hashes, shapes and golden vectors pass on {}",
        detector.student().kernel().name()
    )?)
}

fn extract(bundle: &Bundle, folder: &Path) -> Result<()> {
    let members = bundle.members();
    for (name, bytes) in &members {
        let is_kept = fs::read(folder.join(name)).ok().is_none_or(|there| there == *bytes);
        ensure!(is_kept, "it already holds another {name}; choose an empty folder");
    }
    for (name, bytes) in members {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, bytes)?;
    }
    Ok(())
}

fn describe(manifest: &Manifest, out: &mut impl Write) -> io::Result<()> {
    let Manifest { classes, channels, framing, network, precision, thresholds, training, .. } =
        manifest;
    let period = seconds(framing.period);
    writeln!(out, "classes     {}", classes.join(", "))?;
    writeln!(
        out,
        "frames      every {period:.3} s, {} features, history of {}",
        network.features,
        network.body.reach()
    )?;
    channels.iter().try_for_each(|channel| writeln!(out, "channel     {channel}"))?;
    writeln!(
        out,
        "network     {} parameters, {} FLOP a step, {precision:?}",
        network.parameters(),
        network.flops()
    )?;
    let Thresholds { start, start_frames, end, end_frames, abnormal } = thresholds;
    writeln!(
        out,
        "events      start at p ≥ {start:.2} for {start_frames:?} frames, end at p < {end:.2} for {end_frames}"
    )?;
    writeln!(out, "abnormal    epistemic > {abnormal:.4}")?;
    for (name, fact) in training
        .as_object()
        .into_iter()
        .flatten()
        .filter(|fact| ["seed", "validation"].contains(&fact.0.as_str()))
    {
        writeln!(out, "{:11} {fact}", name)?;
    }
    Ok(())
}
