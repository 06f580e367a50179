//! Gathers the kernels of each call of an operator whose arithmetic is known.

use std::hash::Hash;

use foldhash::HashMap;
use kernscope_ingest::{GpuKind, GpuRow, RangeKind, RangeRow, Text};
use polars::prelude::*;

use super::operators::{Arguments, Clues, Operator, Precision, Standing, Work, shapes};
use super::peaks::names_tensor_cores;
use crate::base::error::Result;
use crate::base::frame::integer_columns;
use crate::base::names::KernelClass;
use crate::run::scope::Scope;

/// A convolution's output is used within so many operators, or it is not looked for.
const MAX_OPERATORS_TO_USE: usize = 16;

/// The calls of one operator with the same inputs on one GPU.
pub(super) struct Group {
    /// One of them.
    pub call: RangeRow,
    pub device: i32,
    pub count: i64,
    pub total_ns: i64,
    pub uses_tensor_cores: bool,
    /// A sparse tensor has the shape of a dense one, and only the kernel shows it.
    pub runs_sparse_kernel: bool,
    pub clues: Clues,
    /// The part of `total_ns` in products, convolutions and attention.
    pub arithmetic_ns: i64,
    /// The index of the step, where calls are grouped by it.
    pub step: Option<usize>,
    pub is_recomputed: bool,
}

impl Group {
    /// All that [`work`](Self::work) depends on.
    pub fn identity(&self) -> impl Hash + Eq + use<> {
        let RangeRow { name, input_shapes, input_types, input_values, .. } = self.call;
        (
            name,
            input_shapes,
            input_types,
            input_values,
            self.uses_tensor_cores,
            self.runs_sparse_kernel,
            self.clues.clone(),
        )
    }

