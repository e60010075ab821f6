//! Writes a [`LoopNest`] as one kernel.

mod addressing;
mod grid;
mod team;

use std::collections::HashMap;

use self::addressing::{Addressing, Lanes, Tile, is_above};
pub use self::grid::{COUNTERS, Grid, MAX_RESIDENT, word_count};
use self::grid::{LANES, MAX_THREADS, UNROLL};
use self::team::{Team, Totals};
use super::KERNEL;
use super::code::{Code, HEADER, Register, emit, put, suffix};
use super::operations::{self, binary, cast};
use crate::DType::*;
use crate::maths::Real;
use crate::program::Node;
use crate::{Binary, Id, LoopNest, Source};

/// How many registers a thread's loads may fill, which is enough to keep the memory bus busy.
const LOADED: usize = 32;
/// How many more registers a short kernel needs. Without a limit the assembler takes more than
/// that, and fewer threads fit on the GPU.
const SPARE: usize = 32;
const MAX_ON_SM_30: usize = 63;
/// A kernel of at most `SHORT` lines gets a register limit. One of more than `LONG` lines is too
/// slow to compile to be worth unrolling.
const SHORT: usize = 1800;
const LONG: usize = 6000;

/// The PTX module for a loop nest. Its kernel takes the words of a [`Grid`].
pub fn text(nest: &LoopNest) -> String {
    let inputs = nest
        .program
        .nodes
        .iter()
        .zip(&nest.levels)
        .filter(|((node, _), (varies, _))| matches!(node, Node::Input(_)) && *varies);
    let each: usize = inputs.map(|((_, dtype), _)| LANES * dtype.size().div_ceil(4)).sum();
    let mut unroll = UNROLL;
    loop {
        let code = Code::default();
        Team::declare(&code, nest.is_across);
        Writer::new(&code, nest).write(unroll);
        let (lines, loaded) = (code.lines(), each * unroll);
        if unroll > 1 && !nest.is_resident() && (loaded > LOADED || lines > LONG) {
            unroll /= 2;
            continue;
        }
        let is_short =
            lines <= SHORT && loaded <= LOADED && nest.ranks[usize::from(!nest.is_across)] == 1;
        let bounds = match is_short {
            true => format!(".maxnreg {}", (SPARE + loaded.max(LOADED / 2)).min(MAX_ON_SM_30)),
            false => format!(".maxntid {MAX_THREADS}, 1, 1"),
        };
        return HEADER.to_owned() + &code.entry(KERNEL, word_count(nest), &bounds);
    }
}

struct Writer<'a> {
    code: &'a Code,
    nest: &'a LoopNest,
    team: Team<'a>,
    addressing: Addressing<'a>,
    /// The thread's first row, and how many from there on exist.
    row: Register<'a>,
    rows_left: Register<'a>,
    /// Each node's registers: one for each lane of each vector if it varies, and else for each row.
    values: Vec<Vec<Register<'a>>>,
}

/// How many of the indexes from `first` on are before `end`, up to the longest span.
fn remaining<'a>(first: Register<'a>, end: Register<'a>) -> Register<'a> {
    let count = emit!(first.code, I64, "sub.s64"; "{end}, {first}");
    put!(first.code, "min.s64 {count}, {count}, {};", grid::MAX_SPAN);
    put!(first.code, "max.s64 {count}, {count}, 0;");
    cast(count, I32)
}

impl<'a> Writer<'a> {
    fn new(code: &'a Code, nest: &'a LoopNest) -> Self {
        let (axis, each) = if nest.is_across { ("x", LANES) } else { ("y", 1) };
        let [place, size] = ["tid", "ntid"].map(|name| code.special(&format!("{name}.{axis}")));
        let block = code.special("ctaid.x");
        let row = emit!(code, I64, "mad.wide.u32"; "{block}, {size}, {}", cast(place, I64));
        put!(code, "mul.lo.s64 {row}, {row}, {each};");
        let rows_left = remaining(row, code.word(grid::ROWS, I64));
        let (team, addressing) = (Team::new(code, nest.is_across), Addressing::new(nest, row));
        Self {
            code,
            nest,
            team,
            addressing,
            row,
            rows_left,
            values: vec![Vec::new(); nest.levels.len()],
        }
    }

