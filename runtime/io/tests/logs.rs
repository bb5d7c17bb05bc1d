//! CAN logs, DBCs and profiles give the right values, or an error that names the cause.

use std::fs;

use onset_io::{Options, Reader, Reading, Vehicle, Wish, Wishes};

const DBC: &str = r#"VERSION ""
NS_ :
    CM_
    SIG_VALTYPE_
BS_:
BU_: ECU
BO_ 256 MOTION: 8 ECU
 SG_ SPEED : 0|16@1+ (0.5,0) [0|0] "km/h" X
 SG_ YAW : 23|12@0- (0.25,1) [0|0] "deg/s" X
BO_ 257 LAMPS: 1 ECU
 SG_ TURN : 0|2@1+ (1,0) [0|3] "" X
BO_ 258 WHEELS: 64 ECU
 SG_ SPEED : 480|32@1+ (1,0) [0|0] "m/s" X
BO_ 2566844926 CCVS: 8 ECU
 SG_ TRUCK : 8|16@1+ (0.00390625,0) [0|250.996] "km/h" X
CM_ BO_ 256 "It was once
BO_ 256 OLD: 8 ECU
and is no more";
BA_ "VFrameFormat" BO_ 2566844926 3;
VAL_ 257 TURN 3 "none" 2 "right" 1 "left";
SIG_VALTYPE_ 258 SPEED : 1;
"#;
const LOG: &str =
    "(1.000) can0 100#4800FFC000000000\n(1.010) can0 7FF#\n(1.020) can0 100#4A00008000000000\n";
const VALUES: [(i64, &str, f64); 4] = [
    (1000, "MOTION.SPEED", 36.0),
    (1000, "YAW", 0.0),
    (1020, "MOTION.SPEED", 37.0),
    (1020, "YAW", 3.0),
];

#[derive(Debug)]
struct Read {
    values: Vec<(i64, String, f64)>,
    warnings: String,
}

impl PartialEq<&[(i64, &str, f64)]> for Read {
    fn eq(&self, other: &&[(i64, &str, f64)]) -> bool {
        self.values
            .iter()
            .map(|(time, name, value)| (*time, &name[..], *value))
            .eq(other.iter().copied())
    }
}

/// Each value of the channels with these `names`, with its time in milliseconds.
fn read_with(logs: &[&str], dbc: &str, profile: &str, names: &[&str]) -> Result<Read, String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let paths: Vec<_> =
        logs.iter().enumerate().map(|(at, log)| write(&format!("drive{at}"), log)).collect();
    let read = || {
        let vehicle = Vehicle::load(Some(&write("car.toml", profile)), &[write("car.dbc", dbc)])?;
        let wishes = Wishes::These(
            names.iter().map(|name| Wish { optional: false, ..Wish::named(name) }).collect(),
        );
        let options = Options { vehicle: vehicle.into(), ..Options::default() };
        let (mut reader, mut values) =
            (Reader::open(&paths, &Reading::default(), wishes, &options)?, Vec::new());
        reader.for_each(|_, some| {
            let named =
                some.iter().filter_map(|value| Some((value, names.get(value.signal as usize)?)));
            values.extend(
                named.map(|(value, name)| (value.time / 1_000_000, name.to_string(), value.value)),
            );
            onset_io::Result::Ok(true)
        })?;
        onset_io::Result::Ok(Read { values, warnings: reader.warnings().join("\n") })
    };
    read().map_err(|error| error.to_string())
}

fn read(log: &str) -> Read {
    read_with(&[log], DBC, "", &["MOTION.SPEED", "YAW"]).unwrap()
}

fn refuses(outcome: Result<Read, String>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(cause) && !error.contains('\n'), "{error}");
}

#[test]
fn each_form_of_a_text_log_gives_the_same() {
    let asc = "date Thu Aug 2 08:34:47 am 2018\nbase hex  timestamps absolute\n// version 9\n 0.5 Start of measurement\n 0.6 1 Statistic: D 0\n";
    let logs = [
        LOG.to_owned(),
        LOG.trim_end().to_owned(),
        format!("C000000000\n{LOG}"),
        format!("\u{feff}{}", LOG.replace('\n', " R\r\n\r\n")),
        format!("# parked\n{}", LOG.replace("100#", "100##1")),
        " (001.000)  can0  100   [8]  48 00 FF C0 00 00 00 00\n (001.020)  can0  100   [4]  4A 00 00 80  'J...'\n".into(),
        format!("{asc} 1.0 1  100  Rx d 8 48 00 FF C0 00 00 00 00  Length = 1\n 1.02 CANFD 1 Rx 100 MOTION 1 0 4 4 4A 00 00 80 0 0\nEnd TriggerBlock\n"),
        "base dec timestamps relative\n 1.0 1 256 Rx d 4 72 0 255 192\n 0.01 CAN 1 Status:ok\n 0.01 1 256 Tx d 4 74 0 0 128\n".into(),
    ];
    for log in logs {
        let read = read(&log);
        assert!(read == &VALUES[..] && read.warnings.is_empty(), "{log}: {read:?}");
    }
}

