//! What a car's bus says of its motion: coarse steps, offsets, noise and the odd spike.

use rand::RngExt;

use crate::random::{Random, normal};

/// The true state. Pedals are shares of their travel, and angles are degrees.
pub struct Motion {
    pub accelerator: f64,
    pub brake: f64,
    pub steering_angle: f64,
    pub steering_speed: f64,
    pub velocity: f64,
    pub yaw_rate: f64,
    pub signals: [bool; 2],
}

pub struct Sensors {
    /// The offsets and the steps of the steering angle and of the yaw rate.
    offsets: [f64; 2],
    steps: [f64; 2],
    noise: f64,
    /// Most cars report how fast the wheels turn, and not which way.
    speed_has_sign: bool,
    /// The chance that a sample of the speed or the brake jumps.
    spikes: f64,
    /// A wheel that is nudged moves in short bursts, which only its speed's sensor resolves.
    nudge: f64,
    /// The chance of a nudge in a sample, and the noise of that sensor between them.
    nudges: f64,
    nudge_noise: f64,
}

impl Sensors {
    pub fn new(random: &mut Random) -> Self {
        let steering_step = [0.1, 0.1, 0.5, 1.0, 1.5][random.random_range(0..5)];
        Self {
            offsets: [2.0, 0.35].map(|size| size * f64::from(normal(random))),
            steps: [steering_step, random.random_range(0.05..0.3)],
            noise: random.random_range(0.1..1.5),
            speed_has_sign: random.random_bool(0.3),
            spikes: if random.random_bool(0.3) { 0.004 } else { 0.0 },
            nudge: 0.0,
            nudges: random.random_range(0.005..0.06),
            nudge_noise: random.random_range(-1.0..1.5_f64).max(0.0),
        }
    }

    /// The readings of the channels, in the header's order.
    pub fn read(&mut self, motion: Motion, random: &mut Random) -> [f64; 8] {
        let moving = f64::from(motion.velocity.abs() > 0.05);
        let [nudged, speed_jumps, brake_jumps] = [self.nudges, self.spikes, self.spikes]
            .map(|chance| f64::from(random.random_bool(chance)));
        let mut noise = |size: f64| moving * size * f64::from(normal(random));
        self.nudge = 0.6 * self.nudge + noise(12.0 * nudged * self.steps[0]);
        let speed = motion.velocity.abs() * (1.0 + noise(0.04 * speed_jumps));
        let speed = (speed + noise(0.02 * self.noise)).max(0.0);
        let sign = if self.speed_has_sign { motion.velocity.signum() } else { 1.0 };
        let rounded = |value: f64, step: f64| (value / step).round() * step + 0.0;
        let steering_angle = motion.steering_angle + self.offsets[0] + noise(0.2 * self.noise);
        // A quiet sensor is one that reads zero for a wheel that is all but still.
        let is_still = self.nudge_noise == 0.0 && motion.steering_speed.abs() < 4.0;
        let steering_speed = if is_still { 0.0 } else { motion.steering_speed };
        [
            rounded(100.0 * motion.accelerator, 0.5),
            rounded(steering_angle, self.steps[0]),
            rounded(steering_speed + self.nudge + noise(self.nudge_noise), 1.0),
            rounded(sign * speed, 0.01),
            rounded((100.0 * motion.brake + noise(6.0 * brake_jumps).abs()).min(100.0), 0.5),
            motion.signals[0].into(),
            motion.signals[1].into(),
            rounded(motion.yaw_rate + self.offsets[1] + noise(0.25 * self.noise), self.steps[1]),
        ]
    }
}
