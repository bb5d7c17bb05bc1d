//! Files that are made to cost too much, or to reach past an end.

use std::io::Write;

use crate::{read, seed};

#[track_caller]
fn says(bytes: &[u8], expected: &str) {
    let outcome = read(bytes);
    assert!(outcome.contains(expected), "{outcome}");
}

fn find(bytes: &[u8], wanted: &[u8]) -> usize {
    bytes.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

fn with_number(mut bytes: Vec<u8>, at: usize, number: u64) -> Vec<u8> {
    bytes[at..at + 8].copy_from_slice(&number.to_le_bytes());
    bytes
}

fn array(header: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x02\0", &counted(header)[..], &[0, 7, 1, 9]].concat()
}

#[test]
fn an_arrays_header_is_read_in_one_pass() {
    let fields = b"[('time_ms', '|u1'), (\"driver's \xb0\", '|i1')]";
    let header = [b"{'descr': ", &fields[..], b", 'fortran_order': False, 'shape': (2L,), }\n"];
    assert_eq!(read(&array(&header.concat())), "driver's ° 2 [7.0, 9.0]");
    for depth in [60, 1_000_000] {
        says(&array(&b"[".repeat(depth)), "not a .npy file");
    }
    says(b"\x93NUMPY\x02\0\xFF\xFF\xFF\xFF{", "not a .npy file");
    let of = |kind: &str, shape: &str| {
        array(format!("{{'descr': {kind}, 'fortran_order': False, 'shape': {shape}}}").as_ref())
    };
    says(&of("'<f4'", "(4294967296, 4294967296, 4294967296)"), "cut short");
    says(&of("'<c8'", "(1,)"), "its type, \"<c8\", is not read");
    says(&of("[('a', '|u1', (2,))]", "(1,)"), "more than plain numbers");
}

#[test]
fn a_blf_that_states_any_size_gives_its_frames() {
    for size in [1 << 63, u64::MAX] {
        let log = with_number(seed("can_log/drive.blf"), 16, size);
        says(&log, "MOTION.SPEED 2 [36.0, 36.0]");
        says(&log, "cut off");
    }
}

#[test]
fn an_mf4_whose_blocks_link_in_a_circle_is_refused() {
    let log = seed("mf4/unsorted.mf4");
    says(&log, "MOTION.SPEED 3 [36.0, 36.0]");
    for id in [b"##DG", b"##CG", b"##CN"] {
        let at = find(&log, id);
        says(&with_number(log.clone(), at + 24, at as u64), "link in a circle");
    }
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn record(opcode: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[opcode][..], &(parts.concat().len() as u64).to_le_bytes(), &parts.concat()].concat()
}

/// The records of a topic `/t` with one message, all of whose bytes are 7.
fn topic(name: &str, definition: &str) -> Vec<u8> {
    let [name, definition] = [name, definition].map(|text| counted(text.as_bytes()));
    [
        record(3, &[&[1, 0], &name, &counted(b"ros2msg"), &definition]),
        record(4, &[&[1, 0, 1, 0], &counted(b"/t"), &counted(b"cdr"), &[0; 4]]),
        record(5, &[&[1, 0], &[0; 20], &[0, 1, 0, 0], &[7; 99]]),
    ]
    .concat()
}

/// A bag with no index.
fn bag(records: &[u8]) -> Vec<u8> {
    [mcap::MAGIC, records, &record(2, &[&[0; 20]]), mcap::MAGIC].concat()
}

fn chunk(compression: &str, packed: &[u8]) -> Vec<u8> {
    let size = (packed.len() as u64).to_le_bytes();
    record(6, &[&[0; 28], &counted(compression.as_bytes()), &size, packed])
}

#[test]
fn a_definition_that_costs_without_bound_is_left_out() {
    says(&bag(&topic("a/A", "uint8[0][64][64][64][64][64][64] x")), "an array of no items");
    let doubling: String = (0..15).map(|at| format!("B{at} x\nB{at} y\nMSG: a/B{at}\n")).collect();
    says(&bag(&topic("a/A", &doubling)), "too deep or too large");
}

#[test]
fn a_frames_field_that_is_named_as_a_far_byte_is_none() {
    says(&bag(&topic("can_msgs/Frame", "uint8 data[999]")), "describes any of its 1 frames");
}

#[test]
fn a_bag_with_no_index_is_read_in_each_compression_and_up_to_a_cut() {
    let records = topic("a/A", "uint8 x");
    let mut lz4 = lz4::EncoderBuilder::new().build(Vec::new()).unwrap();
    lz4.write_all(&records).unwrap();
    let zstd = zstd::encode_all(&records[..], 0).unwrap();
    for (compression, packed) in [("", &records), ("zstd", &zstd), ("lz4", &lz4.finish().0)] {
        let chunk = chunk(compression, packed);
        assert_eq!(read(&bag(&chunk)), "/t.x 1 [7.0, 7.0]");
        for cut in 1..chunk.len() {
            let cut = [mcap::MAGIC, &chunk, &chunk[..cut]].concat();
            says(&cut, "/t.x ");
            says(&cut, "cut off");
        }
    }
}

#[test]
fn records_that_are_not_needed_are_not_parsed() {
    // An attachment that ends before its checksum.
    let attachment = record(9, &[&[0; 32]]);
    let records = [attachment.clone(), topic("a/A", "uint8 x")].concat();
    assert_eq!(read(&bag(&records)), "/t.x 1 [7.0, 7.0]");
    let whole = seed("mcap/plain.mcap");
    let (start, tail) = whole.split_at(whole.len() - 37);
    assert_eq!(read(&[start, &attachment, tail].concat()), read(&whole));
}

#[test]
fn an_index_that_does_not_fit_the_bag_is_done_without() {
    let whole = seed("mcap/packed.mcap");
    says(&whole, "/joints.velocity[1] 2 [1.0, 1.0]");
    // The chunk's sizes, packed and unpacked, end its index.
    let sizes = whole.windows(4).rposition(|window| window == b"zstd").unwrap() + 4;
    for at in [sizes, sizes + 8] {
        assert_eq!(read(&with_number(whole.clone(), at, 500 << 20)), read(&whole));
    }
}
