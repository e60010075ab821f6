//! Plans a kernel, by fusing a node's recipe with those that it depends on.
//!
//! Each recipe is read at a layout over the kernel's own axes. A view or a broadcast only changes
//! that layout, so it costs nothing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cuready_expr::ptx::{MAX_DIRECT_WORDS, nest};
use cuready_expr::{Binary, Call, Dims, Fold, Id, Place, Source};
use smallvec::SmallVec;

use super::assignment::{Assignment, Destination, domain};
use super::layout::{self, Layout};
use super::loop_axes::LoopAxes;
use super::memory::Memory;
use super::node::{ArrayNode, CHEAP, Op, Recipe, Term};
use super::value::Value;
use crate::DType;

pub struct KernelPlan {
    pub call: Call,
    /// The outputs that need new memory, each with the indexes of its parts' operands. The caller
    /// allocates that memory and adds its address to those operands' starts.
    pub stores: Vec<(Range<usize>, Arc<ArrayNode>)>,
    /// The existing memory that the kernel uses.
    pub memories: Vec<Arc<Memory>>,
    /// The nodes that the kernel computes on the way.
    pub inlined: Vec<Arc<ArrayNode>>,
    /// Whether the kernel could overwrite a value before reading it. It must not be run if so.
    pub has_overlap: bool,
}

/// How each part of an array's values is accessed.
const PARTS: [Source; 2] = [Source::Memory, Source::Imaginary];

/// A scatter is not fused with a gather that touches more bytes than this, at 32 for each value. The
/// two would push each other out of the GPU's cache, and take twice as long.
const LARGE_TABLE: usize = 8 << 20;

/// A node that this kernel cannot compute, and whether the reason is the layout at which it is
/// read.
type Blocker = (Arc<ArrayNode>, bool);

struct Planner<'a> {
    assignment: &'a Assignment,
    loops: LoopAxes,
    is_gpu: bool,
    call: Call,
    /// For each operand, its layout, the address of position 0, and the size of its values.
    operands: Vec<(Layout, u64, usize)>,
    computed: Vec<(*const ArrayNode, Layout, Value)>,
    memories: Vec<Arc<Memory>>,
    inlined: Vec<Arc<ArrayNode>>,
    kept: Vec<(Arc<ArrayNode>, Layout, Value)>,
    first_fold: Option<Arc<ArrayNode>>,
    folds: usize,
    /// How many of the values so far were also computed by an earlier kernel.
    recomputed: usize,
}

/// Plans the one kernel that does an assignment. If some node cannot be computed within that
/// kernel, the error is that node: evaluate it and call this again.
pub fn plan_kernel(assignment: &Assignment, is_gpu: bool) -> Result<KernelPlan, Arc<ArrayNode>> {
    let (call, operands, computed, memories, inlined, kept, first_fold, folds, recomputed) =
        Default::default();
    let loops = LoopAxes::choose(assignment, is_gpu);
    let planner = Planner {
        assignment,
        loops,
        is_gpu,
        call,
        operands,
        computed,
        memories,
        inlined,
        kept,
        first_fold,
        folds,
        recomputed,
    };
    planner.finish().map_err(|(blocker, _)| blocker)
}

