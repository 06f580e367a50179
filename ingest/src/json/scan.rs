//! Finds where JSON values begin and end, sixteen bytes at a time.

use wide::bytemuck::cast;
use wide::i8x16;

use super::blocks::each;
use super::faults::MAX_DEPTH;
use super::value::{Shape, Value};

/// Why scanning stopped before the end of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    /// The bytes ran out; more input may complete the value.
    OutOfBytes,
    Syntax,
    TooDeep,
}

const LANES: usize = 16;

/// A cursor over JSON text. It accepts the flaws in strings and numbers that profilers are known
/// to write, and counts them in `repairs`.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    pub repairs: u64,
}

#[inline(always)]
pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

#[inline(always)]
fn ends_token(byte: u8) -> bool {
    matches!(byte, b',' | b'}' | b']') || is_space(byte)
}

/// Quotes, backslashes, control characters and bytes beyond ASCII, which are less than any other in signed lanes.
#[inline(always)]
fn special(block: i8x16) -> i8x16 {
    block.simd_eq(each(b'"')) | block.simd_eq(each(b'\\')) | block.simd_lt(each(b' '))
}

/// All but digits and points.
#[inline(always)]
fn beyond_digits(block: i8x16) -> i8x16 {
    (block.simd_lt(each(b'0')) | block.simd_gt(each(b'9'))) & !block.simd_eq(each(b'.'))
}

/// The first index from `at` whose byte `wanted` selects, or the length of `bytes`.
#[inline(always)]
fn find(bytes: &[u8], mut at: usize, wanted: impl Fn(i8x16) -> i8x16) -> usize {
    let first_in = |block: [u8; LANES]| wanted(cast(block)).to_bitmask().trailing_zeros() as usize;
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let lane = first_in(*block);
        if lane < LANES {
            return at + lane;
        }
        at += LANES;
    }
    (at + first_in(padded_tail(bytes, at))).min(bytes.len())
}

