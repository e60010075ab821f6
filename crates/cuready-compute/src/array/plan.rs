//! Fuses a value's recipes into one kernel, or names a value that must be in memory first.
//!
//! Every recipe is read at a layout over the kernel's axes, so views and broadcasts cost nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cuready_expr::ptx::{MAX_DIRECT_WORDS, nest};
use cuready_expr::{Call, Dims, Fold, Id, Place, Source};
use smallvec::SmallVec;

use super::layout::{self, Layout};
use super::memory::Memory;
use super::node::{CHEAP, Node, Op, Recipe, Term};
use crate::DType;

/// Values of this shape and type, and where they go.
pub struct Job {
    pub shape: Dims,
    pub dtype: DType,
    pub value: Term,
    pub target: Target,
}

pub enum Target {
    /// New memory for the value's own node.
    Own(Arc<Node>),
    Into(Arc<Memory>, Layout),
    /// The positions that a term gives.
    Scatter(Arc<Memory>, Term),
}

pub struct Plan {
    pub call: Call,
    /// The outputs that have yet to be given memory, each with its operand's index.
    pub stores: Vec<(usize, Arc<Node>)>,
    pub memories: Vec<Arc<Memory>>,
    pub inlined: Vec<Arc<Node>>,
    /// Whether it could overwrite a value before reading it.
    pub is_hazard: bool,
}

/// A value that the kernel cannot compute, and whether that is for how it is read.
type Blocker = (Arc<Node>, bool);

/// The shape over which a recipe works, unless it reads only scalars.
fn domain(recipe: &Recipe) -> Option<&Dims> {
    recipe.terms.iter().rev().find_map(Term::layout).map(|it| &it.shape)
}

impl Job {
    /// The one that evaluates a node, unless it is in memory.
    pub fn of(node: &Arc<Node>) -> Option<Self> {
        let recipe = node.recipe()?;
        let shape = match (domain(&recipe), recipe.op) {
            (Some(shape), Op::Fold { kept, .. }) => shape[..kept].into(),
            (Some(shape), _) => shape.clone(),
            (None, _) => Dims::from_slice(&[node.len]),
        };
        let value = Term::Node(node.clone(), Layout::packed(&shape));
        Some(Self { shape, dtype: node.dtype, value, target: Target::Own(node.clone()) })
    }

    pub fn terms(&mut self) -> impl Iterator<Item = (&mut Term, DType)> {
        let positions = if let Target::Scatter(_, term) = &mut self.target {
            Some((term, DType::I64))
        } else {
            None
        };
        [(&mut self.value, self.dtype)].into_iter().chain(positions)
    }
}

/// The kernel's axes: those of its rows, and then those of its columns.
struct Frame {
    shape: Dims,
    /// Where the columns start, and whether memory runs across the rows, if it folds.
    folding: Option<(usize, bool)>,
}

impl Frame {
    /// The frame in which the job can compute this fold too: a value for each row, or for each column.
    fn around(job: &Job, node: &Node, recipe: &Recipe) -> Option<Self> {
        let Op::Fold { kept, is_across, .. } = recipe.op else { return None };
        let (folded, len) = (&domain(recipe)?[kept..], job.shape.iter().product::<usize>());
        if len == node.len {
            let shape = job.shape.iter().chain(folded).copied().collect();
            return Some(Self { shape, folding: Some((job.shape.len(), is_across)) });
        }
        let columns: usize = folded.iter().product();
        let split = (0..job.shape.len())
            .find(|&it| job.shape[it..].iter().product::<usize>() == columns)?;
        let frame = Self { shape: job.shape.clone(), folding: Some((split, is_across)) };
        (len == node.len * columns && frame.can_be_resident()).then_some(frame)
    }

    fn can_be_resident(&self) -> bool {
        self.folding.is_some_and(|(split, is_across)| {
            !is_across && self.shape[split..].iter().product::<usize>() <= nest::MAX_RESIDENT
        })
    }

    /// The CPU folds only last, since a pass over its caches costs little.
    fn choose(job: &Job, is_gpu: bool) -> Self {
        let mut rest: Vec<_> = match &job.target {
            Target::Scatter(..) => Vec::new(),
            Target::Into(..) if !is_gpu => Vec::new(),
            _ => job.value.node().into_iter().cloned().collect(),
        };
        let mut next = 0;
        while let Some(node) = rest.get(next).cloned() {
            next += 1;
            let Some(recipe) = node.recipe() else { continue };
            if let Some(frame) = Self::around(job, &node, &recipe) {
                return frame;
            }
            for operand in recipe.nodes().filter(|it| is_gpu && it.memory().is_none()) {
                if !rest.iter().any(|it| Arc::ptr_eq(it, operand)) {
                    rest.push(operand.clone());
                }
            }
        }
        Self { shape: job.shape.clone(), folding: None }
    }
}

