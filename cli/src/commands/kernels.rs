//! `kernscope kernels`.

use anyhow::{Result, bail};
use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use kernscope_analysis::{self as analysis, Analysed, GroupBy, KernelGroup, KernelTable, units};
use regex::Regex;

use super::kernel_efficiency;
use super::summary::count_and_time;
use crate::arguments::{RunArgs, pattern, positive};
use crate::cache::CacheArgs;
use crate::output::{Cell, Destination, Format, OutputArgs, Page, Table};

/// The rows shown to a person unless `--top` says otherwise.
const DEFAULT_TOP: usize = 25;

/// Show where kernel time went
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope kernels profile.nvvp --top 10
  kernscope kernels trace.json --by class
  kernscope kernels trace.json --by op --match gemm
  kernscope kernels trace.json --by shape
  kernscope kernels timeline.nvvp metrics.csv --low-utilization
  kernscope kernels traces/ --device 0 --from 100ms --to 300ms --format csv")]
pub struct Kernels {
    /// What a row stands for
    #[arg(long, value_enum, default_value = "name")]
    by: Rows,

    /// Order the rows by this, largest first
    #[arg(long, value_enum, default_value_t)]
    sort: Sort,

    /// Show only the first N rows; 0 for all [default: 25, or all in JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Only kernels whose full name matches, in any letter case
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern)]
    matching: Option<Regex>,

    /// List the longest kernels whose FP32 utilization is below the mean; needs a metric run
    #[arg(long, conflicts_with_all = ["by", "sort", "matching"])]
    low_utilization: bool,

    /// With --by shape, the GPU's peak rate, instead of the built-in table's
    #[arg(long, value_name = "TFLOPS", value_parser = positive)]
    peak_tflops: Option<f64>,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    cache: CacheArgs,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum By {
    /// The full demangled name
    #[default]
    Name,
    /// The name without template arguments and parameters
    Family,
    /// GEMM, convolution, attention, ..., judged from the name
    Class,
    /// The innermost operator around the launch
    Op,
    /// The innermost annotation, NVTX range or step around the launch
    Range,
}

/// The groupings that every kernel table has, and the one that only this command has.
#[derive(Clone, Copy)]
enum Rows {
    Grouped(By),
    Shapes,
}

impl ValueEnum for Rows {
    fn value_variants<'a>() -> &'a [Self] {
        use Rows::*;
        &[Grouped(By::Name), Grouped(By::Family), Grouped(By::Class), Grouped(By::Op), Grouped(By::Range), Shapes]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Grouped(by) => by.to_possible_value(),
            Self::Shapes => {
                Some(PossibleValue::new("shape").help("An operator and its input shapes, with estimated FLOP/s"))
            }
        }
    }
}

