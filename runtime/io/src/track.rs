//! One file of a recording, with its columns bound to a model's channels.

use onset::{Channel, Input, Time, seconds};

use crate::csv::{Next, Table};
use crate::units::{Conversion, conversion};
use crate::{Error, Result};

struct Binding {
    column: usize,
    channel: u16,
    conversion: Conversion,
    samples: u64,
}

pub(crate) struct Track {
    pub table: Table,
    /// Whether the table is at a row that has not been given yet.
    pub next: Next,
    bindings: Vec<Binding>,
}

impl Track {
    /// Finds each channel's column among `tables`. Returns the tables that have any, and the optional
    /// channels that none has.
    pub fn bind(tables: Vec<Table>, channels: &[Channel]) -> Result<(Vec<Self>, Vec<&str>)> {
        let files = tables.iter().map(Table::name).collect::<Vec<_>>().join(", ");
        let mut columns = Vec::new();
        for (index, table) in tables.iter().enumerate() {
            columns.extend(table.signals().map(|(position, column)| (index, position, column)));
        }
        let mut tracks: Vec<_> = tables
            .into_iter()
            .map(|table| Self { table, next: Next::Pending, bindings: Vec::new() })
            .collect();
        let (mut missing, mut absent) = (Vec::new(), Vec::new());
        for (channel, Channel { name, unit, optional, .. }) in (0..).zip(channels) {
            let mut found = columns.iter().filter(|(.., column)| column.is(name));
            let Some((track, position, column)) = found.next() else {
                if *optional { &mut absent } else { &mut missing }.push(name.as_str());
                continue;
            };
            if found.next().is_some() {
                return Err(Error::new(
                    files,
                    format!("channel {name:?} is there twice, in what should be one recording"),
                ));
            }
            let Self { table, bindings, .. } = &mut tracks[*track];
            let Some(conversion) = conversion(column.unit.as_deref(), unit.as_deref()) else {
                let [from, to] =
                    [&column.unit, unit].map(|unit| unit.as_deref().unwrap_or_default());
                let hint = if from.contains(char::REPLACEMENT_CHARACTER) {
                    "; save the file as UTF-8"
                } else {
                    ""
                };
                return Err(Error::new(
                    table.name(),
                    format!("{name:?} is in {from:?}, which does not convert to {to:?}{hint}"),
                ));
            };
            table.require(*position);
            bindings.push(Binding { column: *position, channel, conversion, samples: 0 });
        }
        tracks.retain(|track| !track.bindings.is_empty());
        if !missing.is_empty() || tracks.is_empty() {
            let found: Vec<_> = columns.iter().map(|(.., column)| &column.name).take(50).collect();
            let missing = if missing.is_empty() { absent } else { missing };
            return Err(Error::new(
                files,
                format!("missing the channels {missing:?}; found {found:?}"),
            ));
        }
        Ok((tracks, absent))
    }

    /// Appends the row's samples, all or none. A row that has none still tells the time.
    #[inline]
    pub fn give(&mut self, batch: &mut Vec<Input>) -> Result<()> {
        let (time, before) = (self.table.time(), batch.len());
        self.next = Next::Pending;
        for Binding { column, channel, conversion, samples } in &mut self.bindings {
            if let Some(value) =
                self.table.sheet().number(*column).inspect_err(|_| batch.truncate(before))?
            {
                batch.push(Input::Sample {
                    time,
                    channel: *channel,
                    value: (value * conversion.factor + conversion.offset) as f32,
                });
                *samples += 1;
            }
        }
        if batch.len() == before {
            batch.push(Input::Tick(time));
        }
        Ok(())
    }

    /// Names the periodic channels that came at less than half their rate in training, over `duration`.
    pub fn slow_channels(&self, channels: &[Channel], duration: Time) -> Option<String> {
        let describe = |binding: &Binding| {
            let (channel, rate) = (
                &channels[usize::from(binding.channel)],
                binding.samples as f64 / seconds(duration),
            );
            let is_slow =
                channel.timeout.is_some() && binding.samples >= 10 && rate < 0.45 * channel.rate;
            is_slow.then(|| format!("{} at {rate:.1} Hz, not {:.1}", channel.name, channel.rate))
        };
        let slow: Vec<_> = self.bindings.iter().filter_map(describe).collect();
        (!slow.is_empty()).then(|| {
            format!(
                "{}: channels came more slowly than in training: {}",
                self.table.name(),
                slow.join(", ")
            )
        })
    }
}
