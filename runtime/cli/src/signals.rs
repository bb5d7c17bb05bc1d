//! `onset signals`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use onset::Bundle;
use onset_io::{Census, Pace, draft_profile};
use serde_json::json;

use crate::inputs::{self, Inputs};
use crate::{stop, tell};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Print a profile to start from, for this bundle's channels or with none for every signal
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["json", "profile"])]
    draft: Option<Option<PathBuf>>,
    /// How long to listen to a live source
    #[arg(long, default_value = "10", value_parser = inputs::positive)]
    seconds: f64,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { inputs, draft, seconds, json }: Arguments) -> Result<()> {
    let stop = stop::on_signals()?;
    let model = draft.as_ref().and_then(Option::as_ref).map(Bundle::open).transpose()?;
    let mut reader = inputs.open(&[], &inputs.options(&stop)?)?;
    reader.notes().iter().for_each(|note| tell("note", note));
    let census = Census::of(&mut reader, inputs::until(&stop, Some(seconds)))?;
    reader.warnings().iter().for_each(|warning| tell("warning", warning));
    let mut tallies: Vec<_> = census.tallies.iter().filter(|tally| tally.samples > 0).collect();
    ensure!(!tallies.is_empty(), "{}: found no signals", inputs.names());
    tallies.sort_by_key(|tally| &tally.signal.name);

    let mut out = BufWriter::new(io::stdout().lock());
    if draft.is_some() {
        let channels = model.as_ref().map(|model| &model.manifest().channels[..]);
        out.write_all(draft_profile(&census, channels, &inputs.dbc).as_bytes())?;
        return Ok(out.flush()?);
    }
    let width = tallies.iter().map(|tally| tally.signal.name.chars().count()).fold(6, usize::max);
    if !json {
        writeln!(
            out,
            "{:width$}  {:>9}  {:>9}  {:>12}  {:>12}  unit",
            "signal", "samples", "Hz", "lowest", "highest"
        )?;
    }
    for tally in tallies {
        let (signal, samples, [lowest, highest]) = (&tally.signal, tally.samples, tally.range);
        let Pace { rate, is_irregular } = Pace::of(tally.steps.clone());
        if json {
            let line = json!({
                "name": signal.name, "unit": signal.unit, "samples": samples, "rate": rate,
                "on_change": is_irregular, "min": lowest, "max": highest,
            });
            writeln!(out, "{line}")?;
        } else {
            let rate = if is_irregular { "on change".into() } else { format!("{rate:.1}") };
            let [name, unit] = [&signal.name[..], signal.unit.as_deref().unwrap_or_default()]
                .map(|text| text.replace(char::is_control, " "));
            let [lowest, highest] = [lowest, highest].map(|limit| {
                format!("{limit:.4}").trim_end_matches('0').trim_end_matches('.').to_owned()
            });
            writeln!(
                out,
                "{}",
                format!(
                    "{name:width$}  {samples:9}  {rate:>9}  {lowest:>12}  {highest:>12}  {unit}"
                )
                .trim_end()
            )?;
        }
    }
    Ok(out.flush()?)
}
