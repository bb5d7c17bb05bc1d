//! The other runtimes, each on a graph from `bench/export.py`.
//!
//! A graph takes the features and then its history, which starts as zeros. It gives α, the
//! uncertainties, and then the next history.

mod onnxruntime;
mod rten;
mod tract;

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

pub use self::rten::on_one_thread;
use crate::engine::Engine;

/// The outputs before the history.
const RESULTS: usize = 2;

#[derive(Debug, Deserialize)]
#[serde(tag = "runtime")]
pub enum Peer {
    #[serde(rename = "ONNX Runtime")]
    OnnxRuntime { graph: PathBuf, library: PathBuf },
    #[serde(rename = "tract")]
    Tract { graph: PathBuf },
    #[serde(rename = "rten")]
    Rten { graph: PathBuf, prepack: bool },
}

impl Peer {
    pub fn load(&self) -> Result<Box<dyn Engine>> {
        Ok(match self {
            Peer::OnnxRuntime { graph, library } => {
                Box::new(onnxruntime::OnnxRuntime::new(graph, library)?)
            }
            Peer::Tract { graph } => Box::new(tract::Tract::new(graph)?),
            Peer::Rten { graph, prepack } => Box::new(rten::Rten::new(graph, *prepack)?),
        })
    }
}
