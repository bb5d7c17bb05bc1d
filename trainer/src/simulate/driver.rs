//! A driver who strings manoeuvres together, with ordinary driving between them.

use std::f64::consts::{PI, TAU};
use std::fmt::Write;

use onset::BACKGROUND;
use rand::RngExt;

use super::vehicle::{Intent, RATE, Vehicle};
use crate::random::{Random, normal};

/// The eight channels of Honda's HDD data set.
const HEADER: &str = "time (s),accelerator (%),steering_angle (deg),steering_speed (deg/s),speed (m/s),brake (%),left_signal,right_signal,yaw_rate (deg/s),label\n";

pub struct Driver {
    random: Random,
    vehicle: Vehicle,
    /// How hard this driver corners, brakes and accelerates.
    vigour: f64,
    /// The chance of signalling a manoeuvre.
    courtesy: f64,
    /// Scales the labelled manoeuvres alone.
    strength: f64,
    signals: [bool; 2],
    reversing: bool,
    cruising: bool,
    /// The unsteadiness of the foot and of the hands, in m/s².
    wander: [f64; 2],
    rows: usize,
    csv: String,
}

impl Driver {
    /// The CSV of a drive that lasts at least `minutes`.
    pub fn drive(mut random: Random, minutes: f64, strength: f64) -> String {
        let (vehicle, vigour, courtesy) = (
            Vehicle::new(&mut random),
            random.random_range(0.8..1.25),
            random.random_range(0.4..0.95),
        );
        let mut driver = Self {
            random,
            vehicle,
            vigour,
            courtesy,
            strength,
            signals: [false; 2],
            reversing: false,
            cruising: false,
            wander: [0.0; 2],
            rows: 0,
            csv: HEADER.into(),
        };
        if driver.random.random_bool(0.5) {
            driver.vehicle.speed = driver.between(5.0, 25.0);
        } else {
            driver.stop();
        }
        while (driver.rows as f64) < minutes * 60.0 * RATE {
            driver.cruise();
            let side = if driver.random.random_bool(0.5) { 1.0 } else { -1.0 };
            match driver.random.random_range(0..23) {
                0..6 => driver.turn(side, false),
                6..8 => driver.turn(1.0, true),
                8..13 => driver.change_lane(side),
                13..15 => driver.brake_hard(),
                15..17 => driver.accelerate_hard(),
                17..19 => driver.leave_parking_space(side),
                19 => driver.use_cruise_control(),
                _ => driver.stop(),
            }
        }
        driver.csv
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        self.random.random_range(low..high)
    }

    /// One sample, with this acceleration and curvature.
    fn sample(&mut self, acceleration: f64, curvature: f64, label: &str) {
        for (wander, size) in self.wander.iter_mut().zip([0.025, 0.018]) {
            *wander += size * f64::from(normal(&mut self.random)) - 0.03 * *wander;
        }
        let (speed, moving) = (self.vehicle.speed, f64::from(self.vehicle.speed > 0.3));
        let intent = Intent {
            acceleration: acceleration + moving * self.wander[0],
            curvature: curvature + moving * self.wander[1] / (speed * speed).max(50.0),
            signals: self.signals,
            reversing: self.reversing,
            cruising: self.cruising,
        };
        let readings =
            self.vehicle.step(intent, &mut self.random).map(|reading| (reading as f32).to_string());
        writeln!(self.csv, "{:.2},{},{label}", self.rows as f64 / RATE, readings.join(","))
            .expect("a string takes any text");
        self.rows += 1;
    }

    /// Samples for `seconds`, with the acceleration and curvature for each share of that time and speed.
    fn during(&mut self, seconds: f64, label: &str, intent: impl Fn(f64, f64) -> (f64, f64)) {
        let samples = (seconds * RATE) as usize;
        for sample in 0..samples {
            let (acceleration, curvature) =
                intent(sample as f64 / samples as f64, self.vehicle.speed);
            self.sample(acceleration, curvature, label);
        }
    }

    /// Changes speed at an everyday rate.
    fn reach(&mut self, target: f64) {
        let limit = self.vigour * self.between(0.8, 1.7);
        while (self.vehicle.speed - target).abs() > 0.8 {
            self.sample((target - self.vehicle.speed).clamp(-1.3 * limit, limit), 0.0, BACKGROUND);
        }
    }

    /// Drives on, along a road that may bend, either way in turn, by less than a turn.
    fn cruise(&mut self) {
        let target =
            self.between(3.0, 17.0) * if self.random.random_bool(0.25) { 2.3 } else { 1.0 };
        self.reach(target);
        let bends = if self.random.random_bool(0.5) { self.random.random_range(1..4) } else { 0 };
        for _ in 0..bends {
            let (lateral, angle) = (self.between(-2.0, 2.0), self.between(8.0, 38.0).to_radians());
            let bend = (lateral / (target * target)).clamp(-1.0 / 55.0, 1.0 / 55.0);
            let seconds = (2.0 * angle / (bend.abs() * target)).min(14.0);
            self.during(seconds, BACKGROUND, |share, speed| {
                (0.3 * (target - speed), bend * (PI * share).sin().powi(2))
            });
        }
        let seconds = self.between(2.0, 10.0);
        self.keep_lane(seconds, target);
    }

    /// Goes straight on, with the quick flicks of the wheel that begin as a lane change does.
    fn keep_lane(&mut self, seconds: f64, target: f64) {
        let end = self.rows + (seconds * RATE) as usize;
        while self.rows < end {
            let (flick, pause) = (self.between(0.6, 2.2), self.between(0.3, 4.0));
            let peak = self.between(-1.2, 1.2) / flick.max(1.0);
            self.during(flick + pause, BACKGROUND, |share, speed| {
                let phase = (share * (flick + pause) / flick).min(1.0);
                (0.3 * (target - speed), peak * (TAU * phase).sin() / (speed * speed).max(150.0))
            });
        }
    }

