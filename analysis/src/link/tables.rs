//! The linked tables of one source as Arrow, each column described where it is filled.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, BooleanArray, DictionaryArray, Int64Array, LargeStringArray, RecordBatch};
use arrow_schema::{Field, Schema};
use foldhash::HashMap;
use kernscope_ingest::{RangeRow, Text};

use super::dependencies::{Dependency, Waiter};
use super::keys::{Key, Value};
use super::linked::Linked;
use crate::base::intervals::Span;

/// A column with its name and its description.
pub(crate) type Described = (&'static str, &'static str, ArrayRef);

pub(crate) fn batch(columns: Vec<Described>) -> RecordBatch {
    let field = |(name, description, array): &Described| {
        let metadata = [("description".to_owned(), (*description).to_owned())];
        Field::new(*name, array.data_type().clone(), true).with_metadata(std::collections::HashMap::from(metadata))
    };
    let schema = Schema::new(columns.iter().map(field).collect::<Vec<_>>());
    RecordBatch::try_new(Arc::new(schema), columns.into_iter().map(|(.., array)| array).collect())
        .expect("every column has a value for each row")
}

pub(crate) fn numbers(values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values))
}

fn row_numbers(rows: impl Iterator<Item = Option<usize>>) -> ArrayRef {
    numbers(rows.map(|row| Some(row? as i64)))
}

fn flags(values: impl Iterator<Item = Option<bool>>) -> ArrayRef {
    Arc::new(BooleanArray::from_iter(values))
}

/// A text column, in which each id is spelled once, at the first of its rows.
pub(crate) fn words<I: std::hash::Hash + Eq>(
    len: usize,
    id: impl Fn(usize) -> Option<I>,
    spell: impl Fn(usize) -> String,
) -> ArrayRef {
    let (mut keys, mut spelled) = (HashMap::<I, u32>::default(), Vec::new());
    let key = |row: usize| {
        Some(*keys.entry(id(row)?).or_insert_with(|| {
            spelled.push(spell(row));
            spelled.len() as u32 - 1
        }))
    };
    let keys = (0..len).map(key).collect();
    Arc::new(DictionaryArray::<UInt32Type>::new(keys, Arc::new(LargeStringArray::from(spelled))))
}

fn labels(len: usize, label: impl Fn(usize) -> Option<&'static str>) -> ArrayRef {
    words(len, &label, |row| label(row).unwrap_or_default().to_owned())
}

/// The columns that are filled in once all ranks' clocks are known, from those without `aligned_`.
pub(crate) const ALIGNED_COLUMNS: [&str; 2] = ["aligned_start_ns", "aligned_end_ns"];

fn times(start_ns: ArrayRef, end_ns: ArrayRef) -> [Described; 4] {
    [
        ("start_ns", "When it began, on its source's clock.", start_ns.clone()),
        ("end_ns", "When it ended, on that clock.", end_ns.clone()),
        (
            ALIGNED_COLUMNS[0],
            "When it began, counted from the run's first GPU activity with all ranks on one clock.",
            start_ns,
        ),
        (ALIGNED_COLUMNS[1], "When it ended, likewise.", end_ns),
    ]
}