    fn write(mut self, unroll: usize) {
        let code = self.code;
        self.compute_rows(0);
        let lanes = if self.nest.is_across { 1 } else { LANES };
        let step = emit!(code, I32, "mul.lo.s32"; "{}, {lanes}", self.team.size);
        let (span, split) = (code.word(grid::SPAN, I64), cast(code.special("ctaid.y"), I64));
        let start = emit!(code, I64, "mul.lo.s64"; "{split}, {span}");
        let end = emit!(code, I64, "add.s64"; "{start}, {span}");
        put!(code, "min.s64 {end}, {end}, {};", code.word(grid::COLUMNS, I64));
        put!(code, "@!{} mov.s64 {end}, 0;", is_above(self.rows_left, 0));
        let column = emit!(code, I64, "mad.wide.u32"; "{}, {lanes}, {start}", self.team.member);
        let columns_left = remaining(column, end);

        if self.nest.is_resident() {
            let tile = self.load(column, columns_left, step, unroll);
            for depth in 0..=self.nest.depth() {
                let accumulators = self.accumulators(depth);
                self.sweep(depth, &tile, &accumulators);
                self.combine(accumulators);
                self.compute_rows(depth + 1);
            }
        } else {
            let accumulators = self.accumulators(0);
            code.repeat(
                || is_above(columns_left, 0),
                || {
                    let tile = self.load(column, columns_left, step, unroll);
                    self.sweep(0, &tile, &accumulators);
                    put!(code, "mad.wide.u32 {column}, {step}, {unroll}, {column};");
                    put!(code, "mad.lo.s32 {columns_left}, {step}, -{unroll}, {columns_left};");
                },
            );
            if !accumulators.is_empty() {
                // Computing the thread's addresses again frees the registers that would hold them
                // during the loop.
                self = Self { values: self.values, ..Self::new(code, self.nest) };
                let totals = self.combine(accumulators);
                self.team.join(&totals, self.row, self.rows_left);
                self.compute_rows(1);
            }
        }
        put!(code, "@{} ret;", is_above(self.team.member, 0));
        for (operand, id) in self.outputs().filter(|(_, id)| !self.nest.varies(*id)) {
            self.addressing.scatter(
                self.addressing.of_rows(operand),
                self.rows_left,
                &self.values[id.0],
            );
        }
    }

