//! Signing, installing and rolling back, with no service running.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::logs;
use crate::programs::*;

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/formats");

/// A folder with a board's config, and a key that the board trusts.
pub fn board(config: &str) -> Folder {
    let folder = Folder::new();
    folder.write("onset.toml", format!("store = \"store\"\nevents = \"events\"\nstatus = \"status\"\nboards = \"boards\"\n{config}"));
    folder.run("onset-train keygen fleet");
    folder.run("onset trust fleet.pub --config onset.toml");
    folder
}

impl Folder {
    /// Signs `model` as release `number`, in `NUMBER.onset`.
    pub fn sign(&self, model: &str, number: u32) {
        self.run(&format!("onset-train sign {model} --key fleet.key --name driving --release {number} --out {number}.onset"));
    }

    /// The exit code and the JSON of a field command.
    pub fn field(&self, line: &str) -> (i32, Value) {
        let output =
            self.command(&format!("onset {line} --config onset.toml --json")).output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
    }

    pub fn must(&self, line: &str) -> Value {
        let (code, printed) = self.field(line);
        assert_eq!((code, &printed["ok"]), (0, &json!(true)), "{line}: {printed}");
        printed
    }

    pub fn active(&self) -> Value {
        self.field("status").1["store"]["active"]["release"]["number"].clone()
    }
}

#[test]
fn each_refusal_has_its_code_says_what_to_do_and_changes_nothing() {
    let folder = board("inputs = [\"can:can0\"]\ndbc = [\"car.dbc\"]");
    folder.write("car.dbc", logs::dbc());
    let refuses = |line: &str, code: i32, kind: &str| {
        let before = fs::read(folder.path("store/state.json")).ok();
        let (exit, printed) = folder.field(line);
        assert_eq!((exit, printed["error"].as_str()), (code, Some(kind)), "{line}: {printed}");
        assert!(
            printed["message"].as_str().unwrap().contains("; ")
                && fs::read(folder.path("store/state.json")).ok() == before
        );
    };
    refuses("rollback", 19, "nothing_earlier");
    (1..3).for_each(|number| folder.sign("DRIVING", number));
    folder.sign("DRIVING --boards orin-nano,orin-nx", 3);
    folder.sign(&format!("{MODELS}/terrain.onset"), 4);
    folder.write("other/car.dbc", logs::dbc().replace("m/s", "V"));
    folder.sign("DRIVING --carry other/car.dbc", 5);
    folder.run("onset-train keygen other");
    folder.run("onset-train sign DRIVING --key other.key --name driving --release 6 --out 6.onset");
    let mut bytes = folder.read("2.onset");
    folder.write("cut.onset", &bytes[..bytes.len() / 2]);
    bytes[100_000] ^= 1;
    folder.write("flipped.onset", bytes);
    folder.run("onset inspect 2.onset --extract parts");
    let newer = "sed -i 's/\"format\": 2/\"format\": 9/' manifest.json && sha256sum manifest.json >manifest.sha256 && tar --format=ustar -cf ../newer.onset *";
    assert!(
        Command::new("sh")
            .args(["-c", newer])
            .current_dir(folder.path("parts"))
            .status()
            .unwrap()
            .success()
    );

    folder.must("verify 2.onset");
    assert!(!folder.path("store/state.json").exists());
    folder.must("install 2.onset");
    let cases = [
        ("DRIVING", 10, "unsigned"),
        ("6.onset", 11, "untrusted"),
        ("flipped.onset", 12, "altered"),
        ("cut.onset", 12, "altered"),
        ("1.onset", 13, "older"),
        ("newer.onset", 14, "newer_format"),
        ("3.onset", 15, "other_hardware"),
        ("4.onset", 16, "channels"),
        ("5.onset", 16, "channels"),
    ];
    for (model, code, kind) in cases {
        ["verify", "install"]
            .iter()
            .for_each(|command| refuses(&format!("{command} {model}"), code, kind));
    }
    let config = folder.text("onset.toml");
    folder.write("onset.toml", format!("step_budget = 1e-9\n{config}"));
    refuses("install 2.onset", 18, "too_slow");
    folder.write("onset.toml", config);

    let key = folder.must("trust other.pub")["keys"].as_array().unwrap().len();
    assert_eq!(
        (key, &folder.must("install 6.onset")["bundle"]["release"]["number"]),
        (2, &json!(6))
    );
    folder.must(&format!(
        "trust --remove {}",
        folder.must("verify 6.onset")["key"].as_str().unwrap()
    ));
    refuses("verify 6.onset", 11, "untrusted");
    folder.must("rollback");
    assert_eq!(folder.active(), 2);
    folder.must("install 1.onset --allow-older");
    folder.must("install DRIVING --allow-unsigned");
}

