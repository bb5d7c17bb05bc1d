//! A copy of the video with the results drawn on it. It has a thread of its own, and delays no result.

mod caption;
mod encoder;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::thread::JoinHandle;

use onset::{FrameResult, Manifest, Time, VIDEO_ENDINGS, is_video};
use onset_io::{Error, Result};

use crate::timeline::Timeline;
use crate::{Address, Decoder, Picture, Setup};
use caption::Caption;
use encoder::Encoder;

/// The live pictures that wait for the encoder, and the rate at which they are written.
const WAITING: usize = 30;
const LIVE_RATE: f64 = 30.0;

/// Writes the video as its results come.
pub struct Overlay {
    captions: Sender<Caption>,
    thread: JoinHandle<Result<()>>,
}

impl Overlay {
    /// Starts writing `path`. Call it before the camera is opened with `setup`. Once `stop` is set,
    /// a file's remaining pictures are left out.
    pub fn create(
        path: &Path,
        address: &Address,
        setup: &mut Setup,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        check(path, address).map_err(|cause| Error::new(path.display(), cause))?;
        let (captions, results) = channel();
        let mut film = Film { path: path.into(), encoder: None };
        let thread = if let Address::File(_) = address {
            let (address, start, stop) = (address.clone(), setup.start, stop.clone());
            std::thread::spawn(move || {
                film.copy_file(&address, start, &results, &stop).and(film.finish())
            })
        } else {
            let (viewer, pictures) = sync_channel(WAITING);
            setup.viewer = Some(viewer);
            std::thread::spawn(move || film.copy_stream(&pictures, &results).and(film.finish()))
        };
        Ok(Self { captions, thread })
    }

    /// Shows this result from its frame's end on. False if writing has failed.
    pub fn show(&self, frame: &FrameResult, manifest: &Manifest) -> bool {
        self.captions.send(Caption::of(frame, manifest)).is_ok()
    }

    /// Waits until the file is whole. The camera must have been dropped.
    pub fn finish(self) -> Result<()> {
        drop(self.captions);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn check(path: &Path, address: &Address) -> std::result::Result<(), String> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let existing = identity(path);
    match address {
        Address::File(input) if existing.is_some() && identity(input) == existing => {
            Err("the overlay would replace the video that it is drawn on".into())
        }
        _ if !is_video(path) => {
            Err(format!("an overlay's name ends in one of {}", VIDEO_ENDINGS.join(", ")))
        }
        _ if existing.is_some() => {
            Err("a file is already there; remove it, or choose another name".into())
        }
        // Nothing is left behind before the first picture has come.
        _ => File::create(path)
            .and_then(|_| std::fs::remove_file(path))
            .map_err(|error| error.to_string()),
    }
}

struct Film {
    path: Box<Path>,
    encoder: Option<Encoder>,
}

impl Film {
    /// Decodes the file a second time, so that no picture is kept while its result is computed.
    fn copy_file(
        &mut self,
        address: &Address,
        start: Time,
        results: &Receiver<Caption>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let (mut decoder, mut timeline) = (Decoder::open(address)?, Timeline::new(address, start));
        let (mut results, mut shown) = (results.iter().peekable(), None);
        // If the file is damaged, the run says so.
        while let Ok(Some(picture)) = decoder.picture()
            && !stop.load(Ordering::Relaxed)
        {
            let picture = timeline.place(picture);
            shown = std::iter::from_fn(|| results.next_if(|next| next.time <= picture.time))
                .last()
                .or(shown);
            if !self.add(picture, shown.as_ref(), decoder.rate())? {
                return Ok(());
            }
        }
        // Sensors may go on after the video.
        results.for_each(drop);
        Ok(())
    }

    fn copy_stream(
        &mut self,
        pictures: &Receiver<Arc<Picture>>,
        results: &Receiver<Caption>,
    ) -> Result<()> {
        let mut shown = None;
        for picture in pictures {
            shown = results.try_iter().last().or(shown);
            if !self.add(Arc::unwrap_or_clone(picture), shown.as_ref(), LIVE_RATE)? {
                return Ok(());
            }
        }
        results.iter().for_each(drop);
        Ok(())
    }

    /// False if the encoder has gone.
    fn add(&mut self, mut picture: Picture, caption: Option<&Caption>, rate: f64) -> Result<bool> {
        caption.into_iter().for_each(|caption| caption.draw(&mut picture));
        if let Some(encoder) = &mut self.encoder {
            return Ok(encoder.push(picture));
        }
        let encoder = Encoder::start(&self.path, picture, rate);
        self.encoder = Some(encoder.map_err(|cause| Error::new(self.path.display(), cause))?);
        Ok(true)
    }

    fn finish(&mut self) -> Result<()> {
        let finished = self.encoder.take().map_or(Ok(()), Encoder::finish);
        finished.map_err(|cause| Error::new(self.path.display(), cause))
    }
}
