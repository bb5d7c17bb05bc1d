//! Where results can go besides a terminal: a CAN bus, an MCAP file, Prometheus and ROS 2.

pub mod can;
mod mcap;
mod metrics;
mod status;

#[cfg(feature = "ros")]
pub use crate::ros::dds::Publisher;
pub use mcap::Mcap;
pub use metrics::Metrics;
pub use status::Status;

use onset::{Manifest, Output};

use crate::{Format, Printer};

/// The line that `onset run` prints for `output`, without its end.
pub fn line(manifest: &Manifest, output: Output, format: Format) -> String {
    traced_line(manifest, output, format, None)
}

/// As [`line`], with the `bundle` that gave it if it is JSON.
pub fn traced_line(
    manifest: &Manifest,
    output: Output,
    format: Format,
    bundle: Option<&str>,
) -> String {
    let mut line = Vec::new();
    let mut printer = Printer::new(manifest, format, &mut line).of_bundle(bundle);
    let written = match output {
        Output::Frame(frame) => printer.frame(frame),
        Output::Event(event) => printer.event(event, &[]),
    };
    written.expect("a vector takes any bytes");
    String::from_utf8_lossy(line.trim_ascii()).into()
}
