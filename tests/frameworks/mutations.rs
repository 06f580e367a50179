//! Randomly damaged files give a trace or a refusal, and never a panic.

use std::io::Read;

use kernscope_ingest::{Location, ReadOptions};

use super::recordings::recording;
use super::torch_memory::{pickle, snapshot};

const EXTREMES: [&[u8]; 4] =
    [b"9223372036854775807", b"-9223372036854775", b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f", b"\0"];

#[test]
fn damage_never_panics() {
    let gunzip = |name| {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&recording(name)[..]).read_to_end(&mut bytes).unwrap();
        bytes
    };
    let names = ["tensorflow.xplane.pb.gz", "tf-timeline.json.gz", "onnxruntime.json.gz", "pytorch-memory.json.gz"];
    let mut random = fastrand::Rng::with_seed(4);
    for original in names.map(gunzip).into_iter().chain([pickle(&snapshot())]) {
        let mut read_count = 0;
        for _ in 0..200 {
            let mut bytes = original.clone();
            let at = random.usize(..bytes.len());
            match random.u8(..3) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => drop(bytes.splice(at..=at, random.choice(EXTREMES).unwrap().iter().copied())),
                _ => bytes.truncate(at),
            }
            let outcome = kernscope_ingest::read(&Location::in_memory("damaged", &bytes), &ReadOptions::default());
            read_count += usize::from(outcome.is_ok());
        }
        assert!(
            (1..200).contains(&read_count),
            "some damage is harmless and some is fatal, but {read_count} were read"
        );
    }
}