#[test]
fn a_secret_key_is_private_and_never_overwritten_or_shipped() {
    let folder = board("");
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(
            &folder.path("fleet.key").metadata().unwrap().permissions()
        ) & 0o077,
        0
    );
    folder.refuses("onset-train keygen fleet", &["already there"]);
    folder.refuses("onset trust fleet.key --config onset.toml", &["secret key"]);
    folder.refuses("onset-train sign DRIVING --key fleet.key --name a --release 1 --out a.onset --carry fleet.key", &["not a DBC"]);
    folder.refuses(
        "onset-train sign DRIVING --key fleet.key --name ../a --release 1 --out a.onset",
        &["only letters"],
    );
}

#[test]
fn doctor_names_each_problem_with_its_remedy() {
    let folder = board("inputs = [\"can:absent0\", \"serial:absent\"]");
    let (code, printed) = folder.field("doctor");
    let failed =
        printed["checks"].as_array().unwrap().iter().filter(|check| check["level"] == "fail");
    let failed: Vec<_> = failed.map(|check| check["found"].as_str().unwrap()).collect();
    assert!(
        code == 1
            && matches!(failed[..], [can, serial, bundle] if can.contains("modprobe") && serial.contains("plugged in") && bundle.contains("onset install")),
        "{failed:?}"
    );
    folder.write(
        "onset.toml",
        folder.text("onset.toml").replace("\"can:absent0\", \"serial:absent\"", "\"udp:0\""),
    );
    folder.must("install DRIVING --allow-unsigned");
    folder.must("doctor");
    folder.write("onset.toml", "input = 1");
    assert!(
        folder.field("doctor").1["checks"][0]["found"]
            .as_str()
            .unwrap()
            .contains("line 1: unknown field `input`")
    );
}

/// These files are never rewritten: what users stored must open in every later release.
#[test]
fn a_store_and_a_clip_of_each_format_still_open() {
    let folder = board("");
    assert!(
        Command::new("cp")
            .args(["-r", &format!("{FORMATS}/store-1"), "store"])
            .current_dir(folder.path(""))
            .status()
            .unwrap()
            .success()
    );
    let status = folder.field("status").1;
    assert_eq!((folder.active(), &status["store"]["trial"]["healthy"]), (json!(2), &json!(0)));
    folder.must(&format!("trust {FORMATS}/bundle-2.pub"));
    let signed = format!("store/{}.onset", status["store"]["active"]["digest"].as_str().unwrap());
    assert_eq!(folder.must(&format!("verify {signed}"))["bundle"], status["store"]["active"]);
    assert!(folder.run(&format!("onset inspect {signed}"))[0].contains("carries     car.dbc"));
    folder.must("rollback");
    assert_eq!(folder.active(), 1);

    folder.write(
        "model.onset",
        fs::read(format!("{FORMATS}/{}", signed.replace("store", "store-1"))).unwrap(),
    );
    let clip = format!("{FORMATS}/clips-1/clip-000001");
    let facts: Value = serde_json::from_slice(&fs::read(format!("{clip}.json")).unwrap()).unwrap();
    crate::service::assert_replays(
        &facts,
        &folder.json(&format!(
            "onset run model.onset {clip}.csv --profile {clip}.toml --frames --json"
        )),
    );
}
