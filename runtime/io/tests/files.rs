//! A file as people save it gives the samples of a clean one, or an error that names the cause.

use onset::pipeline::Source;
use onset::{Channel, Input};
use onset_io::{FileRule, Reader, Recording, Wishes};

const CLEAN: &str = "time,speed,yaw_rate\n0.00,10.5,-1\n0.05,11,0.25\n0.10,1234.5,2\n";
const SAMPLES: [(i64, u16, f32); 6] =
    [(0, 0, 10.5), (0, 1, -1.0), (50, 0, 11.0), (50, 1, 0.25), (100, 0, 1234.5), (100, 1, 2.0)];

/// Each sample's milliseconds from the first, channel and value.
fn read_all(files: &[(&[u8], FileRule)]) -> Result<Vec<(i64, u16, f32)>, String> {
    let folder = tempfile::tempdir().unwrap();
    let speed = Channel { unit: Some("m/s".into()), ..Channel::periodic("speed", 20.0) };
    let mut samples = Vec::new();
    let mut read = || {
        let open = |(at, (bytes, rule)): (usize, &(&[u8], FileRule))| {
            let path = folder.path().join(format!("drive{at}.csv"));
            std::fs::write(&path, bytes).unwrap();
            (path, rule.clone())
        };
        let inputs: Vec<_> = files.iter().enumerate().map(open).collect();
        let channels = [speed.clone(), Channel::periodic("yaw_rate", 20.0)];
        let reader = Reader::open_ruled(&inputs, Wishes::of(&channels), &Default::default())?;
        Recording::new(reader, &channels).drain(|input| {
            if let Input::Sample { time, channel, value } = input {
                samples.push((time, channel, value));
            }
        })
    };
    read().map_err(|error| error.to_string())?;
    // The order of a row's own samples means nothing.
    samples.chunk_by_mut(|a, b| a.0 == b.0).for_each(|row| row.sort_by_key(|sample| sample.1));
    assert!(
        samples.iter().all(|sample| (sample.0 - samples[0].0) % 1_000_000 == 0),
        "times are not exact"
    );
    Ok(samples
        .iter()
        .map(|&(time, channel, value)| ((time - samples[0].0) / 1_000_000, channel, value))
        .collect())
}

fn read(text: impl AsRef<[u8]>) -> Result<Vec<(i64, u16, f32)>, String> {
    read_all(&[(text.as_ref(), FileRule::default())])
}

fn with_times(header: &str, times: [&str; 3]) -> String {
    format!(
        "{header},speed,yaw_rate\n{},10.5,-1\n{},11,0.25\n{},1234.5,2\n",
        times[0], times[1], times[2]
    )
}

