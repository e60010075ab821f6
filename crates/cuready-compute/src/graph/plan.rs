//! Plans a kernel, by fusing a node's recipe with those that it depends on.
//!
//! Each recipe is read at a layout over the kernel's own axes. A view or a broadcast only changes
//! that layout, so it costs nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cuready_expr::ptx::{MAX_DIRECT_WORDS, nest};
use cuready_expr::{Call, Dims, Fold, Id, Place, Source};
use smallvec::SmallVec;

use super::layout::{self, Layout};
use super::memory::Memory;
use super::node::{ArrayNode, CHEAP, Op, Recipe, Term};
use crate::DType;

/// One kernel's task: compute `value` with this shape and type, and store it at `destination`.
pub struct Assignment {
    pub shape: Dims,
    pub dtype: DType,
    pub value: Term,
    pub destination: Destination,
}

pub enum Destination {
    /// New memory, which the node then holds.
    NewMemory(Arc<ArrayNode>),
    /// A view of existing memory.
    View(Arc<Memory>, Layout),
    /// The positions in existing memory that the term gives.
    Scatter(Arc<Memory>, Term),
}

pub struct KernelPlan {
    pub call: Call,
    /// The outputs that need new memory, each with its operand's index. The caller allocates that
    /// memory and adds its address to the operand's start.
    pub stores: Vec<(usize, Arc<ArrayNode>)>,
    /// The existing memory that the kernel uses.
    pub memories: Vec<Arc<Memory>>,
    /// The nodes that the kernel computes on the way.
    pub inlined: Vec<Arc<ArrayNode>>,
    /// Whether the kernel could overwrite a value before reading it. It must not be run if so.
    pub has_overlap: bool,
}

/// A node that this kernel cannot compute, and whether the reason is the layout at which it is
/// read.
type Blocker = (Arc<ArrayNode>, bool);

/// The shape over which a recipe works, unless it reads only scalars.
fn domain(recipe: &Recipe) -> Option<&Dims> {
    recipe.terms.iter().rev().find_map(Term::layout).map(|layout| &layout.shape)
}

impl Assignment {
    /// The assignment that evaluates a node, or `None` if the node is in memory already.
    pub fn of(node: &Arc<ArrayNode>) -> Option<Self> {
        let recipe = node.recipe()?;
        let shape = match (domain(&recipe), recipe.op) {
            (Some(shape), Op::Fold { kept, .. }) => shape[..kept].into(),
            (Some(shape), _) => shape.clone(),
            (None, _) => Dims::from_slice(&[node.len]),
        };
        let value = Term::Node(node.clone(), Layout::packed(&shape));
        Some(Self {
            shape,
            dtype: node.dtype,
            value,
            destination: Destination::NewMemory(node.clone()),
        })
    }

    pub fn terms(&mut self) -> impl Iterator<Item = (&mut Term, DType)> {
        let positions = if let Destination::Scatter(_, term) = &mut self.destination {
            Some((term, DType::I64))
        } else {
            None
        };
        [(&mut self.value, self.dtype)].into_iter().chain(positions)
    }
}

/// The kernel's axes: those of its rows, and then those of its columns.
struct LoopAxes {
    shape: Dims,
    /// If the kernel folds: the first axis of the columns, and whether memory runs across the rows.
    folding: Option<(usize, bool)>,
}

impl LoopAxes {
    /// The axes with which the kernel can also compute this fold. The assignment then has a value
    /// either for each row, as `sqrt(sum(x))` has, or for each column, as softmax has.
    fn with_fold(assignment: &Assignment, node: &ArrayNode, recipe: &Recipe) -> Option<Self> {
        let Op::Fold { kept, is_across, .. } = recipe.op else { return None };
        let (folded, len) = (&domain(recipe)?[kept..], assignment.shape.iter().product::<usize>());
        if len == node.len {
            let shape = assignment.shape.iter().chain(folded).copied().collect();
            return Some(Self { shape, folding: Some((assignment.shape.len(), is_across)) });
        }
        let columns: usize = folded.iter().product();
        let split = (0..assignment.shape.len())
            .find(|&axis| assignment.shape[axis..].iter().product::<usize>() == columns)?;
        let loops = Self { shape: assignment.shape.clone(), folding: Some((split, is_across)) };
        (len == node.len * columns && loops.can_be_resident()).then_some(loops)
    }

