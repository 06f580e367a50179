//! What a row of a table of kernels stands for: a value for each of its keys.

use std::collections::BTreeMap;

use polars::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::base::error::Result;
use crate::base::frame::known_integers;
use crate::base::names::{KernelClass, family};
use crate::link::keys::{Key, Value};
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;
use crate::run::workers::Gpu;

/// The values of a row's keys, in their order.
pub(crate) type Values = Vec<Value>;

/// The columns that a query on `work` needs in order to group by `keys`.
pub(crate) fn columns(scope: &Scope<'_>, keys: &[Key]) -> Vec<Column> {
    keys.iter().map(|&key| scope.key_column(key)).collect()
}

pub(crate) fn by(keys: &[Key]) -> Vec<Expr> {
    keys.iter().map(|key| col(key.column_name())).collect()
}

/// Keeps a row of each group, from which its values are spelled.
pub(crate) fn example() -> Expr {
    col("row").first()
}

pub(crate) fn values(scope: &Scope<'_>, keys: &[Key], groups: &DataFrame) -> Result<Vec<Values>> {
    Ok(known_integers(groups, "row")?.into_iter().map(|row| of_row(scope, keys, row as usize)).collect())
}

/// The values of a row of `gpu`.
pub(crate) fn of_row(scope: &Scope<'_>, keys: &[Key], row: usize) -> Values {
    keys.iter().map(|&key| scope.key_value(key, row)).collect()
}

/// The values of a kernel of which there is only a total.
pub(super) fn of_total(scope: &Scope<'_>, keys: &[Key], kernel: &str, device: Option<i32>) -> Values {
    let value = |key: &Key| match key {
        Key::Name => Value::Text(kernel.to_owned()),
        Key::Family => Value::Text(family(kernel)),
        Key::Class if scope.is_communication(kernel) => Value::Text(KernelClass::Communication.label().to_owned()),
        Key::Class => Value::Text(KernelClass::of(kernel).label().to_owned()),
        Key::Device => device.map_or(Value::Absent, |device| Value::Number(device.into())),
        Key::Rank => scope.trace.source.rank.map_or(Value::Absent, Value::Number),
        Key::Stream | Key::Step | Key::StepKind => Value::Absent,
        _ => Value::Unlaunched,
    };
    keys.iter().map(value).collect()
}

/// Tells apart the GPUs and the workers of a run, which a source's own numbers do not.
pub(crate) struct Owners {
    /// Each GPU in each source that uses it, by the name that the first one gives it.
    gpus: BTreeMap<(usize, i64), Value>,
    workers: Vec<Value>,
}

impl Owners {
    pub fn of(sources: &[SourceInfo]) -> Self {
        let used = || {
            sources
                .iter()
                .enumerate()
                .flat_map(|(index, source)| source.facts.active_devices.iter().map(move |&device| (index, device)))
        };
        let mut firsts: BTreeMap<Gpu, (usize, i32)> = BTreeMap::new();
        used().for_each(|(source, device)| {
            _ = firsts.entry(Gpu::of(sources, source, device)).or_insert((source, device))
        });
        let mut namesakes: BTreeMap<i32, usize> = BTreeMap::new();
        firsts.values().for_each(|&(_, device)| *namesakes.entry(device).or_default() += 1);
        let gpu = |(source, device): (usize, i32)| {
            let (first, number) = firsts[&Gpu::of(sources, source, device)];
            let value = match namesakes[&number] {
                1 => Value::Number(number.into()),
                _ => Value::Owned { owner: sources[first].label(), number: Some(number.into()) },
            };
            ((source, device.into()), value)
        };
        let mut labels: BTreeMap<usize, String> = BTreeMap::new();
        let several = sources.iter().filter(|source| !source.facts.active_devices.is_empty()).count() > 1;
        let worker = |source: &SourceInfo| match (source.rank, source.place.filter(|_| several)) {
            (Some(rank), _) => Value::Number(rank),
            (None, Some(place)) => Value::Owned {
                owner: labels.entry(place.worker).or_insert_with(|| source.label()).clone(),
                number: None,
            },
            (None, None) => Value::Absent,
        };
        Self { workers: sources.iter().map(worker).collect(), gpus: used().map(gpu).collect() }
    }

    /// One source's values, as the whole run knows them.
    pub fn in_run(&self, source: usize, keys: &[Key], mut values: Values) -> Values {
        for (key, value) in keys.iter().zip(&mut values) {
            match (key, &*value) {
                (Key::Rank, _) => *value = self.workers[source].clone(),
                (Key::Device, &Value::Number(device)) => {
                    *value = self.gpus.get(&(source, device)).unwrap_or(value).clone()
                }
                _ => {}
            }
        }
        values
    }
}

/// The keys of one row. JSON has a field for each, which is null where the work has none.
#[derive(Clone, Debug, Default)]
pub struct Group(pub(crate) Vec<(Key, Value)>);

impl Group {
    pub(crate) fn new(keys: &[Key], values: Values) -> Self {
        Self(keys.iter().copied().zip(values).collect())
    }

    /// Each key's value for people.
    pub fn words(&self) -> impl Iterator<Item = (Key, String)> + '_ {
        self.0.iter().map(|&(key, ref value)| {
            let noun = if key == Key::Device { "GPU" } else { key.noun() };
            let words = match value {
                Value::Text(text) => text.clone(),
                Value::Number(number) => format!("{noun} {number}"),
                Value::Owned { owner, number: Some(number) } => format!("{owner} {noun} {number}"),
                Value::Owned { owner, number: None } => owner.clone(),
                Value::Absent => format!("(no {noun})"),
                Value::Unlaunched => "(no launch record)".to_owned(),
            };
            (key, words)
        })
    }

    /// All of them as one name.
    pub fn name(&self) -> String {
        self.words().map(|(_, words)| words).collect::<Vec<_>>().join(" · ")
    }

    /// Orders numbers by size, and the rest by spelling.
    pub fn compare(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }

    /// The value of a key that is a name; `None` where the work has none.
    pub fn text(&self, wanted: Key) -> Option<&str> {
        self.0.iter().find_map(|(key, value)| match value {
            Value::Text(text) if *key == wanted => Some(text.as_str()),
            _ => None,
        })
    }
}

impl Serialize for Group {
    fn serialize<S: Serializer>(&self, output: S) -> std::result::Result<S::Ok, S::Error> {
        let mut fields = output.serialize_map(None)?;
        // A row's `name` joins all of its keys, so it is the kernel's only if there is no other.
        for (key, value) in self.0.iter().filter(|(key, _)| *key != Key::Name || self.0.len() > 1) {
            let field = if *key == Key::Name { "kernel" } else { key.label() };
            match value {
                Value::Text(text) => fields.serialize_entry(field, text)?,
                Value::Number(number) => fields.serialize_entry(field, number)?,
                Value::Owned { number, .. } => fields.serialize_entry(field, number)?,
                Value::Absent | Value::Unlaunched => fields.serialize_entry(field, &())?,
            }
        }
        fields.end()
    }
}
