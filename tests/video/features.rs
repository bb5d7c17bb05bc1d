//! The features: their match to the publishers', their cache, and features from elsewhere.

use std::fs::{self, File};

use crate::clips::{RATE, TRAINED, convert, encode};
use crate::programs::Folder;

/// The values of a `.npy` file of 32-bit floats.
fn array(folder: &Folder, name: &str) -> Vec<f32> {
    let bytes = folder.read(name);
    let values = bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..].as_chunks().0;
    values.iter().copied().map(f32::from_le_bytes).collect()
}

#[test]
fn backbones_give_their_publishers_features_whichever_way_up_the_video_is_stored() {
    // From timm 1.0.32 and transformers 5.27.1 with their own resizing: the sum of each sixteenth.
    let references: [(&str, [f32; 16]); 2] = [
        (
            "timm/resnet18.a1_in1k",
            [
                3.27, 3.528, 3.705, 4.615, 4.329, 3.739, 8.557, 2.244, 5.114, 2.646, 3.238, 2.593,
                3.625, 3.84, 5.39, 2.698,
            ],
        ),
        (
            "facebook/dinov2-small",
            [
                12.535, 24.246, 5.276, -14.665, 3.933, 23.225, -5.676, -2.459, -3.264, 13.484,
                -17.726, -27.579, 0.263, -2.682, 15.285, -20.746,
            ],
        ),
    ];
    let folder = Folder::new();
    folder.write("data/recipe.toml", "[video]\ncache = \".cache\"\n");
    encode(&folder, "-c:v png data/upright.mov", [320, 180], 1, |_, x, y| {
        [x as u8, (x * y / 64) as u8, ((x / 20 + y / 20) % 2 * 200) as u8]
    });
    convert(&folder, "-i data/upright.mov -vf transpose=clock -c:v png turned.mov");
    // A track header's matrix that turns it back, as a phone writes one.
    let mut turned = folder.read("turned.mov");
    let matrix = turned.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    let entries = [0, -0x10000, 0, 0x10000, 0].map(i32::to_be_bytes);
    turned[matrix..][..20].copy_from_slice(entries.as_flattened());
    folder.write("data/turned.mov", turned);

    for (at, (backbone, expected)) in references.into_iter().enumerate() {
        folder.run(&format!("onset-train extract data --backbone {backbone} --out {at}"));
        let features = array(&folder, &format!("{at}/appearance/upright.npy"));
        for (part, expected) in features.chunks(features.len() / 16).zip(expected) {
            let sum: f32 = part.iter().sum();
            assert!(
                (sum - expected).abs() < 0.01 * expected.abs() + 0.05,
                "{backbone}: {sum}, not {expected}"
            );
        }
        assert_eq!(array(&folder, &format!("{at}/appearance/turned.npy")), features);
    }
}

#[test]
fn extraction_resumes_and_its_features_give_what_the_video_gives() {
    let (folder, trained) = (Folder::new(), |name: &str| TRAINED.path(name).display().to_string());
    folder.write("data/recipe.toml", "[video]\ncache = \"../cache\"\n");
    folder.write("data/a.mp4", TRAINED.read("test.mp4"));
    let extracted = |out: &str| {
        folder.run(&format!("onset-train extract data --out {out}"))[1].matches("Extracted").count()
    };
    assert_eq!(extracted("first"), 1);
    let cached = fs::read_dir(folder.path("cache")).unwrap().next().unwrap().unwrap().path();
    convert(&folder, "-i data/a.mp4 -t 1 data/b.mkv");
    assert_eq!(extracted("second"), 1);
    File::options().write(true).open(cached).unwrap().set_len(9000).unwrap();
    assert_eq!([extracted("third"), extracted("fourth")], [1, 0]);

    let run =
        |inputs: &str| format!("onset run {} {inputs} --frames --json", trained("model.onset"));
    let expected = folder.run(&run("data/a.mp4"));
    assert_eq!(folder.run(&run("fourth/appearance/a.npy fourth/motion/a.npy")), expected);
    let [appearance, motion] =
        ["appearance", "motion"].map(|name| array(&folder, &format!("first/{name}/a.npy")));
    let rows = appearance.chunks(512).zip(motion.chunks(57)).flat_map(|(a, b)| [a, b].concat());
    let rows: Vec<u8> = rows.flat_map(f32::to_le_bytes).collect();
    folder.write("rows", &rows);
    assert_eq!(folder.run(&run("features:rows")), expected);
    folder.write("rows", &rows[..3000]);
    folder.refuses(&run("features:rows"), &["within a row of 569"]);
}

#[test]
fn labels_count_from_the_video_where_they_would_also_fit_the_sensors_clock() {
    let folder = Folder::new();
    encode(&folder, "-pix_fmt yuv420p a.mp4", [32, 32], 80 * RATE, |at, x, _| {
        [(at + 8 * x) as u8; 3]
    });
    folder.write("data/a.mp4", folder.read("a.mp4"));
    let rows = (0..800).map(|row| format!("{},{}\n", 61.0 + f64::from(row) / 10.0, row % 7));
    folder.write("data/a.csv", format!("time (s),load\n{}", rows.collect::<String>()));
    folder.write("data/a.labels.csv", "start,end,label\n70,72,push\n");
    folder.write("data/recipe.toml", "[video]\nbackbone = \"none\"\ncache = \"../cache\"\n");
    folder.run("onset-train extract data --out out");
    let targets = array(&folder, "out/target_perframe/a.npy");
    // Background, the action, and ambiguous.
    let first = targets.chunks(3).position(|classes| classes[1] == 1.0).unwrap();
    assert!(first.abs_diff(70 * 5) <= 1, "{first}");
}

#[test]
fn a_backbone_that_cannot_be_used_is_refused() {
    let folder = Folder::new();
    folder.write("data/a.mp4", "");
    folder.write("other/config.json", r#"{"architecture": "convnext_tiny"}"#);
    folder.refuses(
        "onset-train extract data --out out --backbone other",
        &["convnext_tiny", "resnet18"],
    );
    folder.refuses("onset-train extract data --out out --backbone ../x", &["neither a folder"]);
}