    fn can_be_resident(&self) -> bool {
        self.folding.is_some_and(|(split, is_across)| {
            !is_across && self.shape[split..].iter().product::<usize>() <= nest::MAX_RESIDENT
        })
    }

    /// Chooses the axes from the first fold that can be fused. The CPU fuses a fold only as a
    /// kernel's last operation, since another pass over cached data costs it little.
    fn choose(assignment: &Assignment, is_gpu: bool) -> Self {
        let mut rest: Vec<_> = match &assignment.destination {
            Destination::Scatter(..) => Vec::new(),
            Destination::View(..) if !is_gpu => Vec::new(),
            Destination::NewMemory(_) | Destination::View(..) => {
                assignment.value.node().into_iter().cloned().collect()
            }
        };
        let mut next = 0;
        while let Some(node) = rest.get(next).cloned() {
            next += 1;
            let Some(recipe) = node.recipe() else { continue };
            if let Some(loops) = Self::with_fold(assignment, &node, &recipe) {
                return loops;
            }
            for operand in recipe.nodes().filter(|operand| is_gpu && operand.memory().is_none()) {
                if !rest.iter().any(|listed| Arc::ptr_eq(listed, operand)) {
                    rest.push(operand.clone());
                }
            }
        }
        Self { shape: assignment.shape.clone(), folding: None }
    }
}

