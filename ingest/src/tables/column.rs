//! How one field of a row is stored: a vector of plain numbers and a validity bitmap.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, DictionaryArray, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, NullBufferBuilder, ScalarBuffer};
use arrow_schema::{DataType, Field};

use super::Text;

/// Gives a string its id in the trace that is being read.
pub type Intern<'a> = &'a mut dyn FnMut(&str) -> Text;

/// Reads a dictionary of strings, and parses each string once.
pub(super) fn read_dictionary<S: Copy>(
    array: &ArrayRef,
    mut parse: impl FnMut(&str) -> Option<S>,
    mut each: impl FnMut(Option<S>),
) -> Option<()> {
    let dictionary = array.as_dictionary_opt::<Int32Type>()?;
    let strings = dictionary.values().as_string_opt::<i32>()?;
    let mut parsed = vec![None; strings.len()];
    for key in dictionary.keys_iter() {
        each(match key {
            Some(key) if parsed.get(key)?.is_none() => Some(*parsed[key].insert(parse(strings.value(key))?)),
            Some(key) => parsed[key],
            None => None,
        });
    }
    Some(())
}

/// A value that is stored as one number.
pub trait Scalar: Copy {
    type Native: ArrowNativeType;

    fn data_type() -> DataType;
    fn encode(self) -> Self::Native;
    fn decode(native: Self::Native) -> Self;
    fn array(values: ScalarBuffer<Self::Native>, nulls: Option<NullBuffer>, texts: &ArrayRef) -> ArrayRef;
    /// Passes on each value of a stored array; `None` if it is not of this type.
    fn read(array: &ArrayRef, intern: Intern<'_>, each: impl FnMut(Option<Self>)) -> Option<()>;
    fn retext(_values: &mut [Self::Native], _new_ids: &[Text]) {}
}

macro_rules! numbers {
    ($($native:ty => $arrow:ty, $data_type:ident;)*) => {$(
        impl Scalar for $native {
            type Native = $native;

            fn data_type() -> DataType {
                DataType::$data_type
            }
            #[inline(always)]
            fn encode(self) -> Self {
                self
            }
            #[inline(always)]
            fn decode(native: Self) -> Self {
                native
            }
            fn array(values: ScalarBuffer<Self>, nulls: Option<NullBuffer>, _: &ArrayRef) -> ArrayRef {
                Arc::new(PrimitiveArray::<$arrow>::new(values, nulls))
            }
            fn read(array: &ArrayRef, _: Intern<'_>, each: impl FnMut(Option<Self>)) -> Option<()> {
                array.as_primitive_opt::<$arrow>().map(|numbers| numbers.iter().for_each(each))
            }
        }
    )*};
}

numbers! {
    i32 => Int32Type, Int32;
    i64 => Int64Type, Int64;
    u32 => UInt32Type, UInt32;
    u64 => UInt64Type, UInt64;
    f64 => Float64Type, Float64;
}

impl Scalar for bool {
    type Native = u8;

    fn data_type() -> DataType {
        DataType::Boolean
    }
    fn encode(self) -> u8 {
        self.into()
    }
    fn decode(native: u8) -> Self {
        native != 0
    }
    fn array(values: ScalarBuffer<u8>, nulls: Option<NullBuffer>, _: &ArrayRef) -> ArrayRef {
        Arc::new(BooleanArray::new(values.iter().map(|&value| value != 0).collect(), nulls))
    }
    fn read(array: &ArrayRef, _: Intern<'_>, each: impl FnMut(Option<Self>)) -> Option<()> {
        array.as_boolean_opt().map(|flags| flags.iter().for_each(each))
    }
}

impl Scalar for Text {
    type Native = u32;

    fn data_type() -> DataType {
        DataType::Dictionary(Box::new(DataType::UInt32), Box::new(DataType::LargeUtf8))
    }
    #[inline(always)]
    fn encode(self) -> u32 {
        self.id()
    }
    #[inline(always)]
    fn decode(native: u32) -> Self {
        Text::from_id(native)
    }
    fn array(values: ScalarBuffer<u32>, nulls: Option<NullBuffer>, texts: &ArrayRef) -> ArrayRef {
        let keys = PrimitiveArray::<UInt32Type>::new(values, nulls);
        Arc::new(DictionaryArray::new(keys, Arc::clone(texts)))
    }
    fn read(array: &ArrayRef, intern: Intern<'_>, each: impl FnMut(Option<Self>)) -> Option<()> {
        read_dictionary(array, |text| Some(intern(text)), each)
    }
    fn retext(values: &mut [u32], new_ids: &[Text]) {
        for value in values {
            *value = new_ids[*value as usize].id();
        }
    }
}

/// The type of a row's field: a [`Scalar`], or an optional one.
pub trait Cell: Copy {
    type Scalar: Scalar;
    const NULLABLE: bool;

