//! The types that a row's field can have, as stored numbers and in Arrow.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, DictionaryArray, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, Field};

use super::text::{Interner, Text};

/// Reads a dictionary of strings, and parses each string that is used once.
pub(super) fn read_dictionary(array: &ArrayRef, mut parse: impl FnMut(&str) -> Option<i64>) -> Option<Vec<i64>> {
    let dictionary = array.as_dictionary_opt::<Int32Type>()?;
    let (keys, strings) = (dictionary.keys(), dictionary.values().as_string_opt::<i32>()?);
    let (mut parsed, mut values) = (vec![None; strings.len()], vec![0; keys.len()]);
    let nulls = keys.nulls().filter(|nulls| nulls.null_count() > 0);
    for (index, (value, &key)) in values.iter_mut().zip(keys.values()).enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(index)) {
            *value = match parsed.get_mut(key as usize)? {
                Some(known) => *known,
                unknown => *unknown.insert(parse(strings.value(key as usize))?),
            };
        }
    }
    Some(values)
}

/// A value that is stored as one number.
pub trait Scalar: Copy + Send {
    /// What Arrow holds for it.
    type Native: ArrowNativeType;
    /// The words that it can be, if they are a closed set.
    const LABELS: &[&str] = &[];
    const IS_TEXT: bool = false;

    fn data_type() -> DataType;
    fn encode(self) -> i64;
    fn decode(number: i64) -> Self;
    fn native(number: i64) -> Self::Native;
    fn array(values: ScalarBuffer<Self::Native>, nulls: Option<NullBuffer>, texts: &ArrayRef) -> ArrayRef;
    /// A number for each slot of a stored array; `None` if it is not of this type.
    fn read(array: &ArrayRef, texts: &mut Interner) -> Option<Vec<i64>>;
}

macro_rules! numbers {
    ($($native:ty => $arrow:ty, $data_type:ident, $encode:expr, $decode:expr;)*) => {$(
        impl Scalar for $native {
            type Native = $native;

            fn data_type() -> DataType {
                DataType::$data_type
            }
            #[inline(always)]
            fn encode(self) -> i64 {
                $encode(self)
            }
            #[inline(always)]
            fn decode(number: i64) -> Self {
                $decode(number)
            }
            #[inline(always)]
            fn native(number: i64) -> Self {
                Self::decode(number)
            }
            fn array(values: ScalarBuffer<Self>, nulls: Option<NullBuffer>, _: &ArrayRef) -> ArrayRef {
                Arc::new(PrimitiveArray::<$arrow>::new(values, nulls))
            }
            fn read(array: &ArrayRef, _: &mut Interner) -> Option<Vec<i64>> {
                Some(array.as_primitive_opt::<$arrow>()?.values().iter().map(|value| value.encode()).collect())
            }
        }
    )*};
}

numbers! {
    i32 => Int32Type, Int32, i64::from, |number| number as i32;
    i64 => Int64Type, Int64, i64::from, i64::from;
    u32 => UInt32Type, UInt32, i64::from, |number| number as u32;
    u64 => UInt64Type, UInt64, u64::cast_signed, i64::cast_unsigned;
    f64 => Float64Type, Float64, |value: f64| value.to_bits() as i64, |number| f64::from_bits(number as u64);
}

impl Scalar for bool {
    type Native = u8;

    fn data_type() -> DataType {
        DataType::Boolean
    }
    fn encode(self) -> i64 {
        self.into()
    }
    fn decode(number: i64) -> Self {
        number != 0
    }
    fn native(number: i64) -> u8 {
        number as u8
    }
    fn array(values: ScalarBuffer<u8>, nulls: Option<NullBuffer>, _: &ArrayRef) -> ArrayRef {
        Arc::new(BooleanArray::new(values.iter().map(|&value| value != 0).collect(), nulls))
    }
    fn read(array: &ArrayRef, _: &mut Interner) -> Option<Vec<i64>> {
        Some(array.as_boolean_opt()?.values().iter().map(i64::from).collect())
    }
}

impl Scalar for Text {
    type Native = u32;
    const IS_TEXT: bool = true;

    fn data_type() -> DataType {
        DataType::Dictionary(Box::new(DataType::UInt32), Box::new(DataType::LargeUtf8))
    }
    #[inline(always)]
    fn encode(self) -> i64 {
        self.id().into()
    }
    #[inline(always)]
    fn decode(number: i64) -> Self {
        Text::from_id(number as u32)
    }
    #[inline(always)]
    fn native(number: i64) -> u32 {
        number as u32
    }
    fn array(values: ScalarBuffer<u32>, nulls: Option<NullBuffer>, texts: &ArrayRef) -> ArrayRef {
        let keys = PrimitiveArray::<UInt32Type>::new(values, nulls);
        Arc::new(DictionaryArray::new(keys, Arc::clone(texts)))
    }
    fn read(array: &ArrayRef, texts: &mut Interner) -> Option<Vec<i64>> {
        read_dictionary(array, |text| Some(texts.intern(text).encode()))
    }
}

/// The type of a row's field: a [`Scalar`], or an optional one.
pub trait Cell: Copy + Send {
    type Scalar: Scalar;
    const NULLABLE: bool;

    fn split(self) -> Option<Self::Scalar>;
    /// From a stored number, and whether the cell has a value.
    fn join(stored: (i64, bool)) -> Self;

    fn field(name: &str, description: &str) -> Field {
        let mut description = description.trim().to_owned();
        if !Self::Scalar::LABELS.is_empty() {
            description += &format!(" One of `{}`.", Self::Scalar::LABELS.join("`, `"));
        }
        let metadata = HashMap::from([("description".to_owned(), description)]);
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
    fn join((number, _): (i64, bool)) -> S {
        Scalar::decode(number)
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
    fn join((number, is_known): (i64, bool)) -> Self {
        is_known.then_some(Scalar::decode(number))
    }
}
