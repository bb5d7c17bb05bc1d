//! Both programs with the video feature, on generated video.

mod clips;
mod features;
mod files;
mod live;
#[path = "../end_to_end/programs.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod programs;
mod rtsp;