impl Linked<'_> {
    /// `work`, `host`, `steps` and `dependencies`.
    pub(crate) fn tables(&self) -> Vec<(&'static str, RecordBatch)> {
        vec![
            ("work", self.work_table()),
            ("host", self.host_table()),
            ("steps", self.step_table()),
            ("dependencies", self.dependency_table()),
        ]
    }

    fn raw(&self, column: &str) -> ArrayRef {
        let gpu = &self.trace.gpu;
        gpu.column(column, &Vec::from_iter(0..gpu.len() as u32)).expect("the column is one of the gpu table")
    }

    fn texts(&self, texts: impl Iterator<Item = Option<Text>>) -> ArrayRef {
        let no_names = self.trace.gpu.column("name", &[]).expect("the gpu table has names");
        let dictionary = Arc::clone(no_names.as_any_dictionary().values());
        Arc::new(DictionaryArray::<UInt32Type>::new(texts.map(|text| text.map(Text::id)).collect(), dictionary))
    }

    fn rank(&self, len: usize) -> Described {
        ("rank", "The rank of its worker.", numbers(std::iter::repeat_n(self.trace.source.rank, len)))
    }

    fn work_table(&self) -> RecordBatch {
        let (len, host) = (self.trace.gpu.len(), self.host());
        let spelled = |key: Key| {
            let spell = |row| if let Value::Text(text) = self.key_value(key, row) { text } else { String::new() };
            words(len, |row| self.key_id(key, row), spell)
        };
        let operator = |row: usize| self.work_operators()[row].map(|operator| operator as usize);
        let of_operator = |text: fn(RangeRow) -> Option<Text>| {
            self.texts((0..len).map(|row| text(host.range(self.shaped_operator(row)?)?)))
        };
        let calls = (0..len).map(|row| Some(host.row_of_call(self.launches().call_index(row)?)));
        let mut columns = vec![
            ("id", "Its row in `gpu`, counted from 0.", row_numbers((0..len).map(Some))),
            self.rank(len),
            ("kind", "As in `gpu`.", self.raw("kind")),
            ("name", "As in `gpu`.", self.raw("name")),
            ("device", "As in `gpu`.", self.raw("device")),
            ("stream", "As in `gpu`.", self.raw("stream")),
        ];
        columns.extend(times(self.raw("start_ns"), self.raw("end_ns")));
        columns.extend([
            ("call", "The `id` in `host` of the call that launched it.", row_numbers(calls)),
            ("step", "The number of the step that owns it.", numbers((0..len).map(|row| self.key_id(Key::Step, row)))),
            ("step_kind", "As in `steps`.", spelled(Key::StepKind)),
            ("phase", "`forward`, `backward`, `optimizer` or `other`.", spelled(Key::Phase)),
            (
                "is_recomputed",
                "Whether it is part of a forward pass that a checkpoint runs again.",
                flags((0..len).map(|row| self.is_recomputed(row))),
            ),
            ("op", "The innermost operator around its launch.", spelled(Key::Operator)),
            ("op_id", "That operator's `id` in `host`.", row_numbers((0..len).map(operator))),
            (
                "input_shapes",
                "The shapes of that operator's inputs, as compact JSON.",
                of_operator(|range| range.input_shapes),
            ),
            ("input_types", "Their types, likewise.", of_operator(|range| range.input_types)),
            ("range", "The innermost annotation, NVTX range or step around its launch.", spelled(Key::Range)),
            ("module", "The class of the innermost `nn.Module`.", spelled(Key::Module)),
            ("layer", "That module's path from the model.", spelled(Key::Layer)),
            ("line", "The innermost Python frame that is not a library's.", spelled(Key::Line)),
            ("class", "What a kernel computes, such as `GEMM`.", spelled(Key::Class)),
        ]);
        batch(columns)
    }

    fn host_table(&self) -> RecordBatch {
        let (host, steps, layers, lines) = (self.host(), self.steps(), self.layers(), self.lines());
        let (len, rows) = (host.len(), || 0..host.len());
        let step = |row: usize| {
            let ((process, _), span, _) = host.describe(row);
            Some(steps.steps[steps.of_host(process, span.start_ns)?].number)
        };
        let layer = |row| layers.of_host.get(row);
        let line = |row| lines.of_host.get(row);
        let mut columns = vec![
            (
                "id",
                "Its row in `ranges`, counted from 0; the rows of `calls` follow those.",
                row_numbers(rows().map(Some)),
            ),
            self.rank(len),
            (
                "kind",
                "A range's kind, or `call`.",
                labels(len, |row| Some(host.range(row).map_or("call", |range| range.kind.label()))),
            ),
            ("name", "Its name.", self.texts(rows().map(|row| Some(host.name(row))))),
            ("thread", "Its thread.", self.texts(rows().map(|row| host.describe(row).0.1))),
        ];
        columns.extend(times(
            numbers(rows().map(|row| Some(host.span(row).start_ns))),
            numbers(rows().map(|row| Some(host.span(row).end_ns))),
        ));
        columns.extend([
            (
                "own_ns",
                "The time in which it is the innermost row on its thread.",
                numbers(host.own_times_ns().into_iter().map(Some)),
            ),
            ("parent", "The `id` of the row around it.", row_numbers(rows().map(|row| host.parent(row)))),
            (
                "forward",
                "In the backward pass, the `id` of the forward operator.",
                row_numbers(rows().map(|row| self.backward().forward(row))),
            ),
            ("step", "The number of the marked step in which it began.", numbers(rows().map(step))),
            ("phase", "The phase in which its middle lies.", labels(len, |row| Some(self.host_phase(row)?.label()))),
            (
                "layer",
                "As in `work`.",
                words(len, layer, |row| layer(row).map(|id| layers.path(id)).unwrap_or_default()),
            ),
            (
                "line",
                "As in `work`.",
                words(len, line, |row| line(row).map(|id| lines.names[id].clone()).unwrap_or_default()),
            ),
        ]);
        batch(columns)
    }

    fn step_table(&self) -> RecordBatch {
        let list = self.steps();
        let (len, steps) = (list.steps.len(), || list.steps.iter());
        let mut columns = vec![("step", "Its number.", numbers(steps().map(|step| Some(step.number)))), self.rank(len)];
        columns.extend(times(
            numbers(steps().map(|step| Some(step.time.start_ns))),
            numbers(steps().map(|step| Some(step.time.end_ns))),
        ));
        columns.extend([
            ("host_start_ns", "When its marked range began.", numbers(steps().map(|step| Some(step.host?.start_ns)))),
            ("host_end_ns", "When that range ended.", numbers(steps().map(|step| Some(step.host?.end_ns)))),
            (
                "state",
                "`warm_up`, `observed`, `steady` or `stub`.",
                labels(len, |index| Some(list.state(index).label())),
            ),
            (
                "kind",
                "`marked` or `inferred`.",
                labels(len, |_| Some(if list.is_inferred { "inferred" } else { "marked" })),
            ),
            (
                "step_kind",
                "In a model server: `prefill`, `decode`, `mixed` or `other`.",
                labels(len, |index| Some(list.steps[index].served?.kind.label())),
            ),
            ("requests", "The requests in such a step.", numbers(steps().map(|step| Some(step.served?.requests)))),
            (
                "size",
                "Its samples or other units, as the program states them.",
                Arc::new(arrow_array::Float64Array::from_iter(self.step_sizes().iter().map(|size| size.stated)))
                    as ArrayRef,
            ),
            (
                "unit",
                "What `size` counts.",
                words(
                    len,
                    |index| self.step_sizes()[index].unit,
                    |index| self.step_sizes()[index].unit.unwrap_or_default().to_owned(),
                ),
            ),
            (
                "estimated_samples",
                "Its samples, estimated from the shapes of its first layer.",
                numbers(self.step_sizes().iter().map(|size| size.from_shapes)),
            ),
        ]);
        batch(columns)
    }

    fn dependency_table(&self) -> RecordBatch {
        let all = self.dependencies(Span::new(i64::MIN, i64::MAX));
        let work = |own: &Dependency| if let Waiter::Work(row) = own.waiter { Some(row) } else { None };
        let call = |own: &Dependency| {
            if let Waiter::Call(row) = own.waiter { Some(self.host().row_of_call(row)) } else { None }
        };
        batch(vec![
            (
                "waiting_work",
                "The `id` in `work` of what waits, if that is a stream's next work.",
                row_numbers(all.iter().map(work)),
            ),
            ("waiting_call", "The `id` in `host` of what waits, if that is a call.", row_numbers(all.iter().map(call))),
            (
                "awaited_work",
                "The `id` in `work` of what must end first.",
                row_numbers(all.iter().map(|own| Some(own.awaited))),
            ),
            (
                "is_recorded",
                "Whether the trace records the wait. If not, it is inferred from the times.",
                flags(all.iter().map(|own| Some(own.is_recorded))),
            ),
        ])
    }
}
