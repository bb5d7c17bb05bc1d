//! Training on video files, and running on them.

use std::fmt::Write;

use crate::clips::*;
use crate::programs::{Folder, number, of_type};

#[test]
fn motion_alone_tells_the_classes_apart() {
    let lines = TRAINED.json("onset run model.onset test.mp4 --frames --json");
    assert_eq!((starts(&lines), healths(&lines)), (vec!["right", "left"], vec!["ok"]));
    for (start, expected) in of_type(&lines, "start").into_iter().zip([2.0, 6.0]) {
        assert!((expected..expected + 0.9).contains(&number(&start["t"])), "{start}");
    }
    assert_eq!(of_type(&lines, "frame").len(), 50);

    let folder = Folder::new();
    folder.write("test.mp4", TRAINED.read("test.mp4"));
    folder.write("test.labels.csv", labels(TEST, direction));
    let scores =
        folder.run(&format!("onset-train eval {} . --json", TRAINED.path("model.onset").display()));
    assert!(number(&serde_json::from_str::<serde_json::Value>(&scores[0]).unwrap()["map"]) > 0.95);
}

#[test]
fn a_variable_rate_moves_no_event() {
    // A third of the pictures for five seconds, and then all.
    convert(&TRAINED, r"-i test.mp4 -vf select=gte(t\,5)+not(mod(n\,3)) -vsync vfr variable.mkv");
    let [steady, variable] = ["test.mp4", "variable.mkv"]
        .map(|video| TRAINED.json(&format!("onset run model.onset {video} --json")));
    assert_eq!(starts(&variable), ["right", "left"]);
    for (steady, variable) in of_type(&steady, "start").into_iter().zip(of_type(&variable, "start"))
    {
        assert!((number(&steady["t"]) - number(&variable["t"])).abs() < 0.3, "{steady} {variable}");
    }
}

#[test]
fn pictures_may_change_size() {
    let (folder, test) = (Folder::new(), TRAINED.path("test.mp4").display().to_string());
    convert(&folder, &format!("-i {test} -t 5 -bf 0 a.h264"));
    convert(&folder, &format!("-ss 5 -i {test} -bf 0 -vf scale=256:192 b.h264"));
    folder.write("both.h264", [folder.read("a.h264"), folder.read("b.h264")].concat());
    convert(&folder, &format!("-r {RATE} -i both.h264 -c copy both.ts"));
    let lines =
        folder.json(&format!("onset run {} both.ts --json", TRAINED.path("model.onset").display()));
    assert_eq!(starts(&lines), ["right", "left"]);
}

#[test]
fn frozen_black_and_absent_pictures_show_in_health() {
    let filters = [
        r"loop=loop=60:size=1:start=15,setpts=N/15/TB",
        r"drawbox=c=black:t=fill:enable=between(t\,6\,7)",
        r"select=not(between(t\,8\,10))",
    ];
    let filters = filters.join(",");
    convert(&TRAINED, &format!("-i test.mp4 -vf {filters} -vsync vfr -c:v ffv1 faults.mkv"));
    let lines = TRAINED.json("onset run model.onset faults.mkv --frames --json");
    let expected = ["ok", "camera frozen", "ok", "camera black", "ok", "camera stale", "ok"];
    assert_eq!(healths(&lines), expected);
    assert_eq!(starts(&lines).last(), Some(&"left"));
}

#[test]
fn the_overlay_shows_each_action_while_it_lasts() {
    // Names that ffmpeg would take for an option, a protocol or a pattern.
    TRAINED.write("-a:b%d.mp4", TRAINED.read("test.mp4"));
    TRAINED.run("onset run --overlay=-out:%d.mp4 -- model.onset -a:b%d.mp4");
    let pixels = ffmpeg(&TRAINED, "-i file:-out:%d.mp4 -pix_fmt rgb24 -f rawvideo -")
        .output()
        .unwrap()
        .stdout;
    let pictures: Vec<_> = pixels.as_chunks::<3>().0.chunks(128 * 96).collect();
    assert_eq!(pictures.len(), TEST.len() * STEP * RATE);
    let is_green = |&&[red, green, blue]: &&[u8; 3]| green.saturating_sub(red.max(blue)) > 25;
    let has_action =
        |second: usize| pictures[second * RATE + RATE / 2].iter().filter(is_green).count() > 50;
    assert_eq!([1, 3, 5, 7, 9].map(has_action), [false, true, false, true, false]);

    TRAINED.refuses("onset run model.onset test.mp4 --overlay ./test.mp4", &["would replace"]);
    TRAINED.write("kept.mp4", "earlier footage");
    TRAINED.refuses("onset run model.onset test.mp4 --overlay kept.mp4", &["already there"]);
    TRAINED.refuses("onset run model.onset test.mp4 --overlay no/out.mp4", &["no/out.mp4"]);
    TRAINED.refuses("onset run DRIVING DRIVE --overlay out.mp4", &["reads a camera"]);
}

