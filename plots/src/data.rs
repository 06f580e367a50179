//! The values that a figure shows, as a tidy table.

/// One cell of [`Data`].
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A name, in full.
    Text(String),
    /// A number in the unit of the series, or nothing where the figure has a gap.
    Number(Option<f64>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Some(number).into()
    }
}

impl From<Option<f64>> for Value {
    fn from(number: Option<f64>) -> Self {
        Self::Number(number.filter(|number| number.is_finite()))
    }
}

/// One row for each mark of a figure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    /// The names of the columns. The second is always `series`.
    pub columns: Vec<String>,
    /// The rows, each with a value for every column.
    pub rows: Vec<Vec<Value>>,
}