#[test]
fn a_log_that_is_cut_off_gives_all_before_the_cut() {
    let next = "(1.030) can0 100#4C00008000000000";
    for cut in 1..next.len() {
        for zeros in [0, 200_000] {
            let read = read(&format!("{LOG}{}{}", &next[..cut], "\0".repeat(zeros)));
            assert!(read == &VALUES[..] && read.warnings.contains("cut off: "), "{cut}: {read:?}");
        }
    }
}

#[test]
fn error_and_remote_frames_are_counted_and_skipped() {
    let read = read(
        &LOG.replace("7FF#", "100#R8\n(1.011) can0 20000100#FFFFFFFFFFFFFFFF\n(1.012) can0 100#R"),
    );
    assert_eq!(read, &VALUES[..]);
    assert!(read.warnings.contains("skipped 1 error frames and 2 remote frames"), "{read:?}");
}

#[test]
fn a_frame_stamped_six_seconds_ahead_moves_no_other() {
    let read = read(&LOG.replace("(1.010)", "(7.010)"));
    assert!(
        read == &VALUES[..] && read.warnings.contains("1 records were stamped far"),
        "{read:?}"
    );
}

#[test]
fn buses_that_are_slightly_out_of_order_are_merged() {
    let log = "(1.0) can0 101#01\n(1.4) can0 101#02\n(1.1) can1 100#0200\n(1.5) can1 100#0400\n";
    let read = read_with(&[log], DBC, "", &["TURN", "can1.MOTION.SPEED"]).unwrap();
    assert_eq!(
        read.values.iter().map(|value| value.0).collect::<Vec<_>>(),
        [1000, 1100, 1400, 1500]
    );
}

#[test]
fn a_loggers_files_follow_each_other_but_do_not_overlap() {
    let later = LOG.replace("(1.", "(2.");
    assert_eq!(read_with(&[&later, LOG], DBC, "", &["YAW"]).unwrap().values.len(), 4);
    refuses(read_with(&[LOG, LOG], DBC, "", &["YAW"]), "comes at once from");
}

#[test]
fn floats_long_frames_and_j1939_groups_are_decoded() {
    let log = format!(
        "(1) can0 102##0{}0000C03F\n(2) can0 0CFEF117#FF0010\n(3) can0 18FEF117#FFFFFF\n(4) can0 18FEF117#FF0020\n",
        "00".repeat(60)
    );
    let values = [(1000, "WHEELS.SPEED", 1.5), (2000, "TRUCK", 16.0), (4000, "TRUCK", 32.0)];
    assert_eq!(read_with(&[&log], DBC, "", &["WHEELS.SPEED", "TRUCK"]).unwrap(), &values[..]);
    let two = format!("{log}(5) can0 18FEF100#FF0030\n");
    refuses(
        read_with(&[&two], DBC, "", &["TRUCK"]),
        "could be can0.CCVS@17.TRUCK or can0.CCVS@00.TRUCK",
    );
    assert_eq!(read_with(&[&two], DBC, "", &["CCVS@00.TRUCK"]).unwrap().values.len(), 1);
}

#[test]
fn a_fault_in_a_dbc_costs_only_what_it_describes() {
    let faults = [
        DBC.replace("\"left\";", "\"left\""),
        DBC.replace("no more\";", "no more"),
        DBC.replace("0|2@1+", "0|two@1+"),
        DBC.replace("BO_ 257", "BO_ 3221225472 VECTOR__INDEPENDENT_SIG_MSG: 0 X\n SG_ YAW : 0|0@1+ (1,0) [0|0] \"\" X\nBO_ 257"),
        DBC.replace('\n', "\r\n").replace(" X\r", "\r"),
    ];
    for dbc in &faults {
        assert_eq!(read_with(&[LOG], dbc, "", &["MOTION.SPEED", "YAW"]).unwrap(), &VALUES[..]);
    }
    let orphaned = DBC.replace("BO_ 257", "//BO_ 257");
    refuses(
        read_with(&[LOG], &orphaned, "", &["TURN"]),
        "line 10: the message's identifier cannot be read",
    );
    refuses(
        read_with(&[LOG], &faults[2], "", &["TURN"]),
        "car.dbc, line 11: the signal cannot be read",
    );
    refuses(
        read_with(&[LOG], &DBC.replace("SPEED : 1;", "SPEED : x;"), "", &["WHEELS.SPEED"]),
        "line 21",
    );
}

