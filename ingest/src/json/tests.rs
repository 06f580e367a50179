//! The reader against `serde_json`, and on damaged text, at every chunk size.

use fastrand::Rng;
use serde_json::{Map, Value as Json, json};
use tempfile::NamedTempFile;

use super::collector::Collector;
use super::document::Document;
use super::event::Event;
use super::value::Value;
use crate::input::{Input, Location};

#[derive(Default, Debug, PartialEq)]
struct Seen(Vec<Json>);

fn decoded(value: Value<'_>) -> Json {
    json!(String::from_utf8_lossy(&value.compact()))
}

impl Collector for Seen {
    fn event(&mut self, event: &Event<'_>) {
        let args: Map<_, _> =
            event.args().map(|(key, value)| (String::from_utf8_lossy(key).into_owned(), decoded(value))).collect();
        self.0.push(json!({"name": event.name().text(), "ts_ns": event.ts().micros_as_ns(), "args": args}));
    }

    fn append(&mut self, next: Self) {
        self.0.extend(next.0);
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    events: Vec<Json>,
    /// Code, count and position.
    faults: Vec<(&'static str, u64, Option<u64>)>,
    base_ns: Option<i64>,
}

fn read_in_chunks(text: &[u8], chunk_bytes: usize) -> Result<Outcome, String> {
    read_location(&Location::in_memory("test", text), chunk_bytes)
}

fn read_location(location: &Location, chunk_bytes: usize) -> Result<Outcome, String> {
    let mut input = Input::open(location, &Default::default()).map_err(|e| e.to_string())?;
    let mut document = Document::open(&mut input).map_err(|e| e.to_string())?.ok_or("not a trace")?;
    document.chunk_bytes = chunk_bytes;
    let (seen, members, diagnostics) = document.read::<Seen>().map_err(|e| e.to_string())?;
    let faults = diagnostics.iter().map(|found| (found.code, found.count, found.first_position)).collect();
    Ok(Outcome { events: seen.0, faults, base_ns: members.get("base").int() })
}

fn as_stream_and_file(text: &[u8]) -> (NamedTempFile, [Location; 2]) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let on_disk = Location::of_file(file.path().to_owned()).unwrap();
    (file, [Location::in_memory("test", text), on_disk])
}

/// Reads `text` as a stream and as a file, with 1 and 4 threads, and with every chunk size, which puts a boundary at
/// every byte.
fn read(text: impl AsRef<[u8]>) -> Result<Outcome, String> {
    let text = text.as_ref();
    let (_file, locations) = as_stream_and_file(text);
    let whole = read_in_chunks(text, 1 << 16);
    for (threads, stride) in [(1, 1), (4, 23)] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            for chunk_bytes in (1..=text.len()).step_by(stride) {
                let context = String::from_utf8_lossy(text);
                for location in &locations {
                    let (outcome, label) = (read_location(location, chunk_bytes), location.label());
                    assert_eq!(outcome, whole, "{label} in chunks of {chunk_bytes}: {context}");
                }
            }
        });
    }
    whole
}

fn awkward_text(random: &mut Rng) -> String {
    let pieces = [
        "a",
        "kernel_name_longer_than_a_block",
        "},{",
        "}, {\"ph\":\"X\"}",
        "]",
        "\\",
        "\"",
        "\n",
        "é",
        "😀",
        "\u{1}",
        " ",
    ];
    (0..random.usize(0..4)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn awkward_value(random: &mut Rng, depth: usize) -> Json {
    match random.usize(0..if depth < 3 { 7 } else { 4 }) {
        0 => json!(awkward_text(random)),
        1 => json!(random.i64(..)),
        2 => json!(random.f64() * 1e-9),
        3 => json!(random.bool()),
        4 => json!([{"ph": "X", "ts": 1}, {"ph": "X", "ts": 2}]),
        5 => (0..random.usize(0..3)).map(|_| awkward_value(random, depth + 1)).collect(),
        _ => json!({"k": awkward_value(random, depth + 1)}),
    }
}

/// Writes `value` with shuffled members and random white space.
fn write_loosely(value: &Json, random: &mut Rng, shuffle_depth: usize, out: &mut String) {
    let space = |random: &mut Rng| ["", "", " ", "\n    ", "\r\n\t", "                    "][random.usize(..6)];
    out.push_str(space(random));
    let (brackets, mut items): (_, Vec<_>) = match value {
        Json::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Json::Object(members) => (['{', '}'], members.iter().map(|(key, item)| (Some(key), item)).collect()),
        scalar => return out.push_str(&(scalar.to_string() + space(random))),
    };
    if value.is_object() && shuffle_depth > 0 {
        random.shuffle(&mut items);
    }
    out.push(brackets[0]);
    for (index, (key, item)) in items.into_iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        if let Some(key) = key {
            out.push_str(&format!("{}\"{key}\"{}:", space(random), space(random)));
        }
        write_loosely(item, random, shuffle_depth.saturating_sub(1), out);
    }
    out.push(brackets[1]);
    out.push_str(space(random));
}

#[test]
fn agrees_with_serde_json_at_every_chunk_boundary() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let event = |random: &mut Rng| {
            let args = json!({"a": awkward_value(random, 0), "b": awkward_value(random, 0)});
            json!({"ph": "X", "name": awkward_text(random), "ts": random.u32(..), "extra": awkward_value(random, 2), "args": args})
        };
        let events: Vec<_> = (0..random.usize(1..5)).map(|_| event(&mut random)).collect();
        let document = json!({"traceEvents": events, "base": seed, "note": awkward_text(&mut random)});
        let mut text = String::new();
        write_loosely(&document, &mut random, 4, &mut text);

        let reference: Json = serde_json::from_str(&text).unwrap();
        let spelled = |(key, value): (&String, &Json)| {
            (key.clone(), json!(value.as_str().map_or(value.to_string(), str::to_owned)))
        };
        let expected = reference["traceEvents"].as_array().unwrap().iter().zip(&events).map(|(parsed, original)| {
            // Floats come from the original, as serde_json may parse one a last digit off.
            let args: Map<_, _> = original["args"].as_object().unwrap().iter().map(spelled).collect();
            json!({"name": parsed["name"], "ts_ns": parsed["ts"].as_i64().unwrap() * 1000, "args": args})
        });
        let expected = Outcome { events: expected.collect(), faults: vec![], base_ns: Some(seed as i64) };
        assert_eq!(read(&text), Ok(expected), "{text}");
    }
}

