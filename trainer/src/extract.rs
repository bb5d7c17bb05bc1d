//! `onset-train extract`: standardised frames in the research layout, so that other models can be
//! trained on exactly what Onset is. A video's streams are written as they are, each in its folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use npyz::WriterBuilder;
use onset::features::Group;
use serde_json::json;

use crate::batch::{Sampler, Standard};
use crate::data::{Backbone, Dataset, Label, Part, Recipe, Stretch, VehicleFiles};
use crate::random::generator;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of recordings, or a TOML recipe
    data: PathBuf,
    #[command(flatten)]
    vehicle: VehicleFiles,
    #[command(flatten)]
    backbone: Backbone,
    /// Frames a second [default: the recipe's, or 5]
    #[arg(long)]
    fps: Option<f64>,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Also write about this many augmented training frames, in chunks
    #[arg(long, default_value_t = 0, value_name = "FRAMES")]
    augmented: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(
    Arguments { data, vehicle, backbone, fps, out, augmented, seed }: Arguments,
) -> Result<()> {
    ensure!(
        fs::read_dir(&out).map_or(true, |mut files| files.next().is_none()),
        "{}: the folder is not empty",
        out.display()
    );
    let mut recipe = Recipe::load(&data, &vehicle)?;
    recipe.set_backbone(&backbone);
    recipe.fps = fps.or(recipe.fps);
    let data = Dataset::for_extraction(&recipe)?;
    let sampler = Sampler::new(&data, Standard::fit(&data)?, true, onset::HISTORY).labelled();
    ensure!(
        augmented == 0 || sampler.frame_count() > 0,
        "no training frame has a label to augment"
    );
    let (features, classes) = (data.feature_count(), data.classes.names.len());

    // The layout's first column is the background, and frames that are not scored are ambiguous.
    let mut names: Vec<&str> = data.classes.names.iter().map(String::as_str).collect();
    let shift = usize::from(data.classes.background().is_none());
    names.splice(..0, [onset::BACKGROUND; 1][..shift].iter().copied());
    names.push("Ambiguous");
    let target = |&label: &Label| {
        let (mut row, classes) = (vec![0.0; names.len()], data.classes.of(label));
        classes.iter().for_each(|class| row[class + shift] = 1.0);
        row[names.len() - 1] = f32::from(classes.is_empty());
        row
    };
    let mut info = json!({ "class_names": names });
    let mut taken = BTreeSet::new();
    for part in Part::ALL {
        let mut sessions = Vec::new();
        for (at, stretch) in data.part(part).into_iter().enumerate() {
            let mut session = format!("{}_{at:04}", part.name());
            let mut frames = stretch.features(0..stretch.len(), &mut data.extractor(), features)?;
            if data.footage.is_some() {
                session = name_after_video(stretch, &mut taken);
                save_streams(&data, &frames, &out, &session)?;
                if data.channels.len() > 1 {
                    // Beside sensors, `onset run` must know which frame the first row is.
                    let start = onset::seconds(stretch.times[0] - data.framing.period / 2);
                    fs::write(
                        out.join(format!("{}/{session}.start", data.features.streams()[0].0)),
                        start.to_string(),
                    )?;
                }
            } else {
                sampler.standard.apply(&mut frames);
                save(&out.join(format!("features/{session}.npy")), &frames, features)?;
            }
            save(
                &out.join(format!("target_perframe/{session}.npy")),
                &stretch.labels.iter().flat_map(target).collect::<Vec<_>>(),
                names.len(),
            )?;
            sessions.push(session);
        }
        info[format!("{}_session_set", part.name())] = sessions.into();
    }
    fs::write(out.join("data_info.json"), serde_json::to_vec_pretty(&info)?)?;

    let (mut frames, mut targets, mut real, mut random) =
        (Vec::new(), Vec::new(), Vec::new(), generator(seed, "extract", 0));
    while real.len() < augmented {
        let batch = sampler.draw(1.0, &mut random)?;
        frames.extend(batch.frames);
        targets.extend(batch.targets);
        real.extend(batch.real);
    }
    let arrays = [("features", frames, features), ("targets", targets, classes), ("real", real, 1)];
    arrays.iter().filter(|_| augmented > 0).try_for_each(|(name, values, columns)| {
        save(&out.join(format!("augmented/{name}.npy")), values, *columns)
    })
}

/// The video's path without its ending, as one name that is not yet `taken`.
fn name_after_video(stretch: &Stretch, taken: &mut BTreeSet<String>) -> String {
    let name = Path::new(&stretch.recording).with_extension("").to_string_lossy().replace('/', "_");
    let mut names = [name.clone()].into_iter().chain((2..).map(|copy| format!("{name}_{copy}")));
    names.find(|name| taken.insert(name.clone())).expect("the names never end")
}

/// Writes each of a camera's streams to its folder, and any other features to `sensors`.
fn save_streams(data: &Dataset, frames: &[f32], out: &Path, session: &str) -> Result<()> {
    let (count, streams) = (data.feature_count(), data.features.stream_range(&data.channels));
    let mut groups = data.features.groups(&data.channels);
    groups.retain(|group| streams.contains(&group.features[0]));
    let others = (0..count).filter(|at| !streams.contains(at)).collect();
    groups.push(Group { name: "sensors".into(), features: others });
    for Group { name, features } in groups.iter().filter(|group| !group.features.is_empty()) {
        let values: Vec<f32> =
            frames.chunks(count).flat_map(|row| features.iter().map(|&at| row[at])).collect();
        save(&out.join(name).join(format!("{session}.npy")), &values, features.len())?;
    }
    Ok(())
}

fn save(path: &Path, values: &[f32], columns: usize) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let options = npyz::WriteOptions::<f32>::new()
            .default_dtype()
            .shape(&[(values.len() / columns) as u64, columns as u64]);
        let mut writer = options.writer(BufWriter::new(fs::File::create(path)?)).begin_nd()?;
        writer.extend(values.iter().copied())?;
        writer.finish()
    };
    write().with_context(|| path.display().to_string())
}
