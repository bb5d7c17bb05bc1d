//! Conversion between the units that vehicles and IMUs report in.

use std::f64::consts::PI;

/// `value * factor + offset`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    /// What to multiply by.
    pub factor: f64,
    /// What to add then.
    pub offset: f64,
}

impl Conversion {
    /// `value` in the other unit.
    #[inline]
    pub fn apply(&self, value: f64) -> f64 {
        value * self.factor + self.offset
    }
}

/// A unit's spellings, its quantity, and its size and zero in that quantity's first unit.
const UNITS: &[(&[&str], &str, f64, f64)] = &[
    (&["m/s", "mps", "ms-1"], "speed", 1.0, 0.0),
    (&["km/h", "kph", "kmh", "kmph"], "speed", 1.0 / 3.6, 0.0),
    (&["mph", "mi/h"], "speed", 0.44704, 0.0),
    (&["kn", "knot", "knots"], "speed", 1852.0 / 3600.0, 0.0),
    (&["m/s2", "m/s/s", "ms-2", "mps2"], "acceleration", 1.0, 0.0),
    (&["g"], "acceleration", 9.80665, 0.0),
    (&["mg"], "acceleration", 0.00980665, 0.0),
    (&["rad", "radians"], "angle", 1.0, 0.0),
    (&["deg", "°", "degree", "degrees"], "angle", PI / 180.0, 0.0),
    (&["rad/s", "rad/sec"], "turn rate", 1.0, 0.0),
    (&["deg/s", "°/s", "deg/sec", "dps"], "turn rate", PI / 180.0, 0.0),
    (&["rpm", "1/min"], "turn rate", PI / 30.0, 0.0),
    (&["m"], "length", 1.0, 0.0),
    (&["mm"], "length", 1e-3, 0.0),
    (&["cm"], "length", 1e-2, 0.0),
    (&["km"], "length", 1e3, 0.0),
    (&["ft"], "length", 0.3048, 0.0),
    (&["pa"], "pressure", 1.0, 0.0),
    (&["hpa", "mbar"], "pressure", 1e2, 0.0),
    (&["kpa"], "pressure", 1e3, 0.0),
    (&["bar"], "pressure", 1e5, 0.0),
    (&["psi"], "pressure", 6_894.757_293_168, 0.0),
    (&["k"], "temperature", 1.0, 0.0),
    (&["°c", "degc", "c"], "temperature", 1.0, 273.15),
    (&["°f", "degf", "f"], "temperature", 5.0 / 9.0, 459.67 * 5.0 / 9.0),
    (&["a"], "current", 1.0, 0.0),
    (&["ma"], "current", 1e-3, 0.0),
    (&["v"], "voltage", 1.0, 0.0),
    (&["mv"], "voltage", 1e-3, 0.0),
    (&["ut", "µt", "μt"], "magnetic field", 1.0, 0.0),
    (&["gauss"], "magnetic field", 100.0, 0.0),
    (&["%", "percent", "pct"], "share", 1.0, 0.0),
];

/// How to turn values in `from` into `to`. If either is unstated they are taken to agree.
/// `None` if they measure different things, or differ and are not known.
pub fn conversion(from: Option<&str>, to: Option<&str>) -> Option<Conversion> {
    let spelling = |unit: &str| unit.to_lowercase().replace([' ', '^'], "").replace('²', "2");
    let (from, to) = match (from.map(spelling), to.map(spelling)) {
        (Some(from), Some(to)) if from != to => (from, to),
        _ => return Some(Conversion { factor: 1.0, offset: 0.0 }),
    };
    let find = |unit: String| UNITS.iter().find(|known| known.0.contains(&unit.as_str()));
    let (from, to) = (find(from)?, find(to)?);
    (from.1 == to.1).then(|| Conversion { factor: from.2 / to.2, offset: (from.3 - to.3) / to.2 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(value: f64, from: &str, to: &str) -> Option<f32> {
        conversion(Some(from), Some(to)).map(|c| c.apply(value) as f32)
    }

    #[test]
    fn like_units_convert_and_others_conflict() {
        assert_eq!(convert(36.0, "KPH", "m/s"), Some(10.0));
        assert_eq!(convert(1.0, "g", "m/s²"), Some(9.80665));
        assert_eq!(convert(212.0, "°F", "degC"), Some(100.0));
        assert_eq!(convert(3.0, "counts", "Counts"), Some(3.0));
        assert_eq!(convert(1.0, "deg", "deg/s"), None);
        assert_eq!(convert(1.0, "counts", "g"), None);
    }
}
