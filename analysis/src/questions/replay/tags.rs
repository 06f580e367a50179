//! Tells of each node which targets it is part of, and which row of a path it adds to.

use foldhash::HashMap;
use kernscope_ingest::{CopyDirection, GpuKind, RangeKind};

use super::change::Target;
use super::extent::Extent;
use super::graph::{Resource, Tag};
use super::like::OperatorTimes;
use crate::base::names::KernelClass;
use crate::link::keys::{Key, Value};
use crate::link::phases::Phase;
use crate::questions::flops::{has_tensor_cores, is_plain_fp32};
use crate::run::scope::Scope;

/// Each has a bit in a tag.
pub(super) const MAX_TARGETS: usize = 64;
/// An update in fewer kernels than this is fused already, or nearly.
const FEW_UPDATE_KERNELS: usize = 8;

/// What a question needs to tell apart.
#[derive(Default)]
pub(super) struct Request<'r> {
    pub targets: Vec<&'r Target>,
    pub keys: &'r [Key],
    /// The steps to replay, if not the rated ones.
    pub steps: Option<std::ops::Range<usize>>,
    /// Whether the host's time has values for the keys too.
    pub names_host: bool,
    /// Whether to keep what each node stands for.
    pub keeps_origins: bool,
    pub like: Option<&'r OperatorTimes>,
}

/// What the host is doing.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct HostState {
    pub is_counted: bool,
    pub is_input: bool,
    pub is_launching: bool,
    pub is_updating: bool,
    pub waits: bool,
    pub waits_for_upload: bool,
}

impl HostState {
    fn bits(self) -> u64 {
        let Self { is_counted, is_input, is_launching, is_updating, waits, waits_for_upload } = self;
        bits([is_counted, is_input, is_launching, is_updating, waits, waits_for_upload].into_iter())
    }
}

type Test<'s> = Box<dyn Fn(usize) -> bool + 's>;

/// Whether a row of `gpu` is part of `target`. `None` where its resource decides, or where none is.
fn work_test<'s>(scope: &'s Scope<'_>, target: &'s Target, has_slow_update: bool) -> Option<Test<'s>> {
    let gpu = &scope.trace.gpu;
    let is_kernel = move |row: usize| gpu.row(row).kind == GpuKind::Kernel;
    let inside = |kinds: &[RangeKind], pattern: &regex::Regex| {
        let (host, matches) = (scope.host(), scope.by_name(|name| pattern.is_match(name)));
        host.innermost(|row| host.range(row).is_some_and(|range| kinds.contains(&range.kind) && matches(range.name)))
    };
    Some(match target {
        Target::Kernel(pattern) => {
            let matches = scope.by_name(|name| pattern.is_match(name));
            Box::new(move |row| is_kernel(row) && matches(gpu.row(row).name))
        }
        Target::Operator(pattern) => {
            let (around, matches) =
                (inside(&[RangeKind::Operator], pattern), scope.by_name(|name| pattern.is_match(name)));
            Box::new(move |row| {
                gpu.row(row).operator.is_some_and(&matches)
                    || scope.work_operators()[row].is_some_and(|operator| around.get(operator as usize).is_some())
            })
        }
        Target::Range(pattern) => {
            let around = inside(&[RangeKind::Annotation, RangeKind::Step], pattern);
            Box::new(move |row| scope.work_ranges().get(row).is_some_and(|range| around.get(range).is_some()))
        }
        Target::Module(pattern) => {
            let (layers, mut known) = (scope.layers(), HashMap::<u32, bool>::default());
            let matches = |layer: usize| {
                layers.classes(layer).any(|class| pattern.is_match(class)) || pattern.is_match(&layers.path(layer))
            };
            let of_layer = |layer: &Option<u32>| {
                layer.is_some_and(|layer| *known.entry(layer).or_insert_with(|| matches(layer as usize)))
            };
            let column: Vec<bool> = scope.work_layers().iter().map(of_layer).collect();
            Box::new(move |row| column[row])
        }
        Target::Class(class) => Box::new(move |row| is_kernel(row) && scope.work_classes()[row] == *class),
        Target::PlainFp32 => {
            let is_plain = scope.by_name(|name| {
                is_plain_fp32(name) && matches!(KernelClass::of(name), KernelClass::Gemm | KernelClass::Convolution)
            });
            Box::new(move |row| {
                is_plain(gpu.row(row).name) && scope.device(gpu.row(row).device).is_some_and(has_tensor_cores)
            })
        }
        Target::Uploads => Box::new(move |row| is_upload(scope, row)),
        Target::UpdateKernels if has_slow_update => Box::new(is_update(scope)),
        _ => return None,
    })
}

pub(super) fn is_upload(scope: &Scope<'_>, row: usize) -> bool {
    scope.trace.gpu.row(row).direction == Some(CopyDirection::HostToDevice)
}

fn is_update<'s>(scope: &'s Scope<'_>) -> impl Fn(usize) -> bool + 's {
    let is_still_to_fuse =
        scope.by_name(|name| !name.contains("Fused") && !name.contains("fused") && !scope.is_communication(name));
    move |row| {
        let work = scope.trace.gpu.row(row);
        work.kind == GpuKind::Kernel
            && scope.work_phases()[row] == Some(Phase::Optimizer)
            && is_still_to_fuse(work.name)
    }
}

pub(super) struct Tagger<'s, 'a> {
    scope: &'s Scope<'a>,
    request: &'s Request<'s>,
    tests: Vec<Option<Test<'s>>>,
    is_communication: Box<dyn Fn(kernscope_ingest::Text) -> bool + 's>,
    like: Vec<Option<f32>>,
    /// Whether the optimizer takes many kernels, where that was asked.
    pub has_slow_update: bool,
    tags: Vec<Tag>,
    ids: HashMap<Vec<Option<i64>>, u32>,
    /// A short cut to the host's tags, by its state and its one key.
    of_states: HashMap<(u64, Option<i64>), u32>,
    /// The numbers that tell the latest tag from all others.
    identity: Vec<Option<i64>>,
}