#[test]
fn a_profile_scales_maps_and_starts_channels() {
    let profile = r#"
        bus.body.interfaces = ["can0"]
        channel.speed = { signal = "body.MOTION.SPEED", scale = -2, offset = 1 }
        channel.left = { signal = "TURN", map = { left = 1, else = 0 }, initial = 0 }
        channel.right = { signal = "TURN", map = { 1 = 0, 2 = 1 } }"#;
    let log = "(1) can0 100#0400\n(1.1) can1 100#0800\n(1.2) can0 101#01\n(1.3) can0 101#03\n";
    let mut read = read_with(&[log], DBC, profile, &["speed", "left", "right"]).unwrap();
    assert!(read.values.pop().unwrap().2.is_nan(), "a value that the map lacks is no number");
    let values = [
        (1000, "left", 0.0),
        (1000, "speed", -3.0),
        (1200, "left", 1.0),
        (1200, "right", 0.0),
        (1300, "left", 0.0),
    ];
    assert_eq!(read, &values[..]);
}

#[test]
fn a_dbc_for_an_interface_replaces_that_of_its_bus() {
    let profile = "bus.body = { interfaces = ['can0'], dbc = ['absent.dbc'] }";
    let read = |path: &std::path::Path| match path.to_str() {
        Some("car.toml") => Ok(profile.into()),
        Some("new.dbc") => Ok(DBC.into()),
        _ => Err(std::io::ErrorKind::NotFound.into()),
    };
    let load = |dbc: &str| Vehicle::load_with(Some("car.toml".as_ref()), &[dbc.into()], read);
    assert!(load("can0=new.dbc").is_ok() && load("body=new.dbc").is_ok());
    assert!(load("can1=new.dbc").unwrap_err().to_string().contains("absent.dbc"));
}

#[test]
fn an_imu_is_turned_into_the_vehicles_axes() {
    let turned = |angles: &str, names: &[&str]| {
        let profile = format!("[[imu]]\naxes = [[\"x\", \"y\", \"z\"]]\n{angles}");
        let read = read_with(&["time (s),x,y,z\n0,1,2,3\n"], DBC, &profile, names).unwrap();
        read.values.iter().map(|value| value.2).collect::<Vec<_>>()
    };
    // A sensor whose x points left, one that is upside down, and one whose x points down.
    assert_eq!(turned("yaw = 90", &["x", "y", "z"]), [-2.0, 1.0, 3.0]);
    assert_eq!(turned("roll = 180", &["x", "y", "z"]), [1.0, -2.0, -3.0]);
    assert_eq!(turned("pitch = 90", &["z"]), [-1.0]);
    let mixed = read_with(
        &["time (s),x (m),y (km),z (m)\n0,1,2,3\n"],
        DBC,
        "[[imu]]\naxes = [[\"x\", \"y\", \"z\"]]\nyaw = 90",
        &["x"],
    );
    assert_eq!(mixed.unwrap().values[0].2, -2000.0);
}

#[test]
fn what_is_missing_or_ambiguous_is_refused_by_cause() {
    let cases = [
        (LOG.to_owned(), "", "speed", "could be MOTION.SPEED or WHEELS.SPEED"),
        (
            LOG.to_owned(),
            "",
            "TURN",
            "missing the channels [\"TURN\"]; found [\"can0.MOTION.SPEED\"",
        ),
        (
            LOG.replace("7FF#", "100#00000000").replace("0) can0 100#00", "0) can1 100#00"),
            "",
            "YAW",
            "could be can0.MOTION.YAW or can1.MOTION.YAW",
        ),
        (
            LOG.replace("7FF#", "7FF#0"),
            "",
            "YAW",
            "drive0, line 2: \"(1.010) can0 7FF#0\" is not a CAN frame",
        ),
        ("  can0  100   [2]  48 00\n".into(), "", "YAW", "use candump -L"),
        (format!("{LOG}{}\n", "9".repeat(1 << 20)), "", "YAW", "line 4: it is longer than 64 KiB"),
        (" (000.050000) can0 100 [4] 48 00 FF C0\n".repeat(30), "", "YAW", "but with a step"),
        (LOG.to_owned(), "channel.a.scal = 2", "a", "car.toml: line 1: unknown field `scal`"),
        (
            LOG.to_owned(),
            "channel.a = { signal = \"TURN\", map.lft = 1 }",
            "a",
            "are [\"none\", \"right\", \"left\"]",
        ),
    ];
    for (log, profile, name, cause) in cases {
        refuses(read_with(&[&log], DBC, profile, &[name]), cause);
    }
    refuses(read_with(&[LOG], "time,speed\n0,1\n", "", &["YAW"]), "it is not a DBC");
}