#[test]
fn bad_input_and_a_missing_decoder_are_named() {
    TRAINED.write("text.mp4", "not a video");
    TRAINED.refuses("onset run model.onset text.mp4", &["text.mp4", "no video can be read"]);
    convert(&TRAINED, "-i test.mp4 -c copy -movflags faststart whole.mp4");
    let whole = TRAINED.read("whole.mp4");
    TRAINED.write("cut.mp4", &whole[..whole.len() * 3 / 4]);
    TRAINED.refuses("onset run model.onset cut.mp4", &["cut.mp4", "damaged"]);
    TRAINED.refuses("onset run model.onset absent.mp4", &["absent.mp4", "No such file"]);
    TRAINED.refuses("onset run model.onset gst:nothing", &["no element \"nothing\""]);
    TRAINED.refuses("onset run model.onset test.mp4 DRIVE", &["only one video"]);
    let failed =
        TRAINED.command("onset run model.onset test.mp4").env("PATH", "").output().unwrap();
    assert!(String::from_utf8_lossy(&failed.stderr).contains("install the package ffmpeg"));

    let folder = Folder::new();
    folder.write("data/a.mp4", "not a video");
    folder.write("recipe.toml", recipe("backbone = \"none\""));
    folder.refuses(
        "onset-train fit recipe.toml --out model.onset",
        &["a.mp4", "no video can be read"],
    );
}

#[test]
fn a_camera_and_a_sensor_on_its_own_clock_fuse() {
    // The sensor is on in two steps of every four, and only moving while it is on is an action.
    const EPOCH: f64 = 1_700_000_000.13;
    let folder = Folder::new();
    let record = |name: &str, script: &str, seed: usize| {
        let is_on = |step: usize| (step + seed) % 4 < 2;
        let mut rows = "time,load\n".to_owned();
        for sample in 0..script.len() * STEP * 50 {
            let load = f64::from(is_on(sample / 50 / STEP)) + 0.1 * (sample as f64 * 1.7).sin();
            writeln!(rows, "{:.2},{load:.3}", EPOCH + sample as f64 / 50.0).unwrap();
        }
        folder.write(&format!("{name}.csv"), rows);
        let class = |at, step| if step == 'r' && is_on(at) { "push" } else { "background" };
        folder.write(&format!("{name}.labels.csv"), labels(script, class));
        clip(&folder, name, script, seed);
    };
    (0..8).for_each(|seed| record(&format!("data/{seed}"), [".r.r.r", "r..rr."][seed / 4], seed));
    record("test", "..r..r.", 12);
    folder.write("recipe.toml", recipe("backbone = \"none\""));
    folder.run("onset-train fit recipe.toml --out model.onset");

    let lines = folder.json("onset run model.onset test.csv test.mp4 --frames --json");
    assert_eq!((starts(&lines), healths(&lines)), (vec!["push"], vec!["ok"]));
    assert!((10.0..11.0).contains(&(number(&of_type(&lines, "start")[0]["t"]) - EPOCH)));
    // A video that begins four seconds before the sensor also ends before it.
    folder.write("test.start", (EPOCH - 4.0).to_string());
    let shifted = folder.json("onset run model.onset test.csv test.mp4 --frames --json");
    assert_eq!(healths(&shifted), ["load missing", "ok", "camera stale"]);
    folder.refuses("onset run model.onset test.mp4", &["also reads", "load"]);
}
