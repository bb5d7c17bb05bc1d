//! Seeded damage to the seeds. The crates' own tests include this file; no fuzz target does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// The damaged copies of each seed.
const COPIES: usize = 200;
const LIMITS: [&[u8]; 6] =
    [&[0; 8], &[0xFF; 8], b"\n", b"-9223372036854775808", b"18446744073709551615", b"1e308"];

/// Passes `check` each seed whose path starts with `start`, such as `text/key`, whole and damaged.
pub fn each_damaged(start: &str, mut check: impl FnMut(&[u8])) {
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let seeds = above.find_map(|folder| folder.join("fuzz/seeds").canonicalize().ok()).unwrap();
    let (folder, name) = start.split_once('/').unwrap();
    let files = seeds.join(folder).read_dir().unwrap().map(Result::unwrap);
    let files: Vec<_> =
        files.filter(|file| file.file_name().to_string_lossy().starts_with(name)).collect();
    assert!(!files.is_empty(), "no seed starts with {start}");
    for path in files.iter().map(|file| file.path()) {
        let (seed, mut random) = (std::fs::read(&path).unwrap(), Pcg64::seed_from_u64(0));
        for copy in 0..=COPIES {
            let mut bytes = seed.clone();
            (0..copy.min(1 + copy % 4)).for_each(|_| damage(&mut bytes, &mut random));
            let checked = catch_unwind(AssertUnwindSafe(|| check(&bytes)));
            assert!(checked.is_ok(), "{} as \"{}\"", path.display(), bytes.escape_ascii());
        }
    }
}

fn damage(bytes: &mut Vec<u8>, random: &mut Pcg64) {
    let [at, from] = [(); 2].map(|()| random.random_range(0..=bytes.len()));
    let new = match random.random_range(0..8) {
        0 => return bytes.truncate(at),
        1 | 2 => LIMITS[random.random_range(0..LIMITS.len())].to_vec(),
        3 | 4 => bytes[from..].iter().copied().take(random.random_range(1..24)).collect(),
        _ => vec![random.random()],
    };
    // Binary formats are reached best if nothing moves.
    let old = if random.random_bool(0.75) { new.len() } else { random.random_range(0..4) };
    bytes.splice(at..bytes.len().min(at + old), new);
}