impl Planner<'_> {
    fn is_root(&self, node: &Arc<ArrayNode>) -> bool {
        matches!(&self.assignment.destination, Destination::NewMemory(root) if Arc::ptr_eq(root, node))
    }

    /// Extends a layout over the assignment's axes to one over all the kernel's axes.
    fn extended(&self, layout: &Layout) -> Layout {
        let mut layout = layout.clone();
        self.loops.shape[layout.shape.len()..].iter().for_each(|&size| layout.push(size, 0));
        layout
    }

    /// If a layout has the same position all along each row, its part over the rows' axes.
    fn row_layout(&self, layout: &Layout) -> Option<Layout> {
        let (split, _) = self.loops.folding?;
        let stays = layout.axes().skip(split).all(|(size, stride)| size == 1 || stride == 0);
        stays.then(|| Layout::of(layout.axes().take(split), layout.offset))
    }

    fn varies(&self, layout: &Layout) -> bool {
        !self.is_gpu || self.row_layout(layout).is_none()
    }

    /// Adds the operands for an array's parts, given the address of its position 0.
    fn places(&mut self, dtype: DType, layout: &Layout, address: u64) {
        for offset in (0..dtype.size()).step_by(dtype.part().size()) {
            self.operands.push((layout.clone(), address + offset as u64, dtype.size()));
        }
    }

    fn input(&mut self, memory: &Arc<Memory>, dtype: DType, layout: &Layout) -> Value {
        self.memories.push(memory.clone());
        self.places(dtype, layout, memory.checked_base(layout, dtype));
        let varies = self.varies(layout);
        Value::from_parts(dtype, |part| self.call.nest.input(PARTS[part], dtype.part(), varies))
    }

    /// Adds a whole memory as a table for each part of its values, and returns the position in those
    /// tables. [`Planner::merge_axes`] later sets each one's first stride to its length.
    fn table(&mut self, memory: &Arc<Memory>, dtype: DType, position: Id) -> Id {
        self.memories.push(memory.clone());
        let layout = Layout::of(self.loops.shape.iter().map(|&size| (size, 0)), 0);
        for offset in (0..dtype.size()).step_by(dtype.part().size()) {
            self.operands.push((
                layout.clone(),
                memory.address() + offset as u64,
                memory.size() - offset,
            ));
        }
        if dtype.is_complex() {
            self.call.nest.binary(Binary::Add, position, position)
        } else {
            position
        }
    }

    /// Adds a node's values as another type. A recipe has no bytes yet, so it is fused only if it is
    /// read as a type of the same size, or as one of its complex parts.
    fn reinterpreted(
        &mut self,
        node: &Arc<ArrayNode>,
        layout: &Layout,
        dtype: DType,
    ) -> Result<Value, Blocker> {
        if let Some(memory) = node.memory() {
            return Ok(self.input(memory, dtype, layout));
        }
        if node.dtype.part() == dtype
            && layout.axes().all(|(size, stride)| size == 1 || stride % 2 == 0)
        {
            let whole = Layout::of(
                layout.axes().map(|(size, stride)| (size, stride / 2)),
                layout.offset / 2,
            );
            return Ok(Value::Real(self.node(node, &whole)?.parts()[layout.offset as usize % 2]));
        }
        if node.dtype.size() != dtype.size() || node.dtype.is_complex() || dtype.is_complex() {
            return Err((node.clone(), false));
        }
        Ok(self.node(node, layout)?.map(|id| self.call.nest.reinterpret(id, dtype)))
    }

    /// Adds the value of a term, whose layout is over the kernel's axes.
    fn term(&mut self, term: &Term) -> Result<Value, Blocker> {
        match term {
            &Term::Scalar(bits, dtype) => Ok(Value::Real(self.call.scalar(bits, dtype))),
            &Term::Complex(parts, dtype) => {
                Ok(Value::Complex(parts.map(|bits| self.call.scalar(bits, dtype))))
            }
            Term::Position(layout) => {
                self.operands.push((layout.clone(), 0, 1));
                Ok(Value::Real(self.call.nest.input(
                    Source::Position,
                    DType::I64,
                    self.varies(layout),
                )))
            }
            Term::Node(node, layout) => self.node(node, layout),
            Term::Reinterpreted(node, layout, dtype) => self.reinterpreted(node, layout, *dtype),
        }
    }

    fn node(&mut self, node: &Arc<ArrayNode>, layout: &Layout) -> Result<Value, Blocker> {
        let mut earlier =
            self.computed.iter().filter(|(other, ..)| *other == Arc::as_ptr(node)).peekable();
        let is_computed = earlier.peek().is_some();
        if let Some(&(_, _, value)) = earlier.find(|(_, read_at, _)| read_at.is_equivalent(layout))
        {
            return Ok(value);
        }
        let value = match (node.recipe(), node.memory()) {
            (Some(recipe), _) if is_computed && recipe.weight > CHEAP => {
                return Err((node.clone(), false));
            }
            (Some(recipe), _) => self.inline(node, &recipe, layout)?,
            (None, memory) => {
                self.input(memory.expect("a node has a recipe or memory"), node.dtype, layout)
            }
        };
        self.computed.push((Arc::as_ptr(node), layout.clone(), value));
        Ok(value)
    }

    /// Computes a recipe within this kernel. The result is also stored if an array refers to it and
    /// would otherwise have it computed yet again.
    fn inline(
        &mut self,
        node: &Arc<ArrayNode>,
        recipe: &Recipe,
        layout: &Layout,
    ) -> Result<Value, Blocker> {
        let rows = self.row_layout(layout).filter(|_| self.is_gpu);
        let taken = rows.as_ref().unwrap_or(layout);
        let (folds_before, recomputed_before) = (self.folds, self.recomputed);
        let is_whole = || taken.len() == node.len && taken.is_one_to_one();
        let value = if let Op::Fold { fold, kept, is_across } = recipe.op {
            Value::Real(self.fold(node, recipe, layout, (fold, kept, is_across))?)
        } else if taken.len() > node.len && recipe.weight > CHEAP {
            // A broadcast would compute each costly value several times.
            return Err((node.clone(), false));
        } else {
            self.operation(node, recipe, layout)?
        };
        let is_free = !recipe.reads_memory && recipe.weight <= CHEAP;
        self.recomputed += usize::from(!is_free && node.was_inlined.load(Ordering::Relaxed));
        let is_worth_keeping =
            self.recomputed > recomputed_before || self.folds > folds_before && rows.is_some();
        let is_scatter = matches!(self.assignment.destination, Destination::Scatter(..));
        if is_worth_keeping && node.has_array() && !self.is_root(node) && !is_scatter && is_whole()
        {
            let value =
                if rows.is_some() { value } else { value.map(|id| self.call.nest.spread(id)) };
            if self.kept.iter().all(|(kept, ..)| !Arc::ptr_eq(kept, node)) {
                self.kept.push((node.clone(), layout.clone(), value));
            }
        }
        self.inlined.push(node.clone());
        Ok(value)
    }

    /// Adds an operand of a recipe that is read at `layout`, converted to `dtype`.
    fn operand(
        &mut self,
        node: &Arc<ArrayNode>,
        term: &Term,
        layout: &Layout,
        dtype: DType,
    ) -> Result<Value, Blocker> {
        let composed =
            term.map_layout(|inner| layout.compose(inner)).ok_or_else(|| (node.clone(), true))?;
        Ok(self.term(&composed)?.cast(&mut self.call, dtype))
    }

    fn operation(
        &mut self,
        node: &Arc<ArrayNode>,
        recipe: &Recipe,
        layout: &Layout,
    ) -> Result<Value, Blocker> {
        if recipe.op == Op::Gather {
            let position = self.operand(node, &recipe.terms[1], layout, recipe.dtype)?.real();
            let table = recipe.nodes().next().expect("the table is first");
            let memory = table.memory().ok_or_else(|| (table.clone(), false))?;
            let is_scatter = matches!(self.assignment.destination, Destination::Scatter(..));
            if is_scatter && self.is_gpu && memory.size().min(node.len * 32) > LARGE_TABLE {
                return Err((node.clone(), false));
            }
            let position = self.table(memory, node.dtype, position);
            return Ok(Value::from_parts(node.dtype, |_| {
                self.call.nest.gather(node.dtype.part(), position)
            }));
        }
        let mut operands = SmallVec::<[Value; 3]>::new();
        for (index, term) in recipe.terms.iter().enumerate() {
            let [dtype, working_type] = recipe.op.operand_types(index, recipe.dtype);
            operands
                .push(self.operand(node, term, layout, dtype)?.cast(&mut self.call, working_type));
        }
        Ok(Value::apply(&mut self.call, recipe.op, &operands).cast(&mut self.call, node.dtype))
    }

    fn fold(
        &mut self,
        node: &Arc<ArrayNode>,
        recipe: &Recipe,
        layout: &Layout,
        (fold, kept, is_across): (Fold, usize, bool),
    ) -> Result<Id, Blocker> {
        let columns: usize = domain(recipe).map_or(1, |shape| shape[kept..].iter().product());
        let fits = |rows: &Layout| {
            let is_alike = self.loops.folding.is_some_and(|(_, across)| across == is_across)
                && layout.len() == node.len * columns;
            is_alike
                && rows.len() == node.len
                && rows.is_one_to_one()
                && (self.is_gpu || self.is_root(node))
        };
        let rows = self.row_layout(layout).filter(fits).ok_or_else(|| (node.clone(), false))?;
        let along = Layout::packed(&self.loops.shape[rows.shape.len()..]);
        let spread = rows.axes().map(|(size, stride)| (size, stride * columns as isize));
        let all = Layout::of(spread.chain(along.axes()), rows.offset * columns as isize);
        let terms = match self.operand(node, &recipe.terms[0], &all, recipe.dtype) {
            // The fold is made the blocker, and not its terms. In a kernel of its own it can read
            // them at their own layout, so they need no memory.
            Err((_, true)) if !self.is_root(node) => return Err((node.clone(), false)),
            terms => self.call.nest.spread(terms?.real()),
        };
        self.first_fold.get_or_insert_with(|| node.clone());
        self.folds += 1;
        Ok(self.call.nest.fold(fold, terms))
    }

    /// Adds an output, given the address of its position 0, and returns the indexes of its operands.
    fn output(
        &mut self,
        value: Value,
        dtype: DType,
        layout: &Layout,
        address: u64,
    ) -> Range<usize> {
        let first = self.operands.len();
        self.places(dtype, layout, address);
        value.parts().iter().zip(PARTS).for_each(|(&id, source)| self.call.nest.output(id, source));
        first..self.operands.len()
    }

    /// Whether an input overlaps this output, other than by reading each element just before it is
    /// overwritten. Addresses are compared, because two arrays from another library can be the same
    /// memory.
    fn has_overlap(&self, output: usize) -> bool {
        let source = |operand: usize| self.call.nest.operands[operand].0;
        let bytes = |operand: usize| {
            let (layout, address, size) = &self.operands[operand];
            let at =
                |position: isize| address.wrapping_add_signed((position * *size as isize) as i64);
            (at(layout.span().start)..at(layout.span().end), at(layout.offset))
        };
        let ((written, first_written), (own, _, own_size)) =
            (bytes(output), &self.operands[output]);
        let inputs = 0..self.call.nest.inputs();
        inputs.filter(|&input| matches!(source(input), Source::Memory | Source::Table)).any(
            |input| {
                let ((read, first_read), (layout, _, size)) = (bytes(input), &self.operands[input]);
                let is_same_element = || {
                    [source(input), source(output)] == [Source::Memory; 2]
                        && (first_read, size) == (first_written, own_size)
                        && own.is_equivalent(&Layout { offset: own.offset, ..layout.clone() })
                };
                read.start < written.end && written.start < read.end && !is_same_element()
            },
        )
    }

    /// Merges the axes that every operand could treat as one, and fills in the call's sizes and
    /// strides. Without a fold, the last axis is the columns.
    fn merge_axes(&mut self) {
        let (shape, layouts) = (&self.loops.shape, self.operands.iter().map(|(layout, ..)| layout));
        let split = self.loops.folding.map_or(shape.len(), |(split, _)| split);
        let mut groups =
            [0..split, split..shape.len()].map(|axes| layout::merged(shape, axes, layouts.clone()));
        let [rows, columns] = &mut groups;
        if columns.is_empty() {
            columns.extend(rows.pop());
        }
        groups
            .iter_mut()
            .filter(|group| group.is_empty())
            .for_each(|group| group.push((1, usize::MAX)));
        let (call, axes) = (&mut self.call, groups.iter().flatten());
        call.nest.ranks = [groups[0].len(), groups[1].len()];
        call.nest.is_across = self.loops.folding.is_some_and(|(_, across)| across);
        call.dims = axes.clone().map(|&(size, _)| size).collect();
        for ((layout, address, size), &(source, dtype)) in
            self.operands.iter().zip(&call.nest.operands)
        {
            let bytes = |values: isize| (values * *size as isize) as i64;
            let mut strides: Dims<_> = axes
                .clone()
                .map(|&(_, axis)| layout.strides.get(axis).map_or(0, |&stride| bytes(stride)))
                .collect();
            if source == Source::Table {
                strides[0] = (size / dtype.size()) as i64;
            }
            call.places
                .push(Place { start: address.wrapping_add_signed(bytes(layout.offset)), strides });
        }
    }

    /// The heaviest recipe that the assignment reads directly, which is the best one to evaluate
    /// separately.
    fn heaviest_operand(&self) -> Option<Arc<ArrayNode>> {
        let value = self.assignment.value.node();
        let direct = match &self.assignment.destination {
            Destination::NewMemory(root) => root.recipe()?.nodes().cloned().collect(),
            Destination::Scatter(_, positions) => {
                value.into_iter().chain(positions.node()).cloned().collect()
            }
            Destination::View(..) => Vec::from_iter(value.cloned()),
        };
        direct
            .into_iter()
            .filter_map(|node| Some((node.recipe()?.weight, node)))
            .max_by_key(|&(weight, _)| weight)
            .map(|(_, node)| node)
    }

    fn finish(mut self) -> Result<KernelPlan, Blocker> {
        let (assignment, mut stores) = (self.assignment, Vec::new());
        let read = |planner: &mut Self, term: &Term, dtype| {
            let term = term
                .map_layout(|layout| Some(planner.extended(layout)))
                .expect("extending never fails");
            let value = planner.term(&term)?.cast(&mut planner.call, dtype);
            let is_per_row = planner.loops.shape.len() > assignment.shape.len();
            Ok(if is_per_row { value } else { value.map(|id| planner.call.nest.spread(id)) })
        };
        let (value, dtype) =
            (read(&mut self, &assignment.value, assignment.dtype)?, assignment.dtype);
        if let Destination::Scatter(_, positions) = &assignment.destination {
            self.call.nest.scatter = Some(read(&mut self, positions, DType::I64)?.real());
        }
        if let Some(first) = self
            .first_fold
            .take()
            .filter(|_| self.call.nest.is_resident() && !self.loops.can_be_resident())
        {
            return Err((first, false));
        }
        for (node, layout, value) in std::mem::take(&mut self.kept) {
            stores.push((self.output(value, node.dtype, &layout, 0), node));
        }
        let destination = self.operands.len();
        match &assignment.destination {
            Destination::NewMemory(root) => {
                let layout = self.extended(&Layout::packed(&assignment.shape));
                stores.push((self.output(value, dtype, &layout, 0), root.clone()));
            }
            Destination::View(memory, layout) => {
                self.memories.push(memory.clone());
                assert!(layout.is_one_to_one(), "a view that repeats its values is read-only");
                self.output(
                    value,
                    dtype,
                    &self.extended(layout),
                    memory.checked_base(layout, dtype),
                );
            }
            Destination::Scatter(memory, _) => {
                self.call.nest.scatter =
                    self.call.nest.scatter.map(|at| self.table(memory, dtype, at));
                value.parts().iter().for_each(|&id| self.call.nest.output(id, Source::Table));
            }
        }
        self.merge_axes();
        if let Some(heaviest_operand) = (nest::word_count(&self.call.nest) > MAX_DIRECT_WORDS)
            .then(|| self.heaviest_operand())
            .flatten()
        {
            return Err((heaviest_operand, false));
        }
        let has_overlap = !matches!(assignment.destination, Destination::NewMemory(_))
            && self.has_overlap(destination);
        Ok(KernelPlan {
            call: self.call,
            stores,
            memories: self.memories,
            inlined: self.inlined,
            has_overlap,
        })
    }
}
