//! The sections about one run: each command's page, with its figures.

use anyhow::Result;
use kernscope_analysis::full_timeline::RunTimeline;
use kernscope_analysis::{Analysed, Key, units};

use super::answers::{Answers, MOST_GAPS};
use super::extents;
use crate::commands::{self, kernel_efficiency};
use crate::figures::{
    accuracy, breakdown, budget, durations, kernels, layers, memory, ranks, roofline, steps, utilization,
};
use crate::output::{Medium, Page};
use crate::report::{Section, SectionWriter, Subject};

pub struct RunSections {
    pub subject: Subject,
    /// Those that come before the timeline.
    pub first: Vec<Section>,
    pub rest: Vec<Section>,
    pub timeline: RunTimeline,
}

fn of_replay(subject: &Subject, timeline: &RunTimeline, run: &Analysed<()>) -> Result<Vec<Section>> {
    let (path, changes) = match &timeline.replayed.answers {
        Ok(answers) => answers,
        Err(_) if timeline.sources.is_empty() => return Ok(Vec::new()),
        Err(reason) => {
            let note = format!("There is no critical path, and there are no what-ifs: {reason}");
            return Ok(vec![subject.section("Critical path").notes([note]).into()]);
        }
    };
    let with_doubts = |section: SectionWriter<'_>| -> Section {
        section.warnings(&timeline.replayed.warnings, |source| Some(run.sources[source].label())).into()
    };
    let path =
        subject.section("Critical path").page(commands::path::page(&run.with(path.clone()), &[Key::Name], &[]))?;
    Ok(vec![
        with_doubts(subject.section("What if").page(commands::whatif::page(&run.with(changes.clone())))?),
        with_doubts(path.notes(["The timeline has it in a lane of its own, and underlines the work that is on it."])),
    ])
}

fn of_kernels(subject: &Subject, answers: &Answers, run: &Analysed<()>) -> Result<Vec<Section>> {
    let (Answers { by_name, shapes, counters, .. }, sources) = (answers, &run.sources);
    let mut all = Vec::new();
    if let Some(tree) = &answers.layers {
        let section = subject.section("Layers").figure(|_| layers::figure(tree, sources))?;
        all.push(section.page(commands::layer_tree::page(&run.with(tree.clone()), 0))?);
    }
    let mut rows = Page::default();
    rows.table(commands::kernels::rows(&[Key::Name], &by_name.rows));
    let advice =
        answers.layer_advice.iter().filter(|_| answers.layers.is_none() && !answers.timeline.sources.is_empty());
    all.push(
        (subject.section("Kernels").page(rows)?.notes(advice))
            .figure(|size| kernels::figure(by_name, &[Key::Name], kernels::DEFAULT_TOP, sources, size))?
            .figure(|_| breakdown::figure(&answers.breakdown, sources))?
            .figure(|_| durations::figure(&answers.durations, sources))?,
    );
    let low = (!counters.rows.is_empty()).then(|| kernel_efficiency::low_utilization(&run.with(counters.clone())));
    all.push(subject.section("Low utilization").page(low)?);
    let by_shape = (!shapes.rows.is_empty()).then(|| kernel_efficiency::shapes(&run.with(shapes.clone())));
    all.push(subject.section("Shapes").page(by_shape)?.figure(|_| roofline::figure(shapes, None, sources))?);
    all.push(subject.section("Copies").page(commands::copies::page(&run.with(answers.breakdown.1.0.clone())))?);
    Ok(all.into_iter().map(Section::from).collect())
}

fn of_training(subject: &Subject, answers: &Answers, run: &Analysed<()>) -> Result<Vec<Section>> {
    let (Answers { steps: table, idle, memory: held, ranks: by_rank, over_time, .. }, sources) =
        (answers, &run.sources);
    let (mut all, cpu) = (Vec::new(), &over_time.1);
    if !table.rows.is_empty() || !table.logs.is_empty() {
        all.push(
            (subject.section("Steps").page(commands::steps::page(&run.with(table.clone()), None, Medium::Report))?)
                .figure(|_| steps::figure(table, sources))?
                .figure(|_| accuracy::figure(&table.logs, None, sources))?,
        );
    }
    let busy = |_| utilization::figure(over_time, sources);
    if !idle.devices.is_empty() {
        let most = units::count(MOST_GAPS as i64);
        let cuts = [
            (
                idle.gaps.len(),
                format!("The table has the {most} longest gaps. Each of the others can be selected on the timeline."),
            ),
            (idle.operations.len(), format!("The table has the {most} host operations with most idle time.")),
        ];
        let section = subject.section("Idle time").figure(|_| budget::figure(idle, sources))?.figure(busy)?;
        let section = section.page(commands::idle::page(&run.with(idle.clone()), Medium::Report))?;
        all.push(section.notes(cuts.into_iter().filter(|&(rows, _)| rows == MOST_GAPS).map(|(_, note)| note)));
    }
    if cpu.cpu.is_some() || cpu.energy.is_some() || !cpu.operators.is_empty() || !cpu.calls.is_empty() {
        let section = subject.section("Host").page(commands::cpu::page(&run.with(cpu.clone())))?;
        all.push(if idle.devices.is_empty() { section.figure(busy)? } else { section });
    }
    if !held.devices.is_empty() || !held.sampled.is_empty() {
        let section = subject.section("Memory").figure(|_| memory::figure(held, sources))?;
        all.push(section.page(commands::memory::page(&run.with(held.clone()), Medium::Report))?);
    }
    if by_rank.ranks.len() > 1 || !by_rank.horovod.is_empty() {
        let section = subject.section("Ranks").notes(extents::of_ranks(&answers.timeline));
        let section = section.page(commands::ranks::page(&run.with(by_rank.clone()), Medium::Report))?;
        all.push(if by_rank.ranks.len() > 1 { section.figure(|_| ranks::figure(by_rank, sources))? } else { section });
    }
    Ok(all.into_iter().map(Section::from).collect())
}

impl RunSections {
    /// On a page of two runs, `among_two` says which this is, and how many sources come before its own.
    pub fn of(mut answers: Answers, run: &Analysed<()>, among_two: Option<(usize, usize)>) -> Result<Self> {
        let mut subject = Subject::run(&run.sources, &answers.timeline, std::mem::take(&mut answers.classes));
        if let Some((number, first_source)) = among_two {
            subject = subject.among_two(number, first_source);
        }
        let findings = std::mem::take(&mut answers.summary.findings);
        let Answers { summary, timeline, idle, .. } = &answers;
        let first = vec![
            (subject.section("Findings").findings(&findings, summary.verdict, (&idle.gaps, timeline)))
                .notes(extents::of_findings(timeline, summary).filter(|_| !findings.is_empty()))
                .into(),
            (subject
                .section("Summary")
                .whole_page(commands::summary::page(&run.with(summary.clone()), Medium::Report))?)
            .page(extents::page(timeline, summary))?
            .into(),
        ];
        let mut rest = of_replay(&subject, timeline, run)?;
        rest.extend(of_kernels(&subject, &answers, run)?);
        rest.extend(of_training(&subject, &answers, run)?);
        Ok(Self { subject, first, rest, timeline: answers.timeline })
    }
}
