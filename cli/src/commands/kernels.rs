//! `kernscope kernels`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use kernscope_analysis::{self as analysis, GroupBy, KernelGroup, units};
use regex::Regex;

use super::summary::count_and_time;
use crate::arguments::{RunArgs, pattern};
use crate::output::{Cell, Format, OutputArgs, Page, Table};

/// The rows shown to a person unless `--top` says otherwise.
const DEFAULT_TOP: usize = 25;

/// Show where kernel time went
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope kernels profile.nvvp --top 10
  kernscope kernels trace.json --by class
  kernscope kernels trace.json --by op --match gemm
  kernscope kernels traces/ --device 0 --from 100ms --to 300ms --format csv")]
pub struct Kernels {
    /// What a row stands for
    #[arg(long, value_enum, default_value_t)]
    by: By,

    /// Order the rows by this, largest first
    #[arg(long, value_enum, default_value_t)]
    sort: Sort,

    /// Show only the first N rows; 0 for all [default: 25, or all in JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Only kernels whose full name matches, in any letter case
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern)]
    matching: Option<Regex>,

    #[command(flatten)]
    run: RunArgs,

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
        let destination = self.output.open(&self.run.inputs)?;
        let (grouping, header) = self.by.grouping();
        let mut kernels = analysis::Kernels::by(grouping);
        kernels.matching = self.matching.clone();
        kernels.quantiles = true;
        let mut analysed = self.run.analyse(&kernels)?;

        let table = &mut analysed.result;
        self.sort.apply(&mut table.rows);
        let top = match self.top {
            None if !matches!(self.output.format, Format::Json | Format::Csv) => DEFAULT_TOP,
            None | Some(0) => usize::MAX,
            Some(top) => top,
        };
        let left_out = table.rows.split_off(top.min(table.rows.len()));

        let mut page = Page::about(&analysed.sources).with_csv_rows("rows");
        page.fact("Kernels", count_and_time(table.kernels));
        page.table(rows(header, &table.rows));
        if !left_out.is_empty() {
            let share = Cell::percent(left_out.iter().map(|row| row.share).sum::<Option<f64>>()).words();
            page.paragraph(format!(
                "Not shown: {} with {share} of kernel time. --top 0 shows all.",
                units::counted(left_out.len(), "row")
            ));
        } else if let Some(pattern) = self.matching.filter(|_| table.rows.is_empty()) {
            page.paragraph(format!("No kernel's name matches {pattern}."));
        }
        destination.write(&analysed, &page)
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
