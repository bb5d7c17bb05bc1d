//! A bundle is given up only for its own faults, and only for one that works.

use std::fs;

use serde_json::json;

use crate::field::board;
use crate::programs::*;
use crate::service::{PIPED, Service, answers, long_drive, wait_until};

const PROFILE: &str = "inputs = [\"udp:0\"]\nprofile = \"car.toml\"";

/// A board with releases 1 and 2 installed in turn, of which one carries the board's profile.
fn with_two(carrier: u32) -> Folder {
    let folder = board(PROFILE);
    folder.write("car.toml", "");
    for number in [1, 2] {
        folder.sign(if number == carrier { "DRIVING --carry car.toml" } else { "DRIVING" }, number);
        folder.must(&format!("install {number}.onset"));
    }
    folder
}

/// A service that has played the start of `drive`, and is then given release 2 with `new/car.toml`.
fn flashed_on_the_way(folder: &Folder, drive: &str) -> Service {
    folder.sign("DRIVING", 1);
    folder.sign("DRIVING --carry new/car.toml", 2);
    folder.must("install 1.onset");
    let mut service = Service::start(folder);
    service.play(drive, 20, 20);
    folder.must("install 2.onset");
    service
}

/// Ends the trial, as enough healthy frames would.
fn pass_trial(folder: &Folder) {
    let mut stored: serde_json::Value =
        serde_json::from_slice(&folder.read("store/state.json")).unwrap();
    stored["state"]["trial"] = json!(null);
    folder.write("store/state.json", stored.to_string());
}

#[test]
fn nothing_rolls_back_to_a_bundle_that_cannot_start() {
    let folder = with_two(2);
    fs::remove_file(folder.path("car.toml")).unwrap();
    let (code, refusal) = folder.field("rollback");
    assert!(code == 1 && refusal["message"].as_str().unwrap().contains("car.toml"), "{refusal}");
    assert!(folder.field("doctor").1.to_string().contains("no use for a rollback"));
    for _ in 0..3 {
        let _killed = Service::start(&folder);
        wait_until("the bundle answers", || answers(2)(&folder.field("status").1));
    }
    folder.write("car.toml", "");
    folder.must("rollback");
    assert_eq!(folder.active(), 1);
}

#[test]
fn a_slip_in_the_boards_profile_costs_no_proven_bundle() {
    let folder = with_two(1);
    pass_trial(&folder);
    folder.write("car.toml", "scael = 1");
    let service = Service::start(&folder);
    wait_until("it is told", || folder.text("log").contains("scael"));
    folder.write("car.toml", "");
    wait_until("the bundle answers", || answers(2)(&folder.field("status").1));
    service.stop();
}

#[test]
fn a_pipe_that_is_silent_from_the_start_leaves_the_service_answering() {
    let folder = board(PIPED);
    folder.must("install DRIVING --allow-unsigned");
    let _service = Service::start(&folder);
    wait_until("it says so", || folder.field("status").1["service"]["health"] == "no data");
}

#[test]
fn other_reading_rules_wait_for_a_stopped_service() {
    let folder = board(PROFILE);
    folder.write("car.toml", "");
    folder.write("new/car.toml", "[[files]]\ncolumns = ['speed', 'brake']");
    folder.sign("DRIVING", 1);
    folder.sign("DRIVING --carry new/car.toml", 2);
    folder.must("install 1.onset");
    let service = Service::start(&folder);
    wait_until("the bundle answers", || answers(1)(&folder.field("status").1));
    let (code, refusal) = folder.field("install 2.onset");
    assert!(code == 1 && refusal["message"].as_str().unwrap().contains("stop the service"));
    service.stop();
    folder.must("install 2.onset");
}

#[test]
fn a_bundle_on_trial_may_wait_for_a_signal_that_is_sent_on_change() {
    let folder = board(&format!("{PIPED}trial_frames = 20\nprofile = \"car.toml\""));
    let drive = edit_rows(&long_drive(&folder), |t, cells| {
        if t > 0.0 {
            cells[5].clear();
        }
    });
    let profile = "[channel]\naccelerator = {}\nspeed = {}\nsteering_angle = {}\nyaw_rate = {}\nbrake.on_change = true";
    folder.write("car.toml", profile);
    folder.write("new/car.toml", format!("{profile} # A remark."));
    let mut service = flashed_on_the_way(&folder, &drive);
    service.play_until(&folder, (&drive, 20), |status| {
        status["service"]["waiting"] == "brake missing"
    });
    service.play(&drive, 20, 100);
    service.stop();
    assert_eq!(folder.active(), 2);
}

#[test]
fn a_bundle_that_misses_a_signal_which_is_sent_is_given_up() {
    let folder = board(&format!("{PIPED}trial_frames = 20\nprofile = \"car.toml\""));
    let drive = long_drive(&folder);
    let others = "[channel]\naccelerator = {}\nspeed = {}\nsteering_angle = {}\nyaw_rate = {}";
    folder.write("car.toml", "");
    // This one is there, but is never sent.
    folder.write(
        "new/car.toml",
        format!("{others}\nbrake = {{ signal = 'label', on_change = true }}"),
    );
    let drive = edit_rows(&drive, |_, cells| cells[9].clear());
    let mut service = flashed_on_the_way(&folder, &drive);
    service.play_until(&folder, (&drive, 20), |status| !status["store"]["rejected"].is_null());
    assert!(folder.field("status").1.to_string().contains("frames were unhealthy"));
}

#[test]
fn the_boards_own_faults_are_not_the_bundles() {
    let folder = board(PROFILE);
    folder.sign("DRIVING", 1);
    assert_eq!(folder.field("install 1.onset").0, 1);
    folder.write("car.toml", "");
    folder.write("other.toml", "");
    folder.sign("DRIVING --carry other.toml", 2);
    let told = &folder.run("onset install 2.onset --config onset.toml")[1];
    assert!(told.contains("other.toml") && told.contains("not used"), "{told}");
    folder.must("doctor");
    let config = folder.text("onset.toml");
    for output in ["metrics = '9464x'", "can = 'can0'", "ros = '/onset'"] {
        folder.write("onset.toml", format!("{config}\noutput.{output}"));
        assert_eq!(folder.field("doctor").0, 1, "{output}");
    }
}