    fn split(self) -> Option<Self::Scalar>;
    fn join(value: Self::Scalar, valid: bool) -> Self;

    fn field(name: &str, description: &str) -> Field {
        let metadata = HashMap::from([("description".to_owned(), description.trim().to_owned())]);
        Field::new(name, Self::Scalar::data_type(), Self::NULLABLE).with_metadata(metadata)
    }
}

impl<S: Scalar> Cell for S {
    type Scalar = S;
    const NULLABLE: bool = false;

    #[inline(always)]
    fn split(self) -> Option<S> {
        Some(self)
    }
    #[inline(always)]
    fn join(value: S, _: bool) -> S {
        value
    }
}

impl<S: Scalar> Cell for Option<S> {
    type Scalar = S;
    const NULLABLE: bool = true;

    #[inline(always)]
    fn split(self) -> Option<S> {
        self
    }
    #[inline(always)]
    fn join(value: S, valid: bool) -> Self {
        valid.then_some(value)
    }
}

type Native<C> = <<C as Cell>::Scalar as Scalar>::Native;

/// A column being filled. Trailing nulls are only counted, so a column that a format never
/// fills takes no memory.
pub struct Growing<C: Cell> {
    values: Vec<Native<C>>,
    validity: NullBufferBuilder,
    trailing_nulls: usize,
}

impl<C: Cell> Default for Growing<C> {
    fn default() -> Self {
        Self { values: Vec::new(), validity: NullBufferBuilder::new(0), trailing_nulls: 0 }
    }
}

impl<C: Cell> Growing<C> {
    #[inline(always)]
    pub fn push(&mut self, cell: C) {
        let Some(value) = cell.split() else {
            self.trailing_nulls += 1;
            return;
        };
        if C::NULLABLE {
            if self.trailing_nulls > 0 {
                self.store_trailing_nulls();
            }
            self.validity.append_non_null();
        }
        self.values.push(value.encode());
    }

    fn store_trailing_nulls(&mut self) {
        let count = std::mem::take(&mut self.trailing_nulls);
        if count == 0 {
            return;
        }
        self.validity.append_n_nulls(count);
        if self.values.is_empty() {
            // Fresh zeroed pages are not resident until they are written.
            self.values = vec![Default::default(); count];
        } else {
            self.values.resize(self.values.len() + count, Default::default());
        }
    }

    pub fn retext(&mut self, new_ids: &[Text]) {
        C::Scalar::retext(&mut self.values, new_ids);
    }

    pub fn append(&mut self, mut more: Self) {
        if !more.values.is_empty() {
            self.store_trailing_nulls();
            self.values.extend_from_slice(&more.values);
            match more.validity.finish() {
                Some(nulls) => self.validity.append_buffer(&nulls),
                None => self.validity.append_n_non_nulls(more.values.len()),
            }
        }
        self.trailing_nulls += more.trailing_nulls;
    }

    /// Adds `len` cells from a stored array, or nulls without one. `None` if they do not fit.
    pub fn extend(&mut self, array: Option<&ArrayRef>, len: usize, intern: Intern<'_>) -> Option<()> {
        let null_count = array.map_or(len, |array| array.null_count());
        if null_count > 0 && !C::NULLABLE {
            return None;
        }
        let Some(array) = array.filter(|_| null_count < len) else {
            self.trailing_nulls += len;
            return Some(());
        };
        let filler = C::Scalar::decode(Default::default());
        C::Scalar::read(array, intern, |value| self.push(C::join(value.unwrap_or(filler), value.is_some())))
    }

    pub fn freeze(mut self) -> Frozen<C> {
        self.store_trailing_nulls();
        Frozen { values: self.values.into(), nulls: self.validity.finish() }
    }
}

/// A finished column.
#[derive(Clone)]
pub struct Frozen<C: Cell> {
    values: ScalarBuffer<Native<C>>,
    nulls: Option<NullBuffer>,
}

impl<C: Cell> Frozen<C> {
    /// Has no path that panics, which lets the optimiser drop the reads of unused fields.
    #[inline(always)]
    pub fn get(&self, index: usize) -> C {
        let value = self.values.get(index).copied().unwrap_or_default();
        let valid =
            !C::NULLABLE || self.nulls.as_ref().is_none_or(|nulls| index < nulls.len() && nulls.is_valid(index));
        C::join(C::Scalar::decode(value), valid)
    }

    pub fn array(&self, texts: &ArrayRef) -> ArrayRef {
        C::Scalar::array(self.values.clone(), self.nulls.clone(), texts)
    }
}
