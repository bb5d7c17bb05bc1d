//! `onset run` and `onset serve` under stress. See docs/stress.md.

mod bus;
mod drive;
mod endurance;
mod overload;
mod panics;
mod program;
mod readers;

/// The number in this environment variable, which makes a test longer.
fn setting(name: &str, usual: f64) -> f64 {
    std::env::var(name).map_or(usual, |text| text.parse().expect(name))
}