struct Planner<'a> {
    job: &'a Job,
    frame: Frame,
    is_gpu: bool,
    call: Call,
    /// For each operand, its layout, the address of position 0, and the size of its values.
    operands: Vec<(Layout, u64, usize)>,
    known: Vec<(*const Node, Layout, Id)>,
    memories: Vec<Arc<Memory>>,
    inlined: Vec<Arc<Node>>,
    kept: Vec<(Arc<Node>, Layout, Id)>,
    first_fold: Option<Arc<Node>>,
    /// How many folds it has so far, and how many values that an earlier kernel computed too.
    counts: [usize; 2],
}

pub fn lower(job: &Job, is_gpu: bool) -> Result<Plan, Arc<Node>> {
    let (call, operands, known, memories, inlined, kept, first_fold, counts) = Default::default();
    let frame = Frame::choose(job, is_gpu);
    let planner = Planner {
        job,
        frame,
        is_gpu,
        call,
        operands,
        known,
        memories,
        inlined,
        kept,
        first_fold,
        counts,
    };
    planner.finish().map_err(|(blocker, _)| blocker)
}

impl Planner<'_> {
    fn is_root(&self, node: &Arc<Node>) -> bool {
        matches!(&self.job.target, Target::Own(root) if Arc::ptr_eq(root, node))
    }

    /// A layout over the job's axes, over the kernel's.
    fn extended(&self, layout: &Layout) -> Layout {
        let mut layout = layout.clone();
        self.frame.shape[layout.shape.len()..].iter().for_each(|&size| layout.push(size, 0));
        layout
    }

    /// The rows' part of a layout that does not move along a row.
    fn of_rows(&self, layout: &Layout) -> Option<Layout> {
        let (split, _) = self.frame.folding?;
        let stays = layout.axes().skip(split).all(|(size, stride)| size == 1 || stride == 0);
        stays.then(|| Layout::of(layout.axes().take(split), layout.offset))
    }

    fn varies(&self, layout: &Layout) -> bool {
        !self.is_gpu || self.of_rows(layout).is_none()
    }

    fn input(
        &mut self,
        source: Source,
        dtype: DType,
        layout: &Layout,
        (address, size): (u64, usize),
    ) -> Id {
        self.operands.push((layout.clone(), address, size));
        self.call.nest.input(source, dtype, self.varies(layout))
    }

    /// A table's one stride is its length.
    fn table(&mut self, memory: &Arc<Memory>) {
        self.memories.push(memory.clone());
        self.operands.push((
            Layout::of(self.frame.shape.iter().map(|&it| (it, 0)), 0),
            memory.address,
            memory.size,
        ));
    }

    /// The term's layout is over the kernel's axes.
    fn term(&mut self, term: &Term) -> Result<Id, Blocker> {
        let (node, layout) = match term {
            &Term::Scalar(bits, dtype) => return Ok(self.call.scalar(bits, dtype)),
            Term::Position(layout) => {
                return Ok(self.input(Source::Position, DType::I64, layout, (0, 1)));
            }
            Term::Node(node, layout) => (node, layout),
        };
        let mut earlier = self.known.iter().filter(|it| it.0 == Arc::as_ptr(node)).peekable();
        let is_known = earlier.peek().is_some();
        if let Some(&(_, _, id)) = earlier.find(|it| it.1.is_like(layout)) {
            return Ok(id);
        }
        let id = match (node.recipe(), node.memory()) {
            (Some(recipe), _) if is_known && recipe.weight > CHEAP => {
                return Err((node.clone(), false));
            }
            (Some(recipe), _) => self.inline(node, &recipe, layout)?,
            (None, memory) => {
                let memory = memory.expect("a node has a recipe or memory");
                self.memories.push(memory.clone());
                self.input(Source::Memory, node.dtype, layout, (memory.address, node.dtype.size()))
            }
        };
        self.known.push((Arc::as_ptr(node), layout.clone(), id));
        Ok(id)
    }

    /// Computes a recipe here, and stores it too if its array would otherwise have it computed again.
    fn inline(
        &mut self,
        node: &Arc<Node>,
        recipe: &Recipe,
        layout: &Layout,
    ) -> Result<Id, Blocker> {
        let rows = self.of_rows(layout).filter(|_| self.is_gpu);
        let (taken, before) = (rows.as_ref().unwrap_or(layout), self.counts);
        let is_whole = || taken.len() == node.len && taken.is_one_to_one();
        let id = match recipe.op {
            Op::Fold { fold, kept, is_across } => {
                self.fold(node, recipe, layout, (fold, kept, is_across))?
            }
            _ if taken.len() > node.len && recipe.weight > CHEAP => {
                return Err((node.clone(), false));
            }
            _ => self.operation(node, recipe, layout)?,
        };
        let is_free = !recipe.reads_memory && recipe.weight <= CHEAP;
        self.counts[1] += usize::from(!is_free && node.was_inlined.load(Ordering::Relaxed));
        let is_worth_keeping =
            self.counts[1] > before[1] || self.counts[0] > before[0] && rows.is_some();
        let is_scatter = matches!(self.job.target, Target::Scatter(..));
        if is_worth_keeping && node.is_named() && !self.is_root(node) && !is_scatter && is_whole() {
            let id = if rows.is_some() { id } else { self.call.nest.spread(id) };
            if self.kept.iter().all(|it| !Arc::ptr_eq(&it.0, node)) {
                self.kept.push((node.clone(), layout.clone(), id));
            }
        }
        self.inlined.push(node.clone());
        Ok(id)
    }

    /// An operand of a recipe that is read at this layout, in the type that operations take.
    fn operand(
        &mut self,
        node: &Arc<Node>,
        term: &Term,
        layout: &Layout,
        dtype: DType,
    ) -> Result<Id, Blocker> {
        let moved =
            term.moved(|inner| layout.through(inner)).ok_or_else(|| (node.clone(), true))?;
        let id = self.term(&moved)?;
        let id = self.call.nest.cast(id, dtype);
        Ok(self.call.nest.cast(id, dtype.widened()))
    }

    fn operation(
        &mut self,
        node: &Arc<Node>,
        recipe: &Recipe,
        layout: &Layout,
    ) -> Result<Id, Blocker> {
        let mut ids = SmallVec::<[Id; 3]>::new();
        for (index, term) in
            recipe.terms.iter().enumerate().skip(usize::from(recipe.op == Op::Gather))
        {
            let dtype =
                if (recipe.op, index) == (Op::Select, 0) { DType::Bool } else { recipe.dtype };
            ids.push(self.operand(node, term, layout, dtype)?);
        }
        let nest = &mut self.call.nest;
        let id = match recipe.op {
            Op::Unary(op) => nest.unary(op, ids[0]),
            Op::Binary(op) => nest.binary(op, ids[0], ids[1]),
            Op::Compare(op) => nest.compare(op, ids[0], ids[1]),
            Op::Select => nest.select(ids[0], ids[1], ids[2]),
            Op::Gather => {
                let table = recipe.nodes().next().expect("the table is first");
                self.table(table.memory().ok_or_else(|| (table.clone(), false))?);
                self.call.nest.gather(node.dtype, ids[0])
            }
            Op::Copy | Op::Fold { .. } => ids[0],
        };
        Ok(self.call.nest.cast(id, node.dtype))
    }

    fn fold(
        &mut self,
        node: &Arc<Node>,
        recipe: &Recipe,
        layout: &Layout,
        (fold, kept, is_across): (Fold, usize, bool),
    ) -> Result<Id, Blocker> {
        let columns: usize = domain(recipe).map_or(1, |shape| shape[kept..].iter().product());
        let suits = |rows: &Layout| {
            let is_alike = self.frame.folding.is_some_and(|it| it.1 == is_across)
                && layout.len() == node.len * columns;
            is_alike
                && rows.len() == node.len
                && rows.is_one_to_one()
                && (self.is_gpu || self.is_root(node))
        };
        let rows = self.of_rows(layout).filter(suits).ok_or_else(|| (node.clone(), false))?;
        let along = Layout::packed(&self.frame.shape[rows.shape.len()..]);
        let spread = rows.axes().map(|(size, stride)| (size, stride * columns as isize));
        let all = Layout::of(spread.chain(along.axes()), rows.offset * columns as isize);
        let terms = match self.operand(node, &recipe.terms[0], &all, recipe.dtype) {
            // In a kernel of its own it reads its terms as they are, and they need no memory.
            Err((_, true)) if !self.is_root(node) => return Err((node.clone(), false)),
            terms => self.call.nest.spread(terms?),
        };
        self.first_fold.get_or_insert_with(|| node.clone());
        self.counts[0] += 1;
        Ok(self.call.nest.fold(fold, terms))
    }

    fn output(&mut self, id: Id, layout: Layout, address: u64) -> usize {
        self.operands.push((layout, address, self.call.nest.dtype(id).size()));
        self.call.nest.output(id);
        self.operands.len() - 1
    }

    /// Whether an input overlaps the last output, other than by reading each value just before it is
    /// overwritten. Two arrays from another library can be the same memory, so addresses are compared.
    fn is_hazard(&self) -> bool {
        let operands = self
            .operands
            .iter()
            .zip(&self.call.nest.operands)
            .filter(|it| it.1.0 != Source::Position);
        let mut reaches = operands.map(|((layout, address, size), (source, _))| {
            let at =
                |position: isize| address.wrapping_add_signed((position * *size as isize) as i64);
            let walk = (*source == Source::Memory)
                .then(|| (at(layout.offset), size, Layout { offset: 0, ..layout.clone() }));
            (at(layout.span().start)..at(layout.span().end), walk)
        });
        let Some((written, own)) = reaches.next_back() else { return false };
        reaches.take(self.memories.len() - 1).any(|(read, walk)| {
            let is_in_step = walk
                .zip(own.as_ref())
                .is_some_and(|(a, b)| (a.0, a.1) == (b.0, b.1) && a.2.is_like(&b.2));
            read.start < written.end && written.start < read.end && !is_in_step
        })
    }

    /// Joins the axes that every operand walks as one. Without a fold, the last is the columns.
    fn arrange(&mut self) {
        let (shape, layouts) = (&self.frame.shape, self.operands.iter().map(|it| &it.0));
        let split = self.frame.folding.map_or(shape.len(), |it| it.0);
        let mut groups =
            [0..split, split..shape.len()].map(|axes| layout::merged(shape, axes, layouts.clone()));
        if let [rows, columns] = &mut groups
            && columns.is_empty()
        {
            columns.extend(rows.pop());
        }
        groups.iter_mut().filter(|it| it.is_empty()).for_each(|it| it.push((1, usize::MAX)));
        let (call, axes) = (&mut self.call, groups.iter().flatten());
        call.nest.ranks = [groups[0].len(), groups[1].len()];
        call.nest.is_across = self.frame.folding.is_some_and(|it| it.1);
        call.dims = axes.clone().map(|it| it.0).collect();
        for ((layout, address, size), &(source, dtype)) in
            self.operands.iter().zip(&call.nest.operands)
        {
            let bytes = |values: isize| (values * *size as isize) as i64;
            let mut strides: Dims<_> = axes
                .clone()
                .map(|it| layout.strides.get(it.1).map_or(0, |&it| bytes(it)))
                .collect();
            if source == Source::Table {
                strides[0] = (size / dtype.size()) as i64;
            }
            call.places
                .push(Place { start: address.wrapping_add_signed(bytes(layout.offset)), strides });
        }
    }

    /// The heaviest of what the job reads directly.
    fn heaviest(&self) -> Option<Arc<Node>> {
        let value = self.job.value.node();
        let direct = match &self.job.target {
            Target::Own(root) => root.recipe()?.nodes().cloned().collect(),
            Target::Scatter(_, positions) => {
                value.into_iter().chain(positions.node()).cloned().collect()
            }
            Target::Into(..) => Vec::from_iter(value.cloned()),
        };
        direct
            .into_iter()
            .filter_map(|it| Some((it.recipe()?.weight, it)))
            .max_by_key(|it| it.0)
            .map(|it| it.1)
    }

    fn finish(mut self) -> Result<Plan, Blocker> {
        let (job, mut stores) = (self.job, Vec::new());
        let read = |planner: &mut Self, term: &Term, dtype| {
            let term = term.moved(|it| Some(planner.extended(it))).expect("extending never fails");
            let id = planner.term(&term)?;
            let id = planner.call.nest.cast(id, dtype);
            let is_of_rows = planner.frame.shape.len() > job.shape.len();
            Ok(if is_of_rows { id } else { planner.call.nest.spread(id) })
        };
        let value = read(&mut self, &job.value, job.dtype)?;
        if let Target::Scatter(_, positions) = &job.target {
            self.call.nest.scatter = Some(read(&mut self, positions, DType::I64)?);
        }
        if let Some(first) = self
            .first_fold
            .take()
            .filter(|_| self.call.nest.is_resident() && !self.frame.can_be_resident())
        {
            return Err((first, false));
        }
        for (node, layout, id) in std::mem::take(&mut self.kept) {
            stores.push((self.output(id, layout, 0), node));
        }
        match &job.target {
            Target::Own(root) => stores.push((
                self.output(value, self.extended(&Layout::packed(&job.shape)), 0),
                root.clone(),
            )),
            Target::Into(memory, layout) => {
                self.memories.push(memory.clone());
                self.output(value, self.extended(layout), memory.address);
            }
            Target::Scatter(memory, _) => {
                self.table(memory);
                self.call.nest.output(value);
            }
        }
        self.arrange();
        if let Some(heaviest) = (nest::word_count(&self.call.nest) > MAX_DIRECT_WORDS)
            .then(|| self.heaviest())
            .flatten()
        {
            return Err((heaviest, false));
        }
        let is_hazard = !matches!(job.target, Target::Own(_)) && self.is_hazard();
        Ok(Plan {
            call: self.call,
            stores,
            memories: self.memories,
            inlined: self.inlined,
            is_hazard,
        })
    }
}