#[test]
fn random_damage_never_panics_or_depends_on_chunking() {
    let sound = between_two_events(r#"{"ph": "X", "name": "b\n", "ts": 2.5, "args": {"d": [[1], {"x": -1e3}]}}"#);
    let mut random = Rng::with_seed(7);
    for _ in 0..1500 {
        let mut text = sound.clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text.splice(at..at + random.usize(..2), random.choice(*b"\"\\{}[],:x\0\xff").filter(|_| random.bool()));
        }
        let chunk_bytes = random.usize(1..80);
        let (_file, locations) = as_stream_and_file(&text);
        for location in &locations {
            let context = String::from_utf8_lossy(&text);
            assert_eq!(read_location(location, chunk_bytes), read_in_chunks(&text, 1 << 16), "{context}");
        }
    }
}

const BEFORE: &str = r#"{"traceEvents": [{"ph": "X", "name": "a", "ts": 1}, "#;
const POSITION: Option<u64> = Some(BEFORE.len() as u64);

fn between_two_events(middle: &str) -> String {
    format!(r#"{BEFORE}{middle}, {{"ph": "X", "name": "z", "ts": 9}}], "base": 5}}"#)
}

fn names(outcome: &Outcome) -> Vec<&str> {
    outcome.events.iter().map(|event| event["name"].as_str().unwrap()).collect()
}

#[test]
fn a_damaged_event_costs_only_itself() {
    for damaged in [
        r#"{"ph": "X", "name": "{"mode": "fast"}(7): forward", "ts": 2}"#,
        r#"{"ph": "X", "name": "odd " quote", "ts": 2, "args": {"a": [{"b": 1}, {"b": 2}]}}"#,
        r#"{"ph": "X", "name": "closes"} early", "ts": 2}"#,
        r#"{"ph": "X", "name": "b", "ts": 2, "args": {"a": }}"#,
        r#"{"ph": "X", "name": "b", "ts": 2, "args": {}"#,
        r#"{"ph": "X", "name": "C:\dir\", "ts": 2}"#,
    ] {
        let outcome = read(between_two_events(damaged)).unwrap();
        assert_eq!(names(&outcome), ["a", "z"], "{damaged}");
        assert_eq!((outcome.faults, outcome.base_ns), (vec![("damaged_events", 1, POSITION)], Some(5)), "{damaged}");
    }
}

#[test]
fn damaged_neighbours_and_a_damaged_last_event_are_counted() {
    let damaged = r#"{"ph": "X", "name": "x"y", "ts": 2}"#;
    let outcome =
        read(format!(r#"{BEFORE}{damaged}, {damaged}], "gpus": [{{"id": 0}}, {{"id": 1}}], "base": 5}}"#)).unwrap();
    assert_eq!(names(&outcome), ["a"]);
    assert_eq!((outcome.faults, outcome.base_ns), (vec![("damaged_events", 2, POSITION)], Some(5)));
}

#[test]
fn flawed_values_are_repaired_and_counted() {
    for (flawed, name) in [
        (&br#""name": "lib\utils\tools.py""#[..], r"lib\utils\tools.py"),
        (b"\"name\": \"two\nlines\"", "two\nlines"),
        (b"\"name\": \"bad\xf0byte\"", "bad\u{fffd}byte"),
        (br#""name": "b", "args": {"rate": -inf}"#, "b"),
        (br#""name": "b", "dur": nan"#, "b"),
    ] {
        let outcome = read([BEFORE.as_bytes(), br#"{"ph": "X", "#, flawed, b"}]}"].concat()).unwrap();
        assert_eq!(names(&outcome), ["a", name]);
        assert_eq!(outcome.faults, [("repaired_values", 1, POSITION)]);
    }
}

#[test]
fn escaped_surrogate_pairs_decode() {
    let outcome = read(between_two_events(r#"{"ph": "X", "name": "\ud83d\ude00\u00e9\ud83d"}"#)).unwrap();
    // Half a pair is three bytes that are not UTF-8.
    assert_eq!(names(&outcome), ["a", "😀é\u{fffd}\u{fffd}\u{fffd}", "z"]);
}

#[test]
fn a_file_cut_anywhere_keeps_its_whole_events_and_says_so() {
    let text = between_two_events(r#"{"ph": "X", "name": "b", "ts": 2}"#);
    for len in BEFORE.len()..text.len() {
        let outcome = read_in_chunks(&text.as_bytes()[..len], 16).unwrap();
        assert_eq!(outcome.events.len(), text[..len].matches('}').count(), "{}", &text[..len]);
        assert!(matches!(outcome.faults[..], [("truncated", 1, _)]), "{}", &text[..len]);
    }
}

#[test]
fn an_unclosed_bare_array_and_an_empty_event_are_legal() {
    for text in [r#"[{"ph": "X", "name": "a"},"#, r#"[{"ph": "X", "name": "a"}, {}]"#] {
        let outcome = read(text).unwrap();
        assert_eq!((names(&outcome), &outcome.faults[..]), (vec!["a"], &[][..]));
    }
}

#[test]
fn damaged_metadata_costs_no_event_and_no_later_member() {
    let log = r#""INFO": ["started "now" on host", "ok"]"#;
    let events = r#""traceEvents": [{"ph": "X", "name": "a"}]"#;
    for text in [format!(r#"{{{log}, {events}, "base": 5}}"#), format!(r#"{{{events}, {log}, "base": 5}}"#)] {
        let outcome = read(text).unwrap();
        assert_eq!((names(&outcome), outcome.base_ns), (vec!["a"], Some(5)));
        assert!(matches!(outcome.faults[..], [("damaged_metadata", 1, _)]));
    }
}

#[test]
fn damage_that_spans_events_is_refused() {
    for spliced in [
        r#"{"name": "b", "cat": "Dev    {"name": "c", "cat": "operator", "ph": "B", "ts": 3}"#,
        r#"{"ph": "X", "name": "b", "ts": 2, "name": "c", "ts": 3}"#,
    ] {
        assert!(read(between_two_events(spliced)).unwrap_err().contains("interleaved"), "{spliced}");
    }
    let zeroed = between_two_events("{\"ph\": \"X\", \"name\": \0\0\0\0 \"ts\": 3}");
    assert!(read(zeroed).unwrap_err().contains("zero bytes"));
    let two_files = between_two_events("{}").repeat(2);
    assert!(read(two_files).unwrap_err().contains("more events follow"));
}

#[test]
fn limits_and_fragments_are_named() {
    let deep = between_two_events(&format!(r#"{{"args": {}"#, "[".repeat(100_000)));
    assert!(read_in_chunks(deep.as_bytes(), 4096).unwrap_err().contains("nested deeper"));
    let fragment = br#"{"name": "a", "ph": "B", "pid": 1}, {"name": "a", "ph": "E", "pid": 1}"#;
    assert!(read_in_chunks(fragment, 4096).unwrap_err().contains("fragment"));
}

/// Takes each name from the first event of its stencil, as a format may.
#[derive(Default)]
struct NamesByStencil {
    known: std::collections::HashMap<usize, String>,
    names: Vec<String>,
    repeat_count: usize,
}

impl Collector for NamesByStencil {
    fn event(&mut self, event: &Event<'_>) {
        let own = || event.name().text().into_owned();
        self.repeat_count += usize::from(event.stencil.is_some());
        self.names
            .push(event.stencil.map_or_else(own, |stencil| self.known.entry(stencil).or_insert_with(own).clone()));
    }

    fn append(&mut self, next: Self) {
        self.names.extend(next.names);
        self.repeat_count += next.repeat_count;
    }
}

#[test]
fn stencils_keep_names_apart_also_when_they_overflow_and_start_over() {
    let (unique_count, repeat_count) = (70_000, 30_000);
    let name = |index: usize| format!("op{}", if index < unique_count { index } else { index % 50 });
    let names = Vec::from_iter((0..unique_count + repeat_count).map(name));
    let event =
        |(index, name)| format!(r#"{{"ph": "X", "cat": "cpu_op", "name": "{name}", "ts": {index}, "dur": 1.5}}"#);
    let text = format!("[{}]", Vec::from_iter(names.iter().enumerate().map(event)).join(",\n"));
    let mut input = Input::open(&Location::in_memory("test", text.as_bytes()), &Default::default()).unwrap();
    let mut document = Document::open(&mut input).unwrap().unwrap();
    document.chunk_bytes = 1 << 16;
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (seen, ..) = one_thread.install(|| document.read::<NamesByStencil>()).unwrap();
    assert!(seen.names == names);
    assert!(seen.repeat_count > repeat_count / 2, "{}", seen.repeat_count);
}
