//! `onset-train extract`: standardised frames in the research layout, so that other models can be
//! trained on exactly what Onset is.

use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use npyz::WriterBuilder;
use serde_json::json;

use crate::batch::{Sampler, Standard};
use crate::data::{Dataset, Label, Part, Recipe, VehicleFiles};
use crate::random::generator;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of recordings, or a TOML recipe
    data: PathBuf,
    #[command(flatten)]
    vehicle: VehicleFiles,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Also write about this many augmented training frames, in chunks
    #[arg(long, default_value_t = 0, value_name = "FRAMES")]
    augmented: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(Arguments { data, vehicle, out, augmented, seed }: Arguments) -> Result<()> {
    ensure!(
        fs::read_dir(&out).map_or(true, |mut files| files.next().is_none()),
        "{}: the folder is not empty",
        out.display()
    );
    let data = Dataset::for_training(&Recipe::load(&data, &vehicle)?)?;
    let sampler = Sampler::new(&data, Standard::fit(&data)?, true, onset::HISTORY).labelled();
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
    for part in Part::ALL {
        let mut sessions = Vec::new();
        for (at, stretch) in data.part(part).into_iter().enumerate() {
            let session = format!("{}_{at:04}", part.name());
            let mut frames = stretch.features(0..stretch.len(), &mut data.extractor(), features)?;
            sampler.standard.apply(&mut frames);
            save(&out.join(format!("features/{session}.npy")), &frames, features)?;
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
