//! A JSON value that has been located but not decoded. Most are never looked at.

use std::borrow::Cow;

use crate::tables::decimal::scaled;
use crate::tables::decode;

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

    /// Whether it is there and not null.
    #[inline(always)]
    pub fn is_known(self) -> bool {
        !matches!(self.shape, Shape::Absent | Shape::Null)
    }

    #[inline(always)]
    pub(super) fn shape(self) -> Shape {
        self.shape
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
            Cow::Borrowed(bytes) => decode(bytes),
            Cow::Owned(bytes) => Cow::Owned(decode(&bytes).into_owned()),
        }
    }

    #[inline(always)]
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
}

/// Undoes escapes that the scanner has found to be well formed. Read as bytes, a string may hold
/// the raw control characters and invalid UTF-8 that profilers write.
#[cold]
fn unescape(escaped: &[u8]) -> Vec<u8> {
    let unescaped = serde_json::from_slice::<serde_bytes::ByteBuf>(&[b"\"", escaped, b"\""].concat());
    unescaped.map_or_else(|_| escaped.to_vec(), serde_bytes::ByteBuf::into_vec)
}
