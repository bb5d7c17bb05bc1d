//! How a live source is named on the command line.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// A live source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `can:can0`
    Can(String),
    /// `iio:device0`, or the sensor's name, as in `iio:bmi160`.
    Iio(String),
    /// `serial:/dev/ttyUSB0@115200`
    Serial(PathBuf, u32),
    /// `udp:5005` on loopback, or `udp:0.0.0.0:5005`.
    Udp(SocketAddr),
    /// `ros:/imu/data`
    Ros(String),
}

/// A port on loopback, or an address with its port.
pub(crate) fn socket_address(text: &str) -> Option<SocketAddr> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.ok().or(text.parse().ok())
}

impl Address {
    /// `None` for a file.
    pub fn parse(input: &Path) -> Result<Option<Self>> {
        let Some((scheme, rest)) =
            input.to_str().and_then(|text| text.split_once(':')).filter(|_| !input.exists())
        else {
            return Ok(None);
        };
        let (address, example) = match scheme {
            // The rest is left out, since it may hold a password.
            _ if scheme == "gst" || rest.starts_with("//") => {
                return Err(Error::new(
                    format!("{scheme}:…"),
                    "a URL or a pipeline is read only as a model's camera",
                ));
            }
            "can" => (Some(Self::Can(rest.into())), "can:can0"),
            "iio" => (Some(Self::Iio(rest.into())), "iio:device0"),
            "serial" => {
                let (port, speed) = rest.rsplit_once('@').unwrap_or((rest, "115200"));
                let speed = speed.parse().ok().filter(|&speed| speed > 0);
                (speed.map(|speed| Self::Serial(port.into(), speed)), "serial:/dev/ttyUSB0@115200")
            }
            "udp" => (socket_address(rest).map(Self::Udp), "udp:5005 or udp:0.0.0.0:5005"),
            "ros" => (rest.starts_with('/').then(|| Self::Ros(rest.into())), "ros:/imu/data"),
            _ => return Ok(None),
        };
        let address = address.filter(|_| !rest.is_empty());
        address
            .map(Some)
            .ok_or_else(|| Error::new(input.display(), format!("write it as in {example}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Can(interface) => write!(f, "can:{interface}"),
            Self::Iio(device) => write!(f, "iio:{device}"),
            Self::Serial(port, _) => write!(f, "serial:{}", port.display()),
            Self::Udp(address) => write!(f, "udp:{address}"),
            Self::Ros(topic) => write!(f, "ros:{topic}"),
        }
    }
}
