use super::*;
use crate::Fault;

const MS: Time = 1_000_000;
const FRAMING: Framing = Framing { period: 200 * MS, lateness: 20 * MS, slots: 4 };

fn sample(ms: Time, channel: u16, value: f32) -> Input {
    Input::Sample { time: ms * MS, channel, value }
}

fn frames(channels: &[Channel], inputs: impl IntoIterator<Item = Input>) -> Vec<Frame> {
    let (mut framer, mut frames) = (Framer::new(FRAMING, channels), Vec::new());
    let mut sink = |framed: Framed| {
        if let Framed::Frame(frame) = framed {
            frames.push(frame.clone());
        }
    };
    inputs.into_iter().for_each(|input| framer.push(input, &mut sink));
    framer.finish(EndReason::EndOfInput, &mut sink);
    frames
}

/// One channel at 20 Hz over these milliseconds.
fn steady(range: std::ops::Range<Time>) -> impl Iterator<Item = Input> {
    range.step_by(50).map(|ms| sample(ms, 0, ms as f32))
}

fn one() -> [Channel; 1] {
    [Channel::periodic("a", 20.0)]
}

fn two() -> [Channel; 2] {
    [Channel::periodic("a", 20.0), Channel::periodic("b", 10.0)]
}

fn faults(frames: &[Frame]) -> Vec<Option<Fault>> {
    frames.iter().map(|frame| frame.health.faults().first().map(|fault| fault.1)).collect()
}

#[test]
fn a_frame_holds_the_samples_before_its_end() {
    let frames = frames(&one(), steady(-200..300));
    assert_eq!(frames.iter().map(|f| f.time).collect::<Vec<_>>(), [0, 200 * MS]);
    assert_eq!(frames[1].samples, [0.0, 50.0, 100.0, 150.0]);
    assert_eq!((frames[0].fresh, frames[1].fresh), (true, false));
}

#[test]
fn a_slow_channel_is_held_and_a_late_one_waited_for() {
    let inputs = [sample(0, 0, 1.0), sample(60, 1, 5.0), sample(205, 0, 9.0), sample(190, 1, 6.0)];
    assert_eq!(frames(&two(), inputs)[0].samples, [1.0, 5.0, 1.0, 5.0, 1.0, 5.0, 1.0, 6.0]);
}

#[test]
fn a_frame_closes_as_soon_as_every_channel_is_past_its_end() {
    let (mut framer, mut closed) = (Framer::new(FRAMING, &two()), Vec::new());
    for (index, input) in [0, 0, 200, 200].into_iter().enumerate() {
        framer.push(sample(input, index as u16 % 2, 1.0), &mut |_| closed.push(index));
    }
    assert_eq!(closed, [3]);
}

#[test]
fn a_silent_channel_goes_stale_and_recovers() {
    let frames = frames(&one(), steady(0..200).chain(steady(1000..1200)));
    let stale = Some(Fault::Stale);
    assert_eq!(faults(&frames), [None, None, None, stale, stale, None]);
    assert!(frames[3].samples.iter().all(|value| value.is_nan()));
}

#[test]
fn only_required_periodic_channels_must_keep_sending() {
    let [a, b] = two();
    let inputs = || [sample(0, 1, 1.0)].into_iter().chain(steady(0..2000));
    let on_change = frames(&[a.clone(), Channel { timeout: None, ..b.clone() }], inputs());
    assert!(on_change.iter().all(|frame| frame.health.is_ok() && frame.samples[1] == 1.0));
    let optional = frames(&[a, Channel { optional: true, ..b }], inputs());
    assert!(optional[9].health.is_ok() && optional[9].samples[1].is_nan());
    assert_eq!(frames(&two(), steady(0..200))[0].health.describe(&two()).to_string(), "b missing");
}

#[test]
fn bad_values_are_named_and_kept_out_of_the_frame() {
    let channel = [Channel { limits: Some([0.0, 1000.0]), ..Channel::periodic("a", 20.0) }];
    for (value, fault) in [(f32::NAN, Fault::NonFinite), (1e6, Fault::OutOfRange)] {
        let frames =
            frames(&channel, steady(0..50).chain([sample(50, 0, value)]).chain(steady(100..400)));
        assert_eq!(faults(&frames), [Some(fault), None]);
        assert_eq!(frames[0].samples, [0.0, 0.0, 100.0, 150.0]);
    }
}

#[test]
fn a_noisy_channel_that_freezes_is_stuck() {
    let channel = [Channel { stuck_after: Some(0.3), ..Channel::periodic("a", 20.0) }];
    let frozen = (0..8).map(|step| sample(step * 50, 0, -1.0));
    let frames = frames(&channel, frozen.chain(steady(400..600)));
    assert_eq!(faults(&frames), [None, Some(Fault::Stuck), None]);
}

#[test]
fn a_long_gap_or_a_restarted_clock_starts_a_fresh_history() {
    for second in [1_000_000_000..1_000_000_400, 0..400] {
        let frames = frames(&one(), steady(5000..5400).chain(steady(second.clone())));
        let fresh: Vec<_> = frames.iter().filter(|f| f.fresh).map(|f| f.time / MS).collect();
        assert_eq!(fresh, [5200, second.start + 200]);
        assert!(frames.len() <= 4 + HISTORY);
    }
}

#[test]
fn ticks_change_when_frames_come_but_not_what_they_hold() {
    let ticks = (200..20_000).step_by(70).map(|ms| Input::Tick(ms * MS));
    let plain = frames(&one(), steady(0..200).chain(steady(20_000..20_400)));
    let ticked = frames(&one(), steady(0..200).chain(ticks).chain(steady(20_000..20_400)));
    assert_eq!(format!("{plain:?}"), format!("{ticked:?}"));
}

#[test]
fn extreme_times_and_unknown_channels_are_ignored() {
    let odd = [Time::MAX, Time::MIN].map(|time| Input::Sample { time, channel: 0, value: 1.0 });
    let inputs = odd.into_iter().chain([sample(0, 9, 1.0), Input::Tick(Time::MIN)]);
    assert_eq!(frames(&one(), inputs.chain(steady(0..200))).len(), 1);
}
