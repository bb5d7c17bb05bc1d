//! A car: a single-track model with understeer, and first-order lags.

use rand::RngExt;

use super::sensors::{Motion, Sensors};
use crate::random::{Random, normal};

/// Samples a second.
pub const RATE: f64 = 20.0;
const STEP: f64 = 1.0 / RATE;

/// What the driver wants.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intent {
    /// m/s², in the direction of travel.
    pub acceleration: f64,
    /// 1/m, with the wheels to the left.
    pub curvature: f64,
    /// The left and right turn signals.
    pub signals: [bool; 2],
    pub reversing: bool,
    /// Whether cruise control drives, so that both pedals rest.
    pub cruising: bool,
}

pub struct Vehicle {
    wheelbase: f64,
    steering_ratio: f64,
    /// Extra wheel angle for each m/s² of lateral acceleration, in radians.
    understeer: f64,
    /// m/s² at full pedal, from rest.
    engine: f64,
    brakes: f64,
    /// The accelerator's travel is the share of the engine's force to this power, past its play.
    pedal_curve: f64,
    pedal_play: f64,
    /// Deceleration with both pedals up.
    engine_braking: f64,
    sensors: Sensors,
    /// m/s, never negative.
    pub speed: f64,
    acceleration: f64,
    /// The road wheels' angle and the yaw rate, in radians.
    wheels: f64,
    yaw_rate: f64,
    /// The road's slope, in m/s².
    slope: f64,
}

fn approach(value: &mut f64, target: f64, lag: f64) {
    *value += (target - *value) * STEP / (lag + STEP);
}

impl Vehicle {
    pub fn new(random: &mut Random) -> Self {
        Self {
            wheelbase: random.random_range(2.5..3.1),
            steering_ratio: random.random_range(12.0..18.0),
            understeer: random.random_range(0.001..0.005),
            engine: random.random_range(4.5..10.0),
            brakes: random.random_range(9.0..20.0),
            pedal_curve: random.random_range(0.8..1.7),
            pedal_play: random.random_range(0.0..0.1),
            engine_braking: random.random_range(0.2..0.8),
            sensors: Sensors::new(random),
            speed: 0.0,
            acceleration: 0.0,
            wheels: 0.0,
            yaw_rate: 0.0,
            slope: 0.0,
        }
    }

    /// Moves on by one sample, and returns the readings of the channels, in the header's order.
    pub fn step(&mut self, intent: Intent, random: &mut Random) -> [f64; 8] {
        let moving = f64::from(self.speed > 0.05);
        self.slope += 0.015 * f64::from(normal(random)) - 0.002 * self.slope;
        approach(&mut self.acceleration, intent.acceleration, 0.25);
        self.speed = (self.speed + self.acceleration * STEP).max(0.0);
        let force =
            self.acceleration + moving * (0.15 + 0.0004 * self.speed * self.speed + self.slope);
        // Higher gears pull less.
        let share = (force * (1.0 + self.speed / 60.0) / self.engine).clamp(0.0, 1.0);
        let play = self.pedal_play * (20.0 * share).min(1.0);
        let on_pedals = f64::from(!intent.cruising);

        // δ = κ·(L + K·v²)
        let length = self.wheelbase + self.understeer * self.speed * self.speed;
        let velocity = if intent.reversing { -self.speed } else { self.speed };
        let before = self.wheels;
        approach(&mut self.wheels, (intent.curvature * length).clamp(-0.62, 0.62), 0.15);
        approach(&mut self.yaw_rate, velocity * self.wheels / length, 0.12);
        let hand = |angle: f64| angle.to_degrees() * self.steering_ratio;

        let motion = Motion {
            accelerator: on_pedals * (play + (1.0 - play) * share.powf(self.pedal_curve)),
            brake: on_pedals * (-(force + self.engine_braking) / self.brakes).clamp(0.0, 1.0),
            steering_angle: hand(self.wheels),
            steering_speed: hand(self.wheels - before) * RATE,
            velocity,
            yaw_rate: self.yaw_rate.to_degrees(),
            signals: intent.signals,
        };
        self.sensors.read(motion, random)
    }
}