impl<'s, 'a> Tagger<'s, 'a> {
    pub fn new(scope: &'s Scope<'a>, request: &'s Request<'s>, extent: &Extent) -> Self {
        let has_slow_update = request.targets.iter().any(|target| matches!(target, Target::UpdateKernels))
            && extent.counted_rows().map(is_update(scope)).filter(|&is_update| is_update).count()
                >= FEW_UPDATE_KERNELS * (extent.times_ns.len() - 1);
        Self {
            scope,
            request,
            tests: request.targets.iter().map(|target| work_test(scope, target, has_slow_update)).collect(),
            is_communication: Box::new(scope.by_name(|name| scope.is_communication(name))),
            like: request.like.map(|times| times.ratios(scope, extent)).unwrap_or_default(),
            has_slow_update,
            tags: Vec::new(),
            ids: HashMap::default(),
            of_states: HashMap::default(),
            identity: Vec::new(),
        }
    }

    pub fn request(&self) -> &Request<'s> {
        self.request
    }

    pub fn resource(&self, row: usize) -> Resource {
        let work = self.scope.trace.gpu.row(row);
        match work.kind {
            GpuKind::Copy | GpuKind::Memset | GpuKind::Migration => Resource::Copies,
            _ if (self.is_communication)(work.name) => Resource::Communication,
            _ => Resource::Compute,
        }
    }

    pub fn of_work(&mut self, row: usize, is_counted: bool) -> u32 {
        let (scope, resource) = (self.scope, self.resource(row));
        let is_part = |(target, test): (&&Target, &Option<Test<'_>>)| match target {
            Target::Gpu => resource == Resource::Compute,
            Target::Communication => resource == Resource::Communication,
            Target::Copies => resource == Resource::Copies,
            _ => test.as_ref().is_some_and(|test| test(row)),
        };
        let targets = bits(self.request.targets.iter().zip(&self.tests).map(is_part));
        let like = self.like.get(row).copied().flatten().filter(|_| resource == Resource::Compute);
        let tag = Tag { resource, targets, is_counted, like, values: Vec::new() };
        let lacks_launch = scope.launches().call_index(row).is_none();
        self.intern(tag, lacks_launch, |key| scope.key_id(key, row), |key| scope.key_value(key, row))
    }

    /// For time that no change touches, and that has no values.
    pub fn of_unrecorded(&mut self, is_counted: bool) -> u32 {
        let tag = Tag { resource: Resource::Latency, targets: 0, is_counted, like: None, values: Vec::new() };
        self.intern(tag, false, |_| None, |_| Value::Absent)
    }

    /// `row` is the innermost row of `host`, where the request names the host's time.
    #[inline]
    pub fn of_host(&mut self, state: HostState, row: Option<usize>) -> u32 {
        let id = match (row, self.request.keys) {
            (Some(row), &[key]) => self.scope.host_key_id(key, row),
            (Some(_), _) => return self.find_of_host(state, row),
            (None, _) => None,
        };
        if let Some(&known) = self.of_states.get(&(state.bits(), id)) {
            return known;
        }
        let tag = self.find_of_host(state, row);
        self.of_states.insert((state.bits(), id), tag);
        tag
    }

    fn find_of_host(&mut self, state: HostState, row: Option<usize>) -> u32 {
        let is_own = !state.is_input && !state.waits;
        let is_part = |target: &&Target| match target {
            Target::Input => state.is_input && !state.waits,
            Target::Host => is_own,
            Target::Waits => state.waits,
            Target::Uploads => state.waits_for_upload,
            Target::UpdateHost => is_own && state.is_updating,
            Target::Launching => state.is_launching && !state.is_input,
            _ => false,
        };
        let resource = if state.is_input { Resource::Input } else { Resource::Host };
        let targets = bits(self.request.targets.iter().map(is_part));
        let tag = Tag { resource, targets, is_counted: state.is_counted, like: None, values: Vec::new() };
        let (scope, id) = (self.scope, |scope: &Scope<'_>, key| scope.host_key_id(key, row?));
        self.intern(
            tag,
            false,
            |key| id(scope, key),
            |key| id(scope, key).map_or(Value::Absent, |id| scope.spell(key, id)),
        )
    }

    fn intern(
        &mut self,
        tag: Tag,
        lacks_launch: bool,
        id: impl Fn(Key) -> Option<i64>,
        value: impl Fn(Key) -> Value,
    ) -> u32 {
        let kind = (tag.resource as i64) << 2 | i64::from(tag.is_counted) << 1 | i64::from(lacks_launch);
        self.identity.clear();
        self.identity.extend([Some(kind), Some(tag.targets as i64), tag.like.map(|ratio| ratio.to_bits().into())]);
        self.identity.extend(self.request.keys.iter().map(|&key| id(key)));
        if let Some(&known) = self.ids.get(&self.identity) {
            return known;
        }
        self.tags.push(Tag { values: self.request.keys.iter().map(|&key| value(key)).collect(), ..tag });
        self.ids.insert(self.identity.clone(), self.tags.len() as u32 - 1);
        self.tags.len() as u32 - 1
    }

    pub fn into_tags(self) -> Vec<Tag> {
        self.tags
    }
}

fn bits(flags: impl Iterator<Item = bool>) -> u64 {
    flags.enumerate().fold(0, |bits, (place, is_set)| bits | u64::from(is_set) << place)
}