    /// The work of one of them.
    pub fn work(&self, scope: &Scope<'_>) -> Option<Work> {
        let [shapes, types, values] = [self.call.input_shapes, self.call.input_types, self.call.input_values]
            .map(|text| text.map_or("[]", |text| scope.trace.text(text)));
        let (operator, _) = Operator::named(scope.trace.text(self.call.name))?;
        let mut work = operator.work(&Arguments::parse(shapes, types, values), &self.clues);
        if self.runs_sparse_kernel && operator.counts_as_dense() {
            (work.flops, work.bytes) = (None, None);
        }
        if work.precision == Some(Precision::Fp32) && self.uses_tensor_cores {
            work.precision = Some(Precision::Tf32);
        }
        Some(work)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    /// The calls in the window.
    Together,
    /// The calls of all steps, with those of each step apart, and recomputed ones too.
    ByStep,
}

pub(super) struct Calls {
    pub groups: Vec<Group>,
    pub kernel_total_ns: i64,
    /// The time of products, convolutions and attention that are in no group.
    pub ungrouped_ns: i64,
}

fn has_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

/// Whether the name of a kernel or an inner operator is that of the input's gradient; and of the weight's.
fn names_gradients(name: &str) -> [bool; 2] {
    [
        has_any(name, &["dgrad", "igemm_bwd", "backward_input"]),
        has_any(name, &["wgrad", "Wgrad", "_wrw", "backward_weight"]),
    ]
}

/// For each convolution whose stride was not recorded, the shapes of the next operator, which takes its output.
fn next_inputs(scope: &Scope<'_>) -> HashMap<usize, Text> {
    let is_convolution = scope.by_name(|name| matches!(Operator::named(name), Some((Operator::Convolution(_), _))));
    let first_shape = |text: Option<Text>| shapes(scope.trace.text(text?)).into_iter().next();
    let (host, mut found) = (scope.host(), HashMap::default());
    let (mut waiting, mut tries) = (None, 0);
    for (row, range) in host.rows().filter_map(|row| Some((row, host.range(row)?))) {
        if range.kind != RangeKind::Operator {
            continue;
        }
        if let Some((convolution, input)) = &waiting {
            let (lane, span, _) = host.describe(*convolution);
            if lane == (range.process, range.thread) && range.start_ns < span.end_ns {
                continue;
            }
            let input: &Vec<i64> = input;
            let next = first_shape(range.input_shapes).filter(|next| next.len() == input.len());
            tries += 1;
            if lane != (range.process, range.thread) || tries > MAX_OPERATORS_TO_USE {
                waiting = None;
            } else if let Some(next) = next {
                // Another branch may begin here, from the convolution's own input.
                if next != *input || !has_any(scope.trace.text(range.name), &["conv", "pool"]) {
                    found.extend(range.input_shapes.map(|shapes| (*convolution, shapes)));
                }
                waiting = None;
            }
        }
        if range.input_values.is_none() && is_convolution(range.name) {
            (waiting, tries) = (first_shape(range.input_shapes).map(|input| (row, input)), 0);
        }
    }
    found
}

/// For each row of `gpu`, the row of `host` whose formula counts it.
fn owners(scope: &Scope<'_>) -> Vec<Option<usize>> {
    if !scope.has_shapes() {
        return vec![None; scope.trace.gpu.len()];
    }
    let (host, classes) = (scope.host(), scope.work_classes());
    let standing = scope.by_name(|name| Operator::named(name).map(|(_, standing)| standing));
    let [usual, inner, outer] = [Standing::Usual, Standing::Inner, Standing::Outer].map(|wanted| {
        host.innermost(|row| {
            host.range(row).is_some_and(|range| standing(range.name) == Some(wanted) && range.input_shapes.is_some())
        })
    });
    let owner = |(row, &class): (usize, &KernelClass)| {
        let operator = scope.shaped_operator(row)?;
        usual.get(operator).or(inner.get(operator)).or(outer.get(operator).filter(|_| class == KernelClass::Attention))
    };
    classes.iter().enumerate().map(owner).collect()
}

/// What any one kernel of a call can show.
const SIGNS: [&str; 5] = ["tensor_cores", "sparse", "transposed", "input_gradient", "weight_gradient"];
/// With those, all that sets a group apart.
const INPUTS: [&str; 8] = ["operator", "shapes", "types", "values", "next_shapes", "device", "step", "is_recomputed"];

/// The kernels, with their `owner`, [`SIGNS`] and [`INPUTS`].
fn kernels(scope: &Scope<'_>, next_inputs: &HashMap<usize, Text>, grouping: Grouping) -> Result<LazyFrame> {
    let (host, classes, owners) = (scope.host(), scope.work_classes(), owners(scope));
    let is_arithmetic =
        |row: usize| matches!(classes[row], KernelClass::Gemm | KernelClass::Convolution | KernelClass::Attention);
    let filled = |name: &str, value: &dyn Fn(usize) -> Option<u32>| {
        Column::new(name.into(), Vec::from_iter((0..owners.len()).map(value)))
    };
    // These tell calls apart, and a trace without shapes has none.
    let has_owners = owners.iter().any(Option::is_some);
    let column = |name: &str, value: &dyn Fn(usize) -> Option<u32>| match has_owners {
        true => filled(name, value),
        false => Column::full_null(name.into(), owners.len(), &DataType::UInt32),
    };
    let of_owner =
        |name, text: fn(RangeRow) -> Option<Text>| column(name, &|row| text(host.range(owners[row]?)?).map(Text::id));
    let signs_in = scope.by_name(|name| {
        let [input_gradient, weight_gradient] = names_gradients(name);
        let is_sparse = has_any(name, &["sparse", "Sparse", "csrmm", "csrmv", "spmm", "spmv"]);
        [
            names_tensor_cores(name),
            is_sparse,
            name.contains("conv") && name.contains("transpose"),
            input_gradient,
            weight_gradient,
        ]
    });
    let shows = |row: usize, sign: usize| {
        signs_in(scope.trace.gpu.row(row).name)[sign]
            || scope.operator_name(row).is_some_and(|name| signs_in(name)[sign])
    };
    let is_by_step = grouping == Grouping::ByStep;
    let mut columns = vec![
        column("owner", &|row| Some(owners[row]? as u32)),
        column("rerun", &|row| Some(scope.rerun(row)? as u32)),
        filled("is_arithmetic", &|row| Some(is_arithmetic(row).into())),
        of_owner("operator", |range| Some(range.name)),
        of_owner("shapes", |range| range.input_shapes),
        of_owner("types", |range| range.input_types),
        of_owner("values", |range| range.input_values),
        column("next_shapes", &|row| Some(next_inputs.get(&owners[row]?)?.id())),
        // Counted from 1, as 0 stands for none.
        column("step", &|row| {
            Some(scope.steps().of_work.get(row).filter(|_| is_by_step).map_or(0, |step| step as u32 + 1))
        }),
        column("is_recomputed", &|row| {
            Some((is_by_step && owners[row].is_some_and(|owner| scope.backward().is_recomputed(owner))).into())
        }),
    ];
    columns.extend(
        SIGNS.iter().enumerate().map(|(sign, name)| column(name, &|row| owners[row].map(|_| shows(row, sign).into()))),
    );
    let arithmetic_ns = (col("duration_ns") * col("is_arithmetic").cast(DataType::Int64)).alias("arithmetic_ns");
    let is_selected = |_, work: GpuRow| {
        Some(if is_by_step { scope.selection.has_device(work.device) } else { scope.is_selected(work) })
    };
    columns.push(Column::new("selected".into(), Vec::from_iter(scope.trace.gpu.pick(is_selected))));
    Ok(scope.work(|_, work| work.kind == GpuKind::Kernel, &["device"], columns)?.with_column(arithmetic_ns))
}

impl Calls {
    pub fn of(scope: &Scope<'_>, grouping: Grouping) -> Result<Self> {
        let next_inputs = next_inputs(scope);
        let kernels = kernels(scope, &next_inputs, grouping)?;
        let (inputs, sums) = (INPUTS.map(col), ["duration_ns", "arithmetic_ns"].map(|name| col(name).sum()));
        let found = (kernels.clone().filter(col("owner").is_not_null()))
            // Each launch of a graph, and each plain step of a recording, runs its operators once more.
            .group_by([&inputs[..], &[col("owner"), col("rerun")]].concat())
            .agg([&sums[..], &SIGNS.map(|sign| col(sign).max()), &[col("selected").all(true)]].concat())
            // A call that the window cuts would count all its operations against part of its time.
            .filter(col("selected"))
            .group_by([&inputs[..], &SIGNS.map(col)].concat())
            .agg([&sums[..], &[len().alias("count"), col("owner").first()]].concat())
            .collect()?;
        let [owners, devices, counts, totals_ns, grouped_ns, steps, recomputed] = integer_columns(
            &found,
            ["owner", "device", "count", "duration_ns", "arithmetic_ns", "step", "is_recomputed"],
        )?;
        let signs = integer_columns(&found, SIGNS)?;
        let group = |row: usize| {
            let [uses_tensor_cores, runs_sparse_kernel, is_transposed, input, weight] =
                signs.each_ref().map(|sign| sign[row] > 0);
            let owner = owners[row] as usize;
            let next_input =
                next_inputs.get(&owner).and_then(|&text| shapes(scope.trace.text(text)).into_iter().next());
            Some(Group {
                call: scope.host().range(owner)?,
                device: devices[row] as i32,
                count: counts[row],
                total_ns: totals_ns[row],
                uses_tensor_cores,
                runs_sparse_kernel,
                clues: Clues { is_transposed, gradients: [input, weight], next_input },
                arithmetic_ns: grouped_ns[row],
                step: (steps[row] as usize).checked_sub(1),
                is_recomputed: recomputed[row] > 0,
            })
        };
        let all = kernels.filter(col("selected")).select(sums).collect()?;
        let total_ns = |sums: Vec<i64>| sums.into_iter().fold(0, i64::saturating_add);
        let [kernel_total_ns, arithmetic_ns] = integer_columns(&all, ["duration_ns", "arithmetic_ns"])?.map(total_ns);
        let groups = (0..found.height()).filter_map(group).collect();
        Ok(Self { groups, kernel_total_ns, ungrouped_ns: arithmetic_ns.saturating_sub(total_ns(grouped_ns)) })
    }
}
