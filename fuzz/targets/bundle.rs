//! Bundles: an archive or a tensor file as it is, or an envelope that gets its hashes put right.

#![no_main]

use onset::{Bundle, Detector, Manifest, Weights};
use onset_fuzz::parts;
use onset_io::Reading;
use onset_store::PublicKey;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The most weights, and held samples in a frame, of a model that is run. More only take longer.
const MOST_WEIGHTS: usize = 30_000;
const MOST_SAMPLES: usize = 1_000;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(b"{") {
        sealed(input).inspect(|bytes| open(bytes));
    } else {
        open(input);
        let _ = Weights::from_bytes(input);
    }
});

fn open(bytes: &[u8]) {
    let Ok(bundle) = Bundle::from_bytes(bytes) else { return };
    let _ = (PublicKey::of(&bundle), Reading::of(bundle.manifest()));
    // This runs the student on the golden vectors.
    let _ = Detector::new(&bundle);
}

/// The bundle of an envelope, a signature, and edits to its weights and to its golden vectors.
fn sealed(input: &[u8]) -> Option<Vec<u8>> {
    let [envelope, signature, weight_edits, golden_edits] = parts(input);
    let mut envelope: Value = serde_json::from_slice(envelope).ok()?;
    let manifest = serde_json::from_value(envelope.get("model")?.clone()).ok()?;
    let (mut weights, mut golden) = tensors(&manifest)?;
    edit(&mut weights, weight_edits);
    edit(&mut golden, golden_edits);
    let mut members = vec![
        ("weights.safetensors", weights.to_bytes()),
        ("golden.safetensors", golden.to_bytes()),
        ("files/car.dbc", Vec::new()),
    ];
    for (name, bytes) in &members {
        *envelope.get_mut("members")?.get_mut(name)? = sha256(bytes).into();
    }
    let envelope = envelope.to_string().into_bytes();
    let digest = format!("{}  manifest.json\n", sha256(&envelope));
    members.extend([
        ("manifest.json", envelope),
        ("manifest.sha256", digest.into()),
        ("manifest.sig", signature.into()),
    ]);
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().ok()
}

/// Weights and golden vectors that fit `manifest`, if it is sound and small.
fn tensors(manifest: &Manifest) -> Option<(Weights, Weights)> {
    // Only a manifest that passes its own checks comes to lack a tensor.
    let refusal = Bundle::new(manifest.clone(), Weights::default()).unwrap_err();
    if !refusal.to_string().ends_with("no tensor input.mean") {
        return None;
    }
    let sizes = manifest.network.tensors().into_iter().map(|(_, shape)| shape.iter().product());
    if sizes.fold(0, usize::saturating_add) > MOST_WEIGHTS
        || manifest.framing.slots * manifest.channels.len() > MOST_SAMPLES
    {
        return None;
    }
    let bundle = Bundle::new(manifest.clone(), manifest.network.random_weights(0)).ok()?;
    let (_, golden) = bundle.members().into_iter().find(|(name, _)| name.starts_with("golden"))?;
    Some((bundle.weights().clone(), Weights::from_bytes(&golden).unwrap()))
}

/// Each six bytes choose a tensor and a place in it, and give the number to put there.
fn edit(weights: &mut Weights, edits: &[u8]) {
    for &[tensor, at, ref number @ ..] in edits.as_chunks::<6>().0 {
        let tensor = usize::from(tensor) % weights.0.len();
        let values = &mut weights.0.values_mut().nth(tensor).unwrap().values;
        if let Some(value) = values.get_mut(usize::from(at)) {
            *value = f32::from_le_bytes(*number);
        }
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
