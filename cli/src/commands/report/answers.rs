//! All that the report asks about a run, in one reading of its inputs.

use std::collections::{HashMap, HashSet};

use kernscope_analysis::full_timeline::{FullTimeline, RunTimeline};
use kernscope_analysis::{
    Analysed, Analysis, ByLayer, Code, CounterTable, Counters, DurationBin, Durations, Flops, FlopsOptions, Idle,
    IdleReport, IfAnswerable, KernelTable, Kernels, Key, LayerTree, Memory, MemoryReport, RankReport, Ranks,
    ShapeTable, SideBySide, StepTable, Steps, Summarise, Summary, Timed, Warning,
};

use crate::figures::{breakdown, memory, utilization};

/// The gaps and the host operations that the tables list. The timeline has every gap.
pub const MOST_GAPS: usize = 1000;
/// These say that a question has no answer, and the report then leaves out its section.
const UNANSWERED: [Code; 4] = [Code::NoShapes, Code::NoPeak, Code::NoLayers, Code::NoPhases];

type OfKernels = ((Kernels, Kernels), ((breakdown::Question, IfAnswerable<ByLayer>), (Durations, (Flops, Counters))));
type OfTraining = SideBySide<Steps, ((Memory, Ranks), utilization::Question)>;
/// The two that take longest begin first, so that the others can fill the time of either thread.
pub type Question = SideBySide<(Idle, SideBySide<SideBySide<Summarise, OfKernels>, OfTraining>), FullTimeline>;

pub fn question(timeline_bytes: usize) -> Question {
    let (mut summarise, mut by_name, mut idle) = (Summarise::default(), Kernels::default(), Idle::default());
    let (mut memory, mut over_time) = (memory::question(), utilization::question(utilization::DEFAULT_BINS));
    (summarise.top, by_name.quantiles, idle.top) = (0, true, MOST_GAPS);
    (memory.top, over_time.1.top) = (usize::MAX, usize::MAX);
    let totals = (breakdown::question(), IfAnswerable(ByLayer::default()));
    let of_kernels = (
        (by_name, Kernels::by(&[Key::Name, Key::Class])),
        (totals, (Durations::default(), (Flops::default(), Counters))),
    );
    let mut steps = Steps::default();
    steps.flops = Some(FlopsOptions::default());
    let of_training = SideBySide((steps, ((memory, Ranks), over_time)));
    SideBySide((
        (idle, SideBySide((SideBySide((summarise, of_kernels)), of_training))),
        FullTimeline::within(timeline_bytes),
    ))
}

/// Every moment in them is on the timeline's clock.
pub struct Answers {
    pub summary: Summary,
    pub by_name: KernelTable,
    /// The classes of each kernel, by its full name. Its operator can decide the class, so it may have several.
    pub classes: HashMap<String, String>,
    pub breakdown: <breakdown::Question as Analysis>::Output,
    /// `None` where no kernel has a layer.
    pub layers: Option<LayerTree>,
    /// How to capture layers.
    pub layer_advice: Option<String>,
    pub durations: Vec<DurationBin>,
    pub shapes: ShapeTable,
    pub counters: CounterTable,
    pub steps: StepTable,
    pub idle: IdleReport,
    pub memory: MemoryReport,
    pub ranks: RankReport,
    pub over_time: <utilization::Question as Analysis>::Output,
    pub timeline: RunTimeline,
}

/// Each warning once: several of the report's questions can raise the same.
pub fn keep_distinct(warnings: &mut Vec<Warning>) {
    let mut seen = HashSet::new();
    warnings.retain(|warning| {
        !UNANSWERED.contains(&warning.code) && seen.insert((warning.source, warning.message.clone()))
    });
}

impl Answers {
    pub fn of(answers: <Question as Analysis>::Output, run: &mut Analysed<()>) -> Self {
        let ((mut idle, ((mut summary, of_kernels), of_training)), timeline) = answers;
        let ((by_name, by_class), ((breakdown, layers), (durations, (shapes, mut counters)))) = of_kernels;
        let (steps, ((mut memory, ranks), mut over_time)) = of_training;
        idle.put_on(&timeline.clock);
        memory.put_on(&timeline.clock);
        over_time.put_on(&timeline.clock);
        counters.keep_low_utilization();
        summary.input_wait_ns = idle.input_wait_ns();

        let mut classes = HashMap::<String, String>::new();
        for keys in by_class.rows.iter().map(|row| &row.keys) {
            if let (Some(name), Some(class)) = (keys.text(Key::Name), keys.text(Key::Class)) {
                classes
                    .entry(name.to_owned())
                    .and_modify(|known| *known += &format!(" {class}"))
                    .or_insert(class.to_owned());
            }
        }
        let layers = layers.filter(|tree| tree.rows.iter().any(|row| row.instances.is_some()));
        let advice = run.warnings.iter().find(|warning| warning.code == Code::NoLayers);
        let layer_advice = advice.map(|warning| warning.message.clone());
        keep_distinct(&mut run.warnings);
        Self {
            summary,
            by_name,
            classes,
            breakdown,
            layers,
            layer_advice,
            durations,
            shapes,
            counters,
            steps,
            idle,
            memory,
            ranks,
            over_time,
            timeline,
        }
    }
}