#[cold]
fn padded_tail(bytes: &[u8], at: usize) -> [u8; LANES] {
    let tail = bytes.get(at..).unwrap_or_default();
    let mut block = [0; LANES];
    block[..tail.len()].copy_from_slice(tail);
    block
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, repairs: 0 }
    }

    /// Moves to the next byte that is not white space, and returns it.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Stop> {
        match self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) {
            Some(&[byte, _]) if byte > b' ' => return Ok(byte),
            Some(&[b' ', byte]) if byte > b' ' => {
                self.at += 1;
                return Ok(byte);
            }
            _ => {}
        }
        self.at = find(self.bytes, self.at, |block| {
            !(block.simd_eq(each(b' '))
                | block.simd_eq(each(b'\n'))
                | block.simd_eq(each(b'\r'))
                | block.simd_eq(each(b'\t')))
        });
        self.bytes.get(self.at).copied().ok_or(Stop::OutOfBytes)
    }

    #[inline(always)]
    pub fn expect(&mut self, wanted: u8) -> Result<(), Stop> {
        if self.peek()? != wanted {
            return Err(Stop::Syntax);
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Value<'a>, Stop> {
        self.expect(b'"')?;
        self.rest_of_string()
    }

    /// A member's name and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Value<'a>, Stop> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// After an opening bracket: whether an item follows, rather than `close`.
    #[inline(always)]
    pub fn has_first_item(&mut self, close: u8) -> Result<bool, Stop> {
        let is_empty = self.peek()? == close;
        self.at += usize::from(is_empty);
        Ok(!is_empty)
    }

    /// After an item: whether a comma announces another, rather than `close`.
    #[inline(always)]
    pub fn has_next_item(&mut self, close: u8) -> Result<bool, Stop> {
        let byte = self.peek()?;
        if byte != b',' && byte != close {
            return Err(Stop::Syntax);
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Any value, which lies inside `depth` arrays and objects.
    #[inline(always)]
    pub fn value(&mut self, depth: usize) -> Result<Value<'a>, Stop> {
        match self.peek()? {
            b'"' => {
                self.at += 1;
                self.rest_of_string()
            }
            b'0'..=b'9' => self.number(),
            b'[' | b'{' => self.on_a_copy(|copy| copy.container(depth)),
            _ => self.on_a_copy(Self::word),
        }
    }

    /// For a step that is not inlined. Lending it the scanner itself would keep that out of registers.
    #[inline(always)]
    fn on_a_copy<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let outcome = step(&mut copy);
        (self.at, self.repairs) = (copy.at, copy.repairs);
        outcome
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Result<Value<'a>, Stop> {
        let start = self.at;
        let end = find(self.bytes, start, special);
        if self.bytes.get(end) != Some(&b'"') {
            return self.on_a_copy(Self::rest_of_unusual_string);
        }
        self.at = end + 1;
        Ok(Value::new(&self.bytes[start..end], Shape::Verbatim))
    }

    #[inline(never)]
    fn rest_of_unusual_string(&mut self) -> Result<Value<'a>, Stop> {
        let start = self.at;
        let (mut has_escape, mut has_stray_backslash, mut has_control) = (false, false, false);
        let mut end = find(self.bytes, start, special);
        loop {
            let step = match self.bytes[end..] {
                [] | [b'\\'] => return Err(Stop::OutOfBytes),
                [b'"', ..] => break,
                // A hole, which can end within a string of a far later event.
                [0, 0, ..] => return Err(Stop::Syntax),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => {
                    has_escape = true;
                    2
                }
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    has_escape = true;
                    6
                }
                [byte, ..] => {
                    has_stray_backslash |= byte == b'\\';
                    has_control |= byte < b' ';
                    1
                }
            };
            end = find(self.bytes, end + step, special);
        }
        self.at = end + 1;
        let content = &self.bytes[start..end];
        self.repairs += u64::from(has_stray_backslash || has_control || std::str::from_utf8(content).is_err());
        // One stray backslash shows that the writer escapes nothing: `C:\temp\data` holds no tab.
        let shape = if has_escape && !has_stray_backslash { Shape::Escaped } else { Shape::Verbatim };
        Ok(Value::new(content, shape))
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Value<'a>, Stop> {
        let (start, end) = (self.at, find(self.bytes, self.at, beyond_digits));
        if !self.bytes.get(end).is_some_and(|&byte| ends_token(byte)) {
            return self.on_a_copy(Self::word);
        }
        self.at = end;
        Ok(Value::new(&self.bytes[start..end], Shape::Number))
    }

    /// A literal, a signed or exponent number, or a non-finite value as `printf` writes it.
    #[inline(never)]
    fn word(&mut self) -> Result<Value<'a>, Stop> {
        let rest = &self.bytes[self.at..];
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-./()".contains(byte);
        let word = &rest[..rest.iter().position(|byte| !in_word(byte)).ok_or(Stop::OutOfBytes)?];
        let unsigned = word.strip_prefix(b"-").unwrap_or(word);
        let shape = match word {
            b"true" | b"false" => Shape::Boolean,
            b"null" => Shape::Null,
            _ if unsigned.first().is_some_and(u8::is_ascii_digit)
                && unsigned.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)) =>
            {
                Shape::Number
            }
            _ if ["inf", "infinity", "nan", "nan(ind)", "n/a"]
                .iter()
                .any(|name| unsigned.eq_ignore_ascii_case(name.as_bytes())) =>
            {
                self.repairs += 1;
                Shape::Null
            }
            _ => return Err(Stop::Syntax),
        };
        self.at += word.len();
        Ok(Value::new(word, shape))
    }

    #[inline(never)]
    fn container(&mut self, depth: usize) -> Result<Value<'a>, Stop> {
        if depth >= MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        let start = self.at;
        let is_object = self.bytes[start] == b'{';
        let close = if is_object { b'}' } else { b']' };
        self.at += 1;
        let mut has_item = self.has_first_item(close)?;
        while has_item {
            if is_object {
                self.key()?;
            }
            self.value(depth + 1)?;
            has_item = self.has_next_item(close)?;
        }
        Ok(Value::new(&self.bytes[start..self.at], Shape::Container))
    }
}
