//! One object of the event array.

use std::ops::Range;

use super::scan::{Scanner, Stop};
use super::value::{Shape, Value};

/// The members that the Chrome trace format names. The first five say what an event is, and the others when.
const MEMBERS: [&str; 8] = ["ph", "cat", "name", "pid", "tid", "ts", "dur", "id"];
const IDENTIFYING_MEMBERS: usize = 5;

/// Where a value lies, counted from its event's opening brace.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Place {
    start: u32,
    end: u32,
    shape: Shape,
}

impl Place {
    /// Of the value that ends just before `end`.
    #[inline(always)]
    fn of(value: Value<'_>, end: usize) -> Self {
        let end = end - usize::from(matches!(value.shape(), Shape::Verbatim | Shape::Escaped));
        Self { start: (end - value.raw().len()) as u32, end: end as u32, shape: value.shape() }
    }

    #[inline(always)]
    fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    fn value(self, bytes: &[u8]) -> Value<'_> {
        Value::new(bytes.get(self.span()).unwrap_or_default(), self.shape)
    }
}

/// Where the values of an event lie.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layout {
    members: [Place; MEMBERS.len()],
    /// The keys and values of `args`.
    args: Vec<[Place; 2]>,
    pub repeats_a_member: bool,
}

/// What an object that scanned to its closing brace turned out to be.
#[derive(Debug, PartialEq)]
pub(super) enum Scanned {
    Event,
    /// `{}`, with which some writers avoid a trailing comma.
    Empty,
    /// A member has two values: the head of one record runs into the tail of another.
    Spliced,
}

impl Layout {
    /// Becomes that of the object at which the scanner's bytes begin.
    #[inline(never)]
    pub fn scan(&mut self, start: &mut Scanner<'_>) -> Result<Scanned, Stop> {
        let mut scanner = *start;
        (self.members, self.repeats_a_member) = Default::default();
        self.args.clear();
        scanner.expect(b'{')?;
        let mut has_member = scanner.has_first_item(b'}')?;
        let mut scanned = if has_member { Scanned::Event } else { Scanned::Empty };
        while has_member {
            let key = scanner.key()?.raw();
            if key == b"args" && scanner.peek()? == b'{' {
                self.scan_args(&mut scanner)?;
            } else if let (value, Some(index)) = (scanner.value(1)?, member_index(key)) {
                let earlier = std::mem::replace(&mut self.members[index], Place::of(value, scanner.at));
                if earlier.shape != Shape::Absent {
                    self.repeats_a_member = true;
                    scanned = if earlier.value(scanner.bytes) == value { scanned } else { Scanned::Spliced };
                }
            }
            has_member = scanner.has_next_item(b'}')?;
        }
        *start = scanner;
        Ok(scanned)
    }

    #[inline(always)]
    fn scan_args(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Stop> {
        scanner.at += 1;
        let mut has_member = scanner.has_first_item(b'}')?;
        while has_member {
            let key = Place::of(scanner.string()?, scanner.at);
            scanner.expect(b':')?;
            self.args.push([key, Place::of(scanner.value(2)?, scanner.at)]);
            has_member = scanner.has_next_item(b'}')?;
        }
        Ok(())
    }

    /// The bytes that all events of one [`stencil`](Event::stencil) have in common, digits included.
    pub fn identifying_spans(&self) -> impl Iterator<Item = Range<usize>> {
        let keys = self.args.iter().map(|[key, _]| key);
        self.members[..IDENTIFYING_MEMBERS].iter().chain(keys).map(|place| place.span())
    }
}

#[inline(always)]
fn member_index(key: &[u8]) -> Option<usize> {
    MEMBERS.iter().position(|known| known.as_bytes() == key)
}

/// An event. Its members have the names that the Chrome trace format gives them; `ts` and `dur` are microseconds.
pub(crate) struct Event<'a> {
    /// The byte offset of its opening brace.
    pub position: u64,
    /// A small number. Events that reach one collector under the same one have the same `ph`, `cat`, `name`, `pid`,
    /// `tid` and keys of `args`.
    pub stencil: Option<usize>,
    /// From its opening brace on.
    pub(super) bytes: &'a [u8],
    pub(super) layout: &'a Layout,
}

macro_rules! members {
    ($($member:ident: $index:literal),+) => {$(
        #[inline(always)]
        pub fn $member(&self) -> Value<'a> {
            self.layout.members[$index].value(self.bytes)
        }
    )+};
}

impl<'a> Event<'a> {
    members!(ph: 0, cat: 1, name: 2, pid: 3, tid: 4, ts: 5, dur: 6, id: 7);

    /// The members of `args`, keys as written.
    #[inline(always)]
    pub fn args(&self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> + use<'a> {
        let bytes = self.bytes;
        self.layout.args.iter().map(move |[key, value]| (key.value(bytes).raw(), value.value(bytes)))
    }

    /// The member of `args` named `key`, absent if there is none.
    #[inline(always)]
    pub fn arg(&self, key: &str) -> Value<'a> {
        for (name, value) in self.args() {
            if name == key.as_bytes() {
                return value;
            }
        }
        Value::default()
    }

    /// Start and end in nanoseconds, of an event that has both `ts` and `dur`.
    #[inline(always)]
    pub fn span_ns(&self) -> Option<(i64, i64)> {
        let start_ns = self.ts().micros_as_ns()?;
        Some((start_ns, start_ns.checked_add(self.dur().micros_as_ns()?)?))
    }
}