impl By {
    pub(super) fn grouping(self) -> (GroupBy, &'static str) {
        match self {
            Self::Name => (GroupBy::Name, "Kernel"),
            Self::Family => (GroupBy::Family, "Family"),
            Self::Class => (GroupBy::Class, "Class"),
            Self::Op => (GroupBy::Operator, "Operator"),
            Self::Range => (GroupBy::Range, "Range"),
        }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Sort {
    #[default]
    #[value(alias = "share")]
    Total,
    Count,
    Mean,
    Median,
    P95,
    Min,
    Max,
    Name,
}

impl Sort {
    /// Rows arrive by total, which therefore breaks ties. Unknown values go last.
    fn apply(self, rows: &mut [KernelGroup]) {
        let figure: fn(&KernelGroup) -> Option<f64> = match self {
            Self::Total => return,
            Self::Name => return rows.sort_by(|a, b| a.name.cmp(&b.name)),
            Self::Count => |row| Some(row.count as f64),
            Self::Mean => |row| row.mean_ns,
            Self::Median => |row| row.median_ns,
            Self::P95 => |row| row.p95_ns,
            Self::Min => |row| row.min_ns.map(|ns| ns as f64),
            Self::Max => |row| row.max_ns.map(|ns| ns as f64),
        };
        rows.sort_by(|a, b| figure(b).unwrap_or(-1.0).total_cmp(&figure(a).unwrap_or(-1.0)));
    }
}

impl Kernels {
    pub fn run(self) -> Result<()> {
        let (cache, run, output) = (&self.cache, &self.run, &self.output);
        match self.by {
            _ if self.low_utilization => cache.answer(run, output, &analysis::Counters, |mut analysed, destination| {
                analysed.result.keep_low_utilization();
                let left_out = self.cut(&mut analysed.result.rows, |row| row.share);
                destination.write(&analysed, &kernel_efficiency::low_utilization(&analysed).ending_in(left_out))
            }),
            Rows::Shapes => {
                if self.matching.is_some() || !matches!(self.sort, Sort::Total) {
                    bail!("--by shape lists whole operators, longest first, so it takes neither --match nor --sort.");
                }
                let mut flops = analysis::Flops::default();
                flops.peak_tflops = self.peak_tflops;
                cache.answer(run, output, &flops, |mut analysed, destination| {
                    let left_out = self.cut(&mut analysed.result.rows, |row| row.share);
                    destination.write(&analysed, &kernel_efficiency::shapes(&analysed).ending_in(left_out))
                })
            }
            Rows::Grouped(by) => {
                let (grouping, header) = by.grouping();
                let mut kernels = analysis::Kernels::by(grouping);
                kernels.matching = self.matching.clone();
                kernels.quantiles = true;
                cache.answer(run, output, &kernels, |analysed, destination| {
                    self.write_groups(analysed, header, destination)
                })
            }
        }
    }

    fn write_groups(&self, mut analysed: Analysed<KernelTable>, header: &str, destination: Destination) -> Result<()> {
        let table = &mut analysed.result;
        self.sort.apply(&mut table.rows);
        let left_out = self.cut(&mut table.rows, |row| row.share);
        let unmatched = self
            .matching
            .as_ref()
            .filter(|_| table.rows.is_empty())
            .map(|pattern| format!("No kernel's name matches {pattern}."));
        let mut page = Page::about(&analysed.sources).with_csv_rows("rows");
        page.fact("Kernels", count_and_time(table.kernels));
        page.table(rows(header, &table.rows));
        destination.write(&analysed, &page.ending_in(left_out.or(unmatched)))
    }

    /// Applies `--top`, and says what that left out.
    fn cut<T>(&self, rows: &mut Vec<T>, share: fn(&T) -> Option<f64>) -> Option<String> {
        let top = match self.top {
            None if !matches!(self.output.format, Format::Json | Format::Csv) => DEFAULT_TOP,
            None | Some(0) => usize::MAX,
            Some(top) => top,
        };
        let left_out = rows.split_off(top.min(rows.len()));
        let share = Cell::percent(left_out.iter().map(share).sum::<Option<f64>>()).words();
        let rows = units::counted(left_out.len(), "row");
        (!left_out.is_empty()).then(|| format!("Not shown: {rows} with {share} of kernel time. --top 0 shows all."))
    }
}

pub(super) fn rows(header: &str, groups: &[KernelGroup]) -> Table {
    let rows = groups.iter().map(|group| {
        [
            Cell::percent(group.share),
            Cell::ns(group.total_ns),
            Cell::count(group.count),
            Cell::fractional_ns(group.mean_ns),
            Cell::fractional_ns(group.median_ns),
            Cell::fractional_ns(group.p95_ns),
            Cell::ns(group.min_ns),
            Cell::ns(group.max_ns),
            Cell::Name(group.name.clone()),
        ]
    });
    Table::new(["Share", "Total", "Count", "Mean", "Median", "p95", "Min", "Max", header], rows)
        .dispensable(&["Min", "Max", "p95", "Median", "Mean", "Count"])
}
