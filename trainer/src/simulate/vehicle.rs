//! A car and its sensors: a single-track model with understeer, and first-order lags.

use rand::RngExt;

use crate::random::{Random, normal};

/// Samples a second.
pub const RATE: f64 = 20.0;
const STEP: f64 = 1.0 / RATE;

/// What the driver wants.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intent {
    /// m/s²
    pub acceleration: f64,
    /// 1/m, to the left.
    pub curvature: f64,
    /// The left and right turn signals.
    pub signals: [bool; 2],
}

pub struct Vehicle {
    wheelbase: f64,
    steering_ratio: f64,
    /// Extra wheel angle for each m/s² of lateral acceleration, in radians.
    understeer: f64,
    /// m/s² at full pedal.
    engine: f64,
    brakes: f64,
    /// The sensors' offsets: steering in degrees, and yaw rate in degrees a second.
    offsets: [f64; 2],
    noise: f64,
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
            steering_ratio: random.random_range(12.5..18.0),
            understeer: random.random_range(0.001..0.005),
            engine: random.random_range(4.5..7.0),
            brakes: random.random_range(9.0..14.0),
            offsets: [2.0 * f64::from(normal(random)), 0.3 * f64::from(normal(random))],
            noise: random.random_range(0.2..1.5),
            speed: 0.0,
            acceleration: 0.0,
            wheels: 0.0,
            yaw_rate: 0.0,
            slope: 0.0,
        }
    }

    /// Moves on by one sample, and returns the readings of the channels, in the header's order.
    pub fn step(&mut self, intent: Intent, random: &mut Random) -> [f64; 8] {
        let mut noise = |size: f64| size * f64::from(normal(random));
        let moving = f64::from(self.speed > 0.05);
        self.slope += noise(0.01) - 0.002 * self.slope;
        approach(&mut self.acceleration, intent.acceleration, 0.25);
        self.speed = (self.speed + self.acceleration * STEP).max(0.0);
        let force =
            self.acceleration + moving * (0.15 + 0.0004 * self.speed * self.speed + self.slope);
        let accelerator = (100.0 * force / self.engine).clamp(0.0, 100.0);
        // Engine braking covers the first part of a deceleration.
        let brake = (-100.0 * (force + 0.4) / self.brakes).clamp(0.0, 100.0);

        // δ = κ·(L + K·v²)
        let length = self.wheelbase + self.understeer * self.speed * self.speed;
        let before = self.wheels;
        approach(&mut self.wheels, (intent.curvature * length).clamp(-0.6, 0.6), 0.15);
        approach(&mut self.yaw_rate, self.speed * self.wheels / length, 0.12);
        let hand = |angle: f64| angle.to_degrees() * self.steering_ratio;

        let rounded = |value: f64, step: f64| (value / step).round() * step + 0.0;
        [
            rounded(accelerator, 0.5),
            rounded(hand(self.wheels) + self.offsets[0] + moving * noise(0.2 * self.noise), 0.1),
            rounded(hand(self.wheels - before) * RATE + moving * noise(1.5 * self.noise), 1.0),
            rounded(self.speed + moving * noise(0.02 * self.noise), 0.01).max(0.0),
            rounded(brake, 0.5),
            intent.signals[0].into(),
            intent.signals[1].into(),
            rounded(
                self.yaw_rate.to_degrees() + self.offsets[1] + moving * noise(0.25 * self.noise),
                0.1,
            ),
        ]
    }
}