    fn outputs(&self) -> impl Iterator<Item = (usize, Id)> + use<'a> {
        (self.nest.inputs()..).zip(self.nest.outputs().iter().copied())
    }

    fn nodes_at(&self, level: (bool, usize)) -> impl Iterator<Item = usize> + use<'a> {
        let levels = &self.nest.levels;
        (0..levels.len()).filter(move |&node| levels[node] == level)
    }

    fn get(&self, id: Id, slot: usize) -> Register<'a> {
        let values = &self.values[id.0];
        values[slot % values.len()]
    }

    /// Computes a node's value for one more lane or row. Loads and folds are done elsewhere.
    fn compute(&mut self, index: usize, slot: usize) {
        let (code, (node, dtype)) = (self.code, self.nest.program.nodes[index]);
        let value = match node {
            Node::Input(_) | Node::Fold(..) => return,
            Node::Scalar(scalar) => {
                let word = grid::place(self.nest, self.nest.operands.len()) + scalar;
                if dtype == Bool {
                    cast(code.word(word, I32), Bool)
                } else {
                    code.word(word, dtype)
                }
            }
            Node::Gather(table, at) => {
                let at = self.addressing.entry(table, self.get(at, slot));
                emit!(code, dtype, "ld.global", suffix(dtype); "[{at}]")
            }
            Node::Cast(_)
            | Node::Reinterpret(_)
            | Node::Unary(..)
            | Node::Binary(..)
            | Node::Compare(..)
            | Node::Select(..) => operations::apply(node, dtype, |id| self.get(id, slot)),
        };
        self.values[index].push(value);
    }

    /// Computes the values that are the same along a row and depend on a chain of `depth` folds.
    fn compute_rows(&mut self, depth: usize) {
        for index in self.nodes_at((false, depth)) {
            let (code, (node, dtype)) = (self.code, self.nest.program.nodes[index]);
            if let Node::Input(operand) = node {
                let read = |(row, at): (usize, Register<'a>)| {
                    if self.nest.operands[operand].0 == Source::Position {
                        return at;
                    }
                    let (value, exists) = (code.constant(dtype, 0), is_above(self.rows_left, row));
                    put!(code, "@{exists} ld.global.{} {value}, [{at}];", suffix(dtype));
                    value
                };
                self.values[index] =
                    self.addressing.of_rows(operand).enumerate().map(read).collect();
            }
            (0..if self.nest.is_across { LANES } else { 1 })
                .for_each(|row| self.compute(index, row));
        }
    }

    /// Starts all the loads of one iteration.
    fn load(
        &mut self,
        column: Register<'a>,
        columns_left: Register<'a>,
        step: Register<'a>,
        unroll: usize,
    ) -> Tile<'a> {
        let code = self.code;
        let vector = |index: usize| {
            let ahead = emit!(code, I32, "mul.lo.s32"; "{step}, {index}");
            let remaining = emit!(code, I32, "sub.s32"; "{columns_left}, {ahead}");
            if self.nest.is_across {
                put!(
                    code,
                    "selp.s32 {remaining}, {}, 0, {};",
                    self.rows_left,
                    is_above(remaining, 0)
                );
            }
            remaining
        };
        let tile = self.addressing.tile(column, step, (0..unroll).map(vector).collect());
        // The real parts' load also brings the imaginary parts, which are the next input.
        let mut parts = Vec::new().into_iter();
        for index in self.nodes_at((true, 0)) {
            if let (Node::Input(operand), _) = self.nest.program.nodes[index] {
                if self.nest.operands[operand].0 != Source::Imaginary {
                    parts = self.addressing.load(operand, &tile).into_iter();
                }
                self.values[index] = parts.next().expect("each part was loaded").concat();
            }
        }
        tile
    }

    /// Creates the accumulators, one for each lane, of each fold whose terms depend on a chain of
    /// `depth` folds. Each comes with its node's index.
    fn accumulators(&self, depth: usize) -> Vec<(usize, Totals<'a>)> {
        let accumulators = self.nodes_at((false, depth + 1)).filter_map(|index| {
            let (fold, dtype) = (self.nest.fold_of(Id(index))?, self.nest.dtype(Id(index)));
            let totals = (0..LANES).map(|_| self.code.constant(dtype, fold.neutral(dtype)));
            Some((index, (fold, totals.collect())))
        });
        accumulators.collect()
    }

    /// Computes, folds and stores the tile's values that depend on a chain of `depth` folds.
    fn sweep(&mut self, depth: usize, tile: &Tile<'a>, accumulators: &[(usize, Totals<'a>)]) {
        let (code, done, mut inverses) = (self.code, self.code.label(), HashMap::new());
        for (vector, &remaining) in tile.vectors.iter().enumerate() {
            put!(code, "@!{} bra {done};", is_above(remaining, 0));
            let slots: [usize; LANES] = std::array::from_fn(|lane| vector * LANES + lane);
            for index in self.nodes_at((true, depth)) {
                // A divisor that is the same for the whole row is inverted once.
                if let Node::Binary(Binary::Div, a, b) = self.nest.program.nodes[index].0
                    && !self.nest.varies(b)
                    && !self.nest.is_across
                {
                    let divisor = self.get(b, 0);
                    let inverse = *inverses.entry(b).or_insert_with(|| divisor.lit(1.0) / divisor);
                    let quotients = operations::quotients(
                        &slots.map(|slot| self.get(a, slot)),
                        divisor,
                        inverse,
                    );
                    self.values[index].extend(quotients);
                } else {
                    slots.into_iter().for_each(|slot| self.compute(index, slot));
                }
            }
            for (index, (fold, totals)) in accumulators {
                self.nest.program.nodes[*index].0.for_operands(|terms| {
                    for (lane, &total) in totals.iter().enumerate() {
                        let next = binary(fold.op(), total, self.get(terms, slots[lane]));
                        put!(
                            code,
                            "@{} mov.{} {total}, {next};",
                            is_above(remaining, lane),
                            total.suffix()
                        );
                    }
                });
            }
            self.store(depth, tile, vector);
        }
        put!(code, "{done}:");
    }

    /// Stores one vector of the outputs that depend on a chain of `depth` folds. A complex number is
    /// stored when both its parts are known.
    fn store(&self, depth: usize, tile: &Tile<'a>, vector: usize) {
        let lanes = |id: Id| std::array::from_fn(|lane| self.get(id, vector * LANES + lane));
        for (operand, _) in self.outputs() {
            let first = operand - self.nest.inputs();
            let ids = &self.nest.outputs()[first..][..self.addressing.parts(operand)];
            if ids.iter().map(|id| self.nest.levels[id.0]).max() != Some((true, depth)) {
                continue;
            }
            let parts: Vec<Lanes> = ids.iter().copied().map(lanes).collect();
            match self.nest.scatter {
                Some(at) => {
                    let entries = lanes(at).map(|at| self.addressing.entry(operand, at));
                    self.addressing.scatter(entries, tile.vectors[vector], &parts[0]);
                }
                None => self.addressing.store(operand, tile, vector, &parts),
            }
        }
    }

    /// Combines each fold's accumulators, first within the thread and then across its team.
    fn combine(&mut self, accumulators: Vec<(usize, Totals<'a>)>) -> Vec<Totals<'a>> {
        let combined = accumulators.into_iter().map(|(index, (fold, mut totals))| {
            while !self.nest.is_across && totals.len() > 1 {
                totals = totals.chunks(2).map(|pair| binary(fold.op(), pair[0], pair[1])).collect();
            }
            self.values[index].clone_from(&totals);
            let totals = (fold, totals);
            self.team.combine(&totals);
            totals
        });
        combined.collect()
    }
}