struct Planner<'a> {
    assignment: &'a Assignment,
    loops: LoopAxes,
    is_gpu: bool,
    call: Call,
    /// For each operand, its layout, the address of position 0, and the size of its values.
    operands: Vec<(Layout, u64, usize)>,
    computed: Vec<(*const ArrayNode, Layout, Id)>,
    memories: Vec<Arc<Memory>>,
    inlined: Vec<Arc<ArrayNode>>,
    kept: Vec<(Arc<ArrayNode>, Layout, Id)>,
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

    /// Adds a whole memory as a table. [`Planner::merge_axes`] later sets its first stride to its
    /// length.
    fn table(&mut self, memory: &Arc<Memory>) {
        self.memories.push(memory.clone());
        self.operands.push((
            Layout::of(self.loops.shape.iter().map(|&size| (size, 0)), 0),
            memory.address(),
            memory.size(),
        ));
    }

    /// Adds the value of a term, whose layout is over the kernel's axes.
    fn term(&mut self, term: &Term) -> Result<Id, Blocker> {
        let (node, layout) = match term {
            &Term::Scalar(bits, dtype) => return Ok(self.call.scalar(bits, dtype)),
            Term::Position(layout) => {
                return Ok(self.input(Source::Position, DType::I64, layout, (0, 1)));
            }
            Term::Node(node, layout) => (node, layout),
        };
        let mut earlier =
            self.computed.iter().filter(|(other, ..)| *other == Arc::as_ptr(node)).peekable();
        let is_computed = earlier.peek().is_some();
        if let Some(&(_, _, id)) = earlier.find(|(_, read_at, _)| read_at.is_equivalent(layout)) {
            return Ok(id);
        }
        let id = match (node.recipe(), node.memory()) {
            (Some(recipe), _) if is_computed && recipe.weight > CHEAP => {
                return Err((node.clone(), false));
            }
            (Some(recipe), _) => self.inline(node, &recipe, layout)?,
            (None, memory) => {
                let memory = memory.expect("a node has a recipe or memory");
                self.memories.push(memory.clone());
                let base = memory.checked_base(layout, node.dtype);
                self.input(Source::Memory, node.dtype, layout, (base, node.dtype.size()))
            }
        };
        self.computed.push((Arc::as_ptr(node), layout.clone(), id));
        Ok(id)
    }

    /// Computes a recipe within this kernel. The result is also stored if an array refers to it and
    /// would otherwise have it computed yet again.
    fn inline(
        &mut self,
        node: &Arc<ArrayNode>,
        recipe: &Recipe,
        layout: &Layout,
    ) -> Result<Id, Blocker> {
        let rows = self.row_layout(layout).filter(|_| self.is_gpu);
        let taken = rows.as_ref().unwrap_or(layout);
        let (folds_before, recomputed_before) = (self.folds, self.recomputed);
        let is_whole = || taken.len() == node.len && taken.is_one_to_one();
        let id = if let Op::Fold { fold, kept, is_across } = recipe.op {
            self.fold(node, recipe, layout, (fold, kept, is_across))?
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
            let id = if rows.is_some() { id } else { self.call.nest.spread(id) };
            if self.kept.iter().all(|(kept, ..)| !Arc::ptr_eq(kept, node)) {
                self.kept.push((node.clone(), layout.clone(), id));
            }
        }
        self.inlined.push(node.clone());
        Ok(id)
    }

    /// Adds an operand of a recipe that is read at `layout`, converted to `dtype` and then widened.
    fn operand(
        &mut self,
        node: &Arc<ArrayNode>,
        term: &Term,
        layout: &Layout,
        dtype: DType,
    ) -> Result<Id, Blocker> {
        let composed =
            term.map_layout(|inner| layout.compose(inner)).ok_or_else(|| (node.clone(), true))?;
        let id = self.term(&composed)?;
        let id = self.call.nest.cast(id, dtype);
        Ok(self.call.nest.cast(id, dtype.widened()))
    }

    fn operation(
        &mut self,
        node: &Arc<ArrayNode>,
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
            terms => self.call.nest.spread(terms?),
        };
        self.first_fold.get_or_insert_with(|| node.clone());
        self.folds += 1;
        Ok(self.call.nest.fold(fold, terms))
    }

    fn output(&mut self, id: Id, layout: Layout, address: u64) -> usize {
        self.operands.push((layout, address, self.call.nest.dtype(id).size()));
        self.call.nest.output(id);
        self.operands.len() - 1
    }

    /// Whether an input overlaps the last output, other than by reading each element just before it
    /// is overwritten. Addresses are compared, because two arrays from another library can be the
    /// same memory.
    fn has_overlap(&self) -> bool {
        let operands = self
            .operands
            .iter()
            .zip(&self.call.nest.operands)
            .filter(|(_, (source, _))| *source != Source::Position);
        let mut accesses = operands.map(|((layout, address, size), (source, _))| {
            let at =
                |position: isize| address.wrapping_add_signed((position * *size as isize) as i64);
            let pattern = (*source == Source::Memory)
                .then(|| (at(layout.offset), size, Layout { offset: 0, ..layout.clone() }));
            (at(layout.span().start)..at(layout.span().end), pattern)
        });
        let Some((written, own)) = accesses.next_back() else { return false };
        accesses.take(self.memories.len() - 1).any(|(read, pattern)| {
            let is_same_element = pattern
                .zip(own.as_ref())
                .is_some_and(|(a, b)| (a.0, a.1) == (b.0, b.1) && a.2.is_equivalent(&b.2));
            read.start < written.end && written.start < read.end && !is_same_element
        })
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
            let id = planner.term(&term)?;
            let id = planner.call.nest.cast(id, dtype);
            let is_per_row = planner.loops.shape.len() > assignment.shape.len();
            Ok(if is_per_row { id } else { planner.call.nest.spread(id) })
        };
        let value = read(&mut self, &assignment.value, assignment.dtype)?;
        if let Destination::Scatter(_, positions) = &assignment.destination {
            self.call.nest.scatter = Some(read(&mut self, positions, DType::I64)?);
        }
        if let Some(first) = self
            .first_fold
            .take()
            .filter(|_| self.call.nest.is_resident() && !self.loops.can_be_resident())
        {
            return Err((first, false));
        }
        for (node, layout, id) in std::mem::take(&mut self.kept) {
            stores.push((self.output(id, layout, 0), node));
        }
        match &assignment.destination {
            Destination::NewMemory(root) => stores.push((
                self.output(value, self.extended(&Layout::packed(&assignment.shape)), 0),
                root.clone(),
            )),
            Destination::View(memory, layout) => {
                self.memories.push(memory.clone());
                assert!(layout.is_one_to_one(), "a view that repeats its values is read-only");
                self.output(
                    value,
                    self.extended(layout),
                    memory.checked_base(layout, assignment.dtype),
                );
            }
            Destination::Scatter(memory, _) => {
                self.table(memory);
                self.call.nest.output(value);
            }
        }
        self.merge_axes();
        if let Some(heaviest_operand) = (nest::word_count(&self.call.nest) > MAX_DIRECT_WORDS)
            .then(|| self.heaviest_operand())
            .flatten()
        {
            return Err((heaviest_operand, false));
        }
        let has_overlap =
            !matches!(assignment.destination, Destination::NewMemory(_)) && self.has_overlap();
        Ok(KernelPlan {
            call: self.call,
            stores,
            memories: self.memories,
            inlined: self.inlined,
            has_overlap,
        })
    }
}