    /// Follows traffic with both feet off the pedals, and perhaps overtakes.
    fn use_cruise_control(&mut self) {
        self.reach(self.vehicle.speed.max(14.0));
        self.cruising = true;
        for _ in 0..2 {
            let (target, seconds) = (self.between(10.0, 33.0), self.between(3.0, 12.0));
            self.reach(target);
            self.keep_lane(seconds, target);
            if self.random.random_bool(0.4) {
                let side = self.between(-1.0, 1.0).signum();
                self.change_lane(side);
            }
        }
        self.cruising = false;
    }

    /// Swings out at walking pace and near full lock, forwards or backwards. A turn is named for the
    /// way that the heading moves, so backing up with the wheel to the left is a right turn.
    fn leave_parking_space(&mut self, side: f64) {
        self.stop();
        self.reversing = self.random.random_bool(0.6);
        let (radius, angle) = (self.between(4.2, 8.0), self.between(55.0, 100.0).to_radians());
        let pace = self.between(1.3, 3.0) * self.strength.sqrt();
        let lock = if self.reversing { -side / radius } else { side / radius };
        let lead = self.between(0.5, 2.5);
        self.during(lead, BACKGROUND, |share, _| (0.3, 0.2 * share * lock));
        self.during(1.5 * angle * radius / pace, turn_to(side), |share, speed| {
            let target = pace * (PI * (0.1 + 0.85 * share)).sin();
            (2.0 * (target - speed), lock * (1.5 * (PI * (0.05 + 0.9 * share)).sin()).min(1.0))
        });
        self.during(1.5, BACKGROUND, |share, _| (-1.5, 0.2 * lock * (1.0 - share)));
        self.reversing = false;
    }

    fn stop(&mut self) {
        self.reach(0.0);
        let (held, parked) = (self.between(1.0, 4.5).powi(2), self.between(-20.0, 25.0));
        // The wheel stays wherever it was left.
        let (pressure, wheel) = (self.between(0.5, 5.0), 0.2 * self.between(-1.0, 1.0).powi(3));
        self.during(held, BACKGROUND, |_, _| (-pressure, wheel));
        self.during(parked, BACKGROUND, |_, _| (0.0, wheel));
        self.during(1.0, BACKGROUND, |share, _| (0.0, wheel * (1.0 - share)));
    }

    fn signal(&mut self, side: f64) {
        let signals = self.random.random_bool(self.courtesy);
        self.signals = [signals && side > 0.0, signals && side < 0.0];
        let lead = self.between(0.3, 2.5);
        self.during(lead, BACKGROUND, |_, _| (0.0, 0.0));
    }

    fn turn(&mut self, side: f64, about: bool) {
        let (radius, angle) = if about {
            (self.between(5.0, 7.5), self.between(165.0, 190.0))
        } else {
            (self.between(9.0, 28.0), self.between(60.0, 115.0))
        };
        let target = (self.between(1.3, 3.2) * self.vigour * self.strength * radius).sqrt();
        self.reach(target + 1.5);
        self.signal(side);
        // A sine of curvature: the wheel winds on, then off. Its mean is 2/π of its peak.
        let seconds = angle.to_radians() * radius / target * PI / 2.0;
        let label = if about { "u_turn" } else { turn_to(side) };
        self.during(seconds, label, |share, speed| {
            (0.8 * (target - speed) + share * share, side * (PI * share).sin() / radius)
        });
        self.signals = [false; 2];
    }

    fn change_lane(&mut self, side: f64) {
        self.reach(self.vehicle.speed.max(10.0));
        self.signal(side);
        let seconds = self.between(3.0, 5.5) / (self.vigour * self.strength).sqrt();
        // One period of a sine of lateral acceleration moves the car sideways by peak·T²/2π.
        let peak = side * self.between(3.0, 3.8) * TAU / (seconds * seconds);
        let label = if side > 0.0 { "left_lane_change" } else { "right_lane_change" };
        self.during(seconds, label, |share, speed| {
            (0.0, peak * (TAU * share).sin() / (speed * speed))
        });
        self.signals = [false; 2];
    }

    fn brake_hard(&mut self) {
        self.reach(self.vehicle.speed.max(13.0));
        let rate = self.between(4.5, 6.5) * self.vigour.sqrt() * self.strength;
        let seconds = self.between(1.4, 3.0).min(self.vehicle.speed / rate);
        self.during(seconds, "hard_braking", |_, _| (-rate, 0.0));
    }

    /// Through one gear or several, with the foot off the pedal between them.
    fn accelerate_hard(&mut self) {
        let from = self.between(0.0, 20.0);
        self.reach(self.vehicle.speed.min(from));
        let mut rate = self.between(3.2, 5.0) * self.vigour.sqrt() * self.strength;
        loop {
            let (seconds, lateral) = (self.between(2.0, 4.0), self.between(-1.3, 1.3).powi(3));
            self.during(seconds, "hard_acceleration", |share, speed| {
                (rate, lateral * (PI * share).sin().powi(2) / (speed * speed).max(80.0))
            });
            if self.vehicle.speed > 30.0 || self.random.random_bool(0.65) {
                return;
            }
            let shift = self.between(0.3, 0.7);
            self.during(shift, "hard_acceleration", |_, _| (-0.5, 0.0));
            rate = (0.8 * rate).max(2.8);
        }
    }
}

fn turn_to(side: f64) -> &'static str {
    if side > 0.0 { "left_turn" } else { "right_turn" }
}
