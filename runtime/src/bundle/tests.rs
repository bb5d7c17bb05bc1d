use super::*;
use crate::student::TrunkShape;
use crate::{Detector, Kernel, Precision, Shape};

fn small(precision: Precision) -> Bundle {
    let trunk = TrunkShape { dilations: vec![1], ..Shape::sensor().sentinel };
    let shape =
        Shape { features: 5, classes: 3, body: trunk.clone(), sentinel: trunk, ..Shape::sensor() };
    Bundle::new(Manifest::for_shape(shape.clone(), precision), shape.random_weights(1)).unwrap()
}

/// The error for a bundle whose manifest was edited, and its digest put right.
fn error_after_edit(from: &str, to: &str) -> String {
    let mut members = small(Precision::F32).members();
    let manifest = String::from_utf8(members[0].1.clone()).unwrap();
    assert!(manifest.contains(from));
    members[0].1 = manifest.replace(from, to).into_bytes();
    members[1].1 = digest_line(&members[0].1).into_bytes();
    let bundle = Bundle::from_bytes(&archive::pack(&members));
    bundle.and_then(|bundle| Detector::new(&bundle)).unwrap_err().to_string()
}

#[test]
fn a_bundle_reads_back_and_passes_on_every_kernel() {
    for precision in [Precision::F32, Precision::Int8] {
        let bundle = small(precision);
        assert_eq!(Bundle::from_bytes(&bundle.to_bytes()).unwrap(), bundle);
        for kernel in Kernel::available() {
            Detector::with_kernel(&bundle, kernel).unwrap();
        }
    }
}

#[test]
fn no_flipped_byte_or_truncation_changes_the_model() {
    let bundle = small(Precision::F32).with_file("car.dbc", b"BU_:".into()).unwrap();
    let mut bytes = bundle.to_bytes();
    let same_or_refused = |bytes: &[u8]| match Bundle::from_bytes(bytes) {
        Ok(read) => read == bundle,
        Err(error) => !error.to_string().contains('\n'),
    };
    for at in (0..bytes.len()).step_by(3) {
        bytes[at] ^= 1 << (at % 8);
        assert!(same_or_refused(&bytes), "flipped at {at}");
        bytes[at] ^= 1 << (at % 8);
        assert!(same_or_refused(&bytes[..at]), "cut at {at}");
    }
}

#[test]
fn a_manifest_that_does_not_fit_is_refused_by_cause() {
    assert!(error_after_edit("\"format\": 1", "\"format\": 4").contains("newer"));
    assert!(error_after_edit("\"hidden\": 16", "\"hidden\": 32").contains("block.0.up.weight"));
    assert!(error_after_edit("\"span\": 50", "\"span\": 63").contains("64 frames"));
    assert!(error_after_edit("\"slots\": 1", "\"slots\": 0").contains("slots"));
    assert!(error_after_edit("\"f32\"", "\"int8\"").contains("golden vectors fail"));
}

#[test]
fn weights_must_be_finite() {
    let Bundle { manifest, mut weights, .. } = small(Precision::F32);
    weights.0.get_mut("body.embed.bias").unwrap().values[3] = f32::NAN;
    assert!(Bundle::new(manifest, weights).unwrap_err().to_string().contains("body.embed.bias"));
}

#[test]
fn members_with_odd_paths_or_huge_sizes_are_refused() {
    let whole = small(Precision::F32).to_bytes();
    let cases = [
        ("../../etc/passwd", 0, "unknown member"),
        ("/files/a", 0, "unknown member"),
        ("files/../a", 0, "unknown member"),
        ("files/a", 0, "unknown member"),
        (WEIGHTS, 0, "twice"),
        ("big", 1 << 60, "cut short"),
    ];
    for (name, size, cause) in cases {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(size);
        header.set_cksum();
        let error = Bundle::from_bytes(&[header.as_bytes(), &whole[..]].concat()).unwrap_err();
        assert!(error.to_string().contains(cause), "{name}: {error}");
    }
    assert!(small(Precision::F32).with_file("../a", Vec::new()).is_err());
}
