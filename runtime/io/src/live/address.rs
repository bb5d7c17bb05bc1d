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
            "can" => (Some(Self::Can(rest.into())), "can:can0"),
            "iio" => (Some(Self::Iio(rest.into())), "iio:device0"),
            "serial" => {
                let (port, speed) = rest.rsplit_once('@').unwrap_or((rest, "115200"));
                let speed = speed.parse().ok().filter(|&speed| speed > 0);
                (speed.map(|speed| Self::Serial(port.into(), speed)), "serial:/dev/ttyUSB0@115200")
            }
            "udp" => {
                let on_loopback = rest.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
                (
                    on_loopback.ok().or(rest.parse().ok()).map(Self::Udp),
                    "udp:5005 or udp:0.0.0.0:5005",
                )
            }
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
        }
    }
}
