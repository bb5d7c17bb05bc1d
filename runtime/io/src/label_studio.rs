//! Label Studio's time-series tasks: labels come from its export, and detections go to it as suggestions.

use std::path::Path;

use onset::{Change, Event, Time, seconds};
use serde_json::{Value, json};

use crate::{Error, Result, read_text};

const LABELS: &str = "timeserieslabels";

/// One task of an export that someone has labelled.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// The file's name as it was uploaded, and as Label Studio stored it, likeliest first.
    pub names: Vec<String>,
    /// Each region's start and end, as they are written, and its label.
    pub regions: Vec<([String; 2], String)>,
    /// The export and the task's number, for messages.
    pub place: String,
}

/// The labelled tasks of a JSON or JSON-MIN export. Suggestions that nobody accepted are not labels.
pub fn read(path: &Path) -> Result<Vec<Task>> {
    let fail = |cause: &dyn std::fmt::Display| Error::new(path.display(), cause);
    let export: Value = serde_json::from_str(&read_text(path).map_err(|error| fail(&error))?)
        .map_err(|error| fail(&error))?;
    let tasks = export
        .as_array()
        .ok_or_else(|| fail(&"it is not a Label Studio export, which is a list of tasks"))?;
    let mut labelled = Vec::new();
    for (at, task) in tasks.iter().enumerate() {
        let place =
            format!("{}, task {}", path.display(), task["id"].as_u64().unwrap_or(at as u64 + 1));
        let data =
            task.get("data").unwrap_or(task).as_object().into_iter().flat_map(|data| data.values());
        let values = match task["annotations"].as_array() {
            Some(annotations) => {
                match chosen(annotations).map_err(|cause| Error::new(&place, cause))? {
                    Some(annotation) => {
                        list(&annotation["result"]).map(|result| &result["value"]).collect()
                    }
                    None => continue,
                }
            }
            None if task.get("annotation_id").is_some_and(|id| id != "") => {
                data.clone().flat_map(list).collect()
            }
            None => match data.clone().flat_map(list).collect::<Vec<_>>() {
                values if values.iter().any(|value| value.get(LABELS).is_some()) => values,
                _ => continue,
            },
        };
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let regions = values.into_iter().flat_map(|value| {
            list(&value[LABELS])
                .map(|label| ([text(&value["start"]), text(&value["end"])], text(label)))
        });
        let files = task
            .get("file_upload")
            .into_iter()
            .chain(data)
            .filter_map(Value::as_str)
            .filter(|text| text.contains('.'));
        labelled.push(Task {
            names: files.flat_map(names).collect(),
            regions: regions.collect(),
            place,
        });
    }
    Ok(labelled)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The task's one annotation, or the one that is marked as the ground truth.
fn chosen(annotations: &[Value]) -> std::result::Result<Option<&Value>, &'static str> {
    let done: Vec<_> =
        annotations.iter().filter(|annotation| annotation["was_cancelled"] != true).collect();
    let truths: Vec<_> =
        done.iter().filter(|annotation| annotation["ground_truth"] == true).collect();
    match (&done[..], &truths[..]) {
        ([], _) => Ok(None),
        ([one], _) | (_, &[one]) => Ok(Some(one)),
        _ => Err("it has several annotations; keep one, or mark one as the ground truth"),
    }
}

/// What the file at `url` may be called: its path, then its name, each without an extension.
fn names(url: &str) -> Vec<String> {
    let path = url
        .split_once("?d=")
        .map_or_else(|| url.split('?').next().unwrap_or(url), |(_, path)| path);
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let path = path.rsplit_once('.').map_or(&path[..], |(stem, _)| stem);
    let mut names: Vec<String> = std::iter::once(path)
        .chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]))
        .map(Into::into)
        .collect();
    // An upload gets eight hexadecimal digits before its name.
    let uploaded = names
        .last()
        .and_then(|name| name.split_once('-'))
        .filter(|(mark, _)| mark.len() == 8 && mark.bytes().all(|byte| byte.is_ascii_hexdigit()));
    names.extend(uploaded.map(|(_, name)| name.to_owned()));
    names
}

/// Gathers a run's actions into a task to import.
#[derive(Debug, Default)]
pub struct Suggestions {
    open: Option<(Time, f64)>,
    results: Vec<Value>,
}

impl Suggestions {
    /// Takes an event of a model with these classes.
    pub fn add(&mut self, event: &Event, classes: &[String]) {
        match (&event.change, self.open) {
            (&Change::Start { confidence, .. }, _) => self.open = Some((event.time, confidence)),
            (&Change::End { class, .. }, Some((start, confidence))) => self.results.push(json!({
                "id": format!("onset{}", self.results.len()),
                "from_name": "label",
                "to_name": "ts",
                "type": LABELS,
                "score": confidence as f32,
                "value": {"start": seconds(start), "end": seconds(event.time), "instant": false, LABELS: [classes[class]]},
            })),
            _ => {}
        }
    }

    /// The tasks to import, for the CSV that Label Studio finds at `url`.
    pub fn tasks(self, url: &str, model: &str) -> Value {
        json!([{"data": {"csv": url}, "predictions": [{"model_version": model, "result": self.results}]}])
    }
}