#[test]
fn untidy_files_give_the_clean_samples() {
    let variants = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " , "),
        CLEAN.replace("time,speed", "time (s),speed [m/s]").replace(',', " "),
        CLEAN.replace("0.25", "0.25,"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN
            .replace(',', "\",\"")
            .replace('.', ",")
            .lines()
            .map(|line| format!("\"{line}\"\n"))
            .collect(),
        CLEAN.replace("time,speed,yaw_rate", "# Time [s], SPEED (m/s) ,Yaw Rate"),
        CLEAN.replace("yaw_rate\n", "yaw_rate\ns,m/s,deg/s\n"),
        CLEAN.replace("yaw_rate\n", "yaw_rate\n-,m/s,-\n").replace("-1", "−1"),
        CLEAN.replace("0.10,", "time,speed,yaw_rate\n# resumed\n0.10,"),
        format!("\u{feff}{CLEAN}"),
        format!("Drive to work\nDate,2026-03-01\n\n{CLEAN}"),
        "note,yaw_rate,t,speed (km/h)\n\"a,\nb\",-1,0,37.8\n,0.25,.05,39.6\n,2,1e-1,4444.2\n"
            .into(),
        "time,name,value\n0,speed,10.5\n0,yaw_rate,-1\n0,gear,D\n0.05,Speed,11\n0.05,yaw_rate,0.25\n0.1,speed,1234.5\n0.1,yaw_rate,2\n".into(),
        "SECONDS;PID;VALUE;UNITS\n0;speed;37,8;km/h\n0;yaw_rate;-1;\n0,05;speed;39,6;km/h\n0,05;yaw_rate;0,25;\n0,1;speed;4444,2;km/h\n0,1;yaw_rate;2;\n".into(),
        "time,sensor,channel,value\n0,yaw,rate,-1\n0.05,yaw,rate,0.25\n0.1,yaw,rate,2\n0,,speed,10.5\n0.05,,speed,11\n0.1,,speed,1234.5\n".into(),
        format!("{CLEAN}{}", "\0".repeat(1 << 21)),
        with_times("time_ms", ["0", "50", "100"]),
        with_times("time (us)", ["0", "50000", "100000"]),
        with_times("timestamp", ["1772359200.15", "1772359200.2", "1772359200.25"]),
        with_times("timestamp", ["1772359200150", "1772359200200", "1772359200250"]),
        with_times("stamp", ["1772359200150000000", "1772359200200000000", "1772359200250000000"]),
        with_times(
            "time",
            ["2026-03-01 10:00:00.95", "2026-03-01T10:00:01Z", "2026-03-01T11:00:01.05+01:00"],
        ),
        with_times("time", ["23:59:59.95", "00:00:00", "00:00:00.05"]),
        "T,millis,speed,yaw_rate\n20.5,0,10.5,-1\n20.6,50,11,0.25\n20.7,100,1234.5,2\n".into(),
        with_times("time", ["10:00:59.95", "10:01:00", "10:01:00.05"]),
    ];
    for text in variants {
        assert_eq!(read(&text), Ok(SAMPLES.into()), "{text:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), Ok(SAMPLES.into()));
}

#[test]
fn an_empty_cell_or_a_cut_off_last_row_is_no_sample() {
    for missing in ["", "-", "N/A"] {
        assert_eq!(read(format!("{CLEAN}0.15,{missing},{missing}\n")), Ok(SAMPLES.into()));
    }
    for cut in ["0.15,1", "0.15,1,2e-"] {
        assert_eq!(read(format!("{CLEAN}{cut}")), Ok(SAMPLES.into()));
    }
    let noted = CLEAN.replace('\n', ",note\n");
    assert_eq!(read(format!("{noted}0.15,1,2")), Ok(SAMPLES.into()));
}

#[test]
fn files_with_their_own_rules_merge_by_time() {
    let headerless = FileRule {
        columns: Some(vec!["rate".into()]),
        prefix: "yaw_".into(),
        rate: Some(20.0),
        ..FileRule::default()
    };
    let speed = b"time,speed\n0,10.5\n0.05,11\n0.1,1234.5\n";
    assert_eq!(
        read_all(&[(speed, FileRule::default()), (b"-1\n0.25\n2\n", headerless)]),
        Ok(SAMPLES.into())
    );
}

#[test]
fn a_rules_rate_is_for_files_with_no_time_of_their_own() {
    let rule = |rate| FileRule { rate: Some(rate), ..FileRule::default() };
    assert_eq!(read_all(&[(CLEAN.as_bytes(), rule(100.0))]), Ok(SAMPLES.into()));
    for (header, times) in [("time (s)", ["7"; 3]), ("T", ["20.1", "20.2", "20.3"])] {
        assert_eq!(
            read_all(&[(with_times(header, times).as_bytes(), rule(20.0))]),
            Ok(SAMPLES.into())
        );
    }
}

#[test]
fn an_initial_value_is_in_the_profiles_unit() {
    let folder = tempfile::tempdir().unwrap();
    let [profile, table] = ["car.toml", "drive.csv"].map(|name| folder.path().join(name));
    std::fs::write(&profile, "channel.speed = { unit = 'km/h', initial = 90 }").unwrap();
    std::fs::write(&table, "time (s),speed\n0,\n0.5,36\n").unwrap();
    let vehicle = onset_io::Vehicle::load(Some(&profile), &[]).unwrap().into();
    let speed = [Channel { unit: Some("m/s".into()), ..Channel::periodic("speed", 2.0) }];
    let options = onset_io::Options { vehicle, ..Default::default() };
    let mut reader =
        Reader::open(&[table], &Default::default(), Wishes::of(&speed), &options).unwrap();
    let mut values = Vec::new();
    while reader.read(&mut values).unwrap() {}
    let samples = values.iter().filter(|value| value.is_sample()).map(|value| value.value as f32);
    assert_eq!(samples.collect::<Vec<_>>(), [25.0, 10.0]);
}

#[test]
fn files_whose_clocks_restart_together_stay_together() {
    let [speed, yaw] =
        ["speed", "yaw_rate"].map(|name| format!("time (s),{name}\n5,1\n5.05,2\n0,3\n0.05,4\n"));
    let samples =
        read_all(&[(speed.as_bytes(), FileRule::default()), (yaw.as_bytes(), FileRule::default())])
            .unwrap();
    assert_eq!(
        samples.iter().map(|sample| sample.2).collect::<Vec<_>>(),
        [1.0, 1.0, 2.0, 2.0, 3.0, 3.0, 4.0, 4.0]
    );
}

#[test]
fn what_cannot_be_read_safely_is_refused_by_cause() {
    let backwards: String = (0..40).rev().map(|step| format!("0.{step:02},1,1\n")).collect();
    let cases = [
        (String::new(), "the file is empty"),
        ("time,speed,yaw_rate\n".into(), "no rows of data"),
        ("a,b\n1,2\n".into(), "expected a header with a \"time\" column"),
        (
            CLEAN.replace("yaw_rate", "pitch"),
            "missing the channels [\"yaw_rate\"]; found [\"speed\", \"pitch\"]",
        ),
        (CLEAN.replace("yaw_rate", "Speed"), "twice"),
        (CLEAN.replace("speed", "speed (deg)"), "does not convert"),
        (CLEAN.replace("11", "fast"), "line 3: column \"speed\": \"fast\" is not a number"),
        (CLEAN.replace("11", "fast").replace('\n', "\r\n"), "line 3:"),
        (CLEAN.replace("0.05", "#REF!"), "line 3: column \"time\": \"#REF!\""),
        (
            CLEAN.replace("yaw_rate", "yaw_rate,note").replace("-1", "-1,\"rough"),
            "a quote is not closed",
        ),
        (format!("sec,speed,yaw_rate\n{}", "7,1,1\n".repeat(30)), "only whole seconds"),
        (CLEAN.replace("11,", ""), "line 3: the row has 2 cells, not 3"),
        (CLEAN.replace("11", "11,5"), "line 3: the row has 4 cells, not 3"),
        (CLEAN.replace('\n', ",7\n").replace("11,", ""), "line 3: the row has 3 cells, not 4"),
        (
            CLEAN.replace('\n', ",\n").replace("rate,", "rate,label").replace("11", "11,5"),
            "line 3: the row has 5 cells, not 4",
        ),
        ("time my note speed yaw_rate x\n0 a 1 2 3\n0.1 b 1 2 3\n".into(), "5 cells, not 6"),
        (
            with_times("time (ms)", ["950", "\"1,000\"", "\"1,050\""]),
            "line 3: column \"time\": the mark",
        ),
        (
            "time (ms);speed;yaw_rate\n950;1,5;1\n1.000;1,5;1\n".into(),
            "line 3: column \"time\": the mark",
        ),
        (
            with_times("timestamp", ["1209600000000000", "1209600005000000", "1209600010000000"]),
            "is unclear",
        ),
        (CLEAN.replace("1234.5", "\"1,234\""), "line 4: column \"speed\": the comma"),
        (with_times("time", ["0", "50", "100"]), "the unit of \"time\" (0, 50, 100, …) is unclear"),
        (
            "time (s),name,value\n0,speed,1\n1,speed,1\n2,speed,1\n0,yaw_rate,1\n".into(),
            "line 5: time starts again with another name",
        ),
        (
            "time (s),name,value\n0,speed,1\n1,pitch,1\n".into(),
            "missing the channels [\"yaw_rate\"]",
        ),
        ("time,name,value\n0,speed,1\n0,yaw_rate,1\n".into(), "is unclear"),
        (
            (0..5000).fold("time (ns),speed,yaw_rate\n".to_owned(), |text, row| {
                text + &format!("{row},1,1\n")
            }),
            "ten million rows a second",
        ),
        (with_times("time (min)", ["0", "0.1", "0.2"]), "not one of s, ms"),
        (with_times("time", ["01/02/2026 10:00:00"; 3]), "set time_format"),
        (with_times("time (s)", ["0", "1e300", "0"]), "285 years"),
        (format!("time,speed,yaw_rate\n{backwards}"), "sort the rows"),
        (format!("{CLEAN}0.15,\"{}", "9".repeat(1 << 21)), "longer than 1 MiB"),
    ];
    for (text, cause) in cases {
        let error = read(&text).unwrap_err();
        assert!(
            error.contains("drive0.csv") && error.contains(cause) && !error.contains('\n'),
            "{error}"
        );
    }
}
