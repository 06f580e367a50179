//! A JSON value that has been located but not decoded. Most are never looked at.

use std::borrow::Cow;

use super::decimal::scaled;
use super::scan::{Scanner, is_space};

/// As wide as its neighbours in a [`Value`]: loading a word just after storing one byte of it stalls the processor.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(usize)]
pub(super) enum Shape {
    /// The member is not there.
    #[default]
    Absent,
    /// `null`, or a number that is not finite.
    Null,
    Boolean,
    Number,
    /// A string whose bytes are its text.
    Verbatim,
    /// A string with escapes to undo.
    Escaped,
    /// An array or an object.
    Container,
}

/// Writers quote numbers at will, so a string that spells a number converts like one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Value<'a> {
    raw: &'a [u8],
    shape: Shape,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub(super) fn new(raw: &'a [u8], shape: Shape) -> Self {
        Self { raw, shape }
    }

    #[inline(always)]
    pub(super) fn is_absent(self) -> bool {
        self.shape == Shape::Absent
    }

    /// Whether it is there and not null.
    #[inline(always)]
    pub fn is_known(self) -> bool {
        !matches!(self.shape, Shape::Absent | Shape::Null)
    }

    pub fn is_number(self) -> bool {
        self.shape == Shape::Number
    }

    /// The bytes as written, without a string's quotes: enough to match a fixed keyword.
    #[inline(always)]
    pub fn raw(self) -> &'a [u8] {
        self.raw
    }

    /// A string's content, or another value's spelling; empty if absent or null. It may be
    /// invalid UTF-8.
    #[inline(always)]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self.shape {
            Shape::Escaped => Cow::Owned(unescape(self.raw)),
            Shape::Null => Cow::Borrowed(b""),
            _ => Cow::Borrowed(self.raw),
        }
    }

    /// A process or thread id as text. A trace that went through a data frame has `7.0` for `7`.
    #[inline(always)]
    pub fn id(self) -> Cow<'a, [u8]> {
        match self.raw {
            [whole @ .., b'.', b'0'] if self.is_number() => Cow::Borrowed(whole),
            _ => self.bytes(),
        }
    }

    /// Like [`bytes`](Self::bytes), with invalid UTF-8 replaced.
    pub fn text(self) -> Cow<'a, str> {
        match self.bytes() {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    #[inline]
    pub fn int<T: TryFrom<i64>>(self) -> Option<T> {
        scaled(self.raw, 0)?.try_into().ok()
    }

    pub fn float(self) -> Option<f64> {
        std::str::from_utf8(self.raw).ok()?.parse().ok().filter(|value: &f64| value.is_finite())
    }

    /// A number of microseconds, as nanoseconds.
    #[inline(always)]
    pub fn micros_as_ns(self) -> Option<i64> {
        scaled(self.raw, 3)
    }

    /// The items of an array; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.contents(b'[', b']').map(|(_, item)| item)
    }

    /// The member of an object that is named `key`, absent if there is none.
    pub fn get(self, key: &str) -> Value<'a> {
        let mut members = self.contents(b'{', b'}');
        members.find(|(name, _)| *name.bytes() == *key.as_bytes()).unwrap_or_default().1
    }

    fn contents(self, open: u8, close: u8) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut scanner = Scanner::new(self.raw, 1);
        let mut has_item = self.shape == Shape::Container
            && self.raw.first() == Some(&open)
            && scanner.has_first_item(close) == Ok(true);
        std::iter::from_fn(move || {
            if !std::mem::take(&mut has_item) {
                return None;
            }
            let key = if open == b'{' { scanner.key().ok()? } else { Value::default() };
            let value = scanner.value(0).ok()?;
            has_item = scanner.has_next_item(close) == Ok(true);
            Some((key, value))
        })
    }

    /// An array or object without its optional white space, so that layout cannot change a result.
    pub fn compact(self) -> Cow<'a, [u8]> {
        if self.shape != Shape::Container {
            return self.bytes();
        }
        let mut compact = Vec::with_capacity(self.raw.len());
        let (mut in_string, mut after_backslash) = (false, false);
        for &byte in self.raw {
            if in_string || !is_space(byte) {
                compact.push(byte);
            }
            in_string ^= byte == b'"' && !after_backslash;
            after_backslash = byte == b'\\' && !after_backslash;
        }
        Cow::Owned(compact)
    }
}

/// Undoes escapes that the scanner has found to be well formed.
fn unescape(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [] => return text,
            [b'\\', b'u', ..] => {
                // Taken as a run, because one character can span two escapes.
                let mut units = Vec::new();
                while let [b'\\', b'u', a, b, c, d, after @ ..] = rest {
                    let hex_digit = |&byte: &u8| char::from(byte).to_digit(16).unwrap_or(0) as u16;
                    units.push([a, b, c, d].into_iter().fold(0, |unit, byte| unit << 4 | hex_digit(byte)));
                    rest = after;
                }
                text.extend_from_slice(String::from_utf16_lossy(&units).as_bytes());
                if units.is_empty() { &rest[2..] } else { rest }
            }
            [b'\\', escaped, after @ ..] => {
                text.push(match escaped {
                    b'b' => 0x08,
                    b'f' => 0x0c,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => *other,
                });
                after
            }
            [byte, after @ ..] => {
                text.push(*byte);
                after
            }
        };
    }
}
