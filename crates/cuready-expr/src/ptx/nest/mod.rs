//! Writes a [`Nest`] as one kernel.

mod grid;
mod memory;
mod team;

use std::collections::HashMap;

pub use self::grid::{COUNTERS, Grid, MAX_RESIDENT, word_count};
use self::grid::{LANES, MAX_THREADS, UNROLL};
use self::memory::{Memory, Tile, has};
use self::team::{Team, Totals};
use super::KERNEL;
use super::code::{Code, HEADER, Value, emit, put, suffix};
use super::operations::{self, binary, cast};
use crate::DType::*;
use crate::maths::Real;
use crate::program::Node;
use crate::{Binary, Id, Nest, Source};

/// The registers that a thread's loads may fill. That keeps enough bytes in flight.
const LOADED: usize = 32;
/// What a short kernel needs beside those. Left to itself the assembler takes more, and fewer threads fit.
const SPARE: usize = 32;
const MAX_ON_SM_30: usize = 63;
/// The lines in a short kernel, and in one that is too slow to compile to be worth unrolling.
const SHORT: usize = 1800;
const LONG: usize = 6000;

/// The module, whose kernel takes the words of a [`Grid`].
pub fn text(nest: &Nest) -> String {
    let inputs = nest
        .program
        .nodes
        .iter()
        .zip(&nest.levels)
        .filter(|(it, level)| matches!(it.0, Node::Input(_)) && level.0);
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
    nest: &'a Nest,
    team: Team<'a>,
    memory: Memory<'a>,
    /// The thread's first row, and how many from there on exist.
    row: Value<'a>,
    rows_left: Value<'a>,
    /// Each node's registers: one for each lane of each vector if it varies, and else for each row.
    values: Vec<Vec<Value<'a>>>,
}

/// How many of the indexes from `first` on are before `end`, up to the longest span.
fn left<'a>(first: Value<'a>, end: Value<'a>) -> Value<'a> {
    let count = emit!(first.code, I64, "sub.s64"; "{end}, {first}");
    put!(first.code, "min.s64 {count}, {count}, {};", grid::MAX_SPAN);
    put!(first.code, "max.s64 {count}, {count}, 0;");
    cast(count, I32)
}

impl<'a> Writer<'a> {
    fn new(code: &'a Code, nest: &'a Nest) -> Self {
        let (axis, each) = if nest.is_across { ("x", LANES) } else { ("y", 1) };
        let [place, size] = ["tid", "ntid"].map(|it| code.special(&format!("{it}.{axis}")));
        let block = code.special("ctaid.x");
        let row = emit!(code, I64, "mad.wide.u32"; "{block}, {size}, {}", cast(place, I64));
        put!(code, "mul.lo.s64 {row}, {row}, {each};");
        let rows_left = left(row, code.word(grid::ROWS, I64));
        let (team, memory) = (Team::new(code, nest.is_across), Memory::new(nest, row));
        Self {
            code,
            nest,
            team,
            memory,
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
        put!(code, "@!{} mov.s64 {end}, 0;", has(self.rows_left, 0));
        let column = emit!(code, I64, "mad.wide.u32"; "{}, {lanes}, {start}", self.team.member);
        let columns_left = left(column, end);

        if self.nest.is_resident() {
            let tile = self.load(column, columns_left, step, unroll);
            for depth in 0..=self.nest.depth() {
                let strands = self.strands(depth);
                self.sweep(depth, &tile, &strands);
                self.combine(strands);
                self.compute_rows(depth + 1);
            }
        } else {
            let strands = self.strands(0);
            code.repeat(
                || has(columns_left, 0),
                || {
                    let tile = self.load(column, columns_left, step, unroll);
                    self.sweep(0, &tile, &strands);
                    put!(code, "mad.wide.u32 {column}, {step}, {unroll}, {column};");
                    put!(code, "mad.lo.s32 {columns_left}, {step}, -{unroll}, {columns_left};");
                },
            );
            if !strands.is_empty() {
                // Finding its place again frees the registers that held it during the loop.
                self = Self { values: self.values, ..Self::new(code, self.nest) };
                let totals = self.combine(strands);
                self.team.join(&totals, self.row, self.rows_left);
                self.compute_rows(1);
            }
        }
        put!(code, "@{} ret;", has(self.team.member, 0));
        for (operand, id) in self.outputs().filter(|(_, id)| !self.nest.varies(*id)) {
            self.memory.scatter(self.memory.of_rows(operand), self.rows_left, &self.values[id.0]);
        }
    }

    fn outputs(&self) -> impl Iterator<Item = (usize, Id)> + use<'a> {
        (self.nest.inputs()..).zip(self.nest.outputs().iter().copied())
    }

    fn nodes_at(&self, level: (bool, usize)) -> impl Iterator<Item = usize> + use<'a> {
        let levels = &self.nest.levels;
        (0..levels.len()).filter(move |&node| levels[node] == level)
    }

    fn get(&self, id: Id, slot: usize) -> Value<'a> {
        let values = &self.values[id.0];
        values[slot % values.len()]
    }

    /// Adds a node's value in one more slot, unless it is loaded or folded.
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
                let at = self.memory.entry(table, self.get(at, slot));
                emit!(code, dtype, "ld.global", suffix(dtype); "[{at}]")
            }
            _ => operations::apply(node, dtype, |id| self.get(id, slot)),
        };
        self.values[index].push(value);
    }

    /// Computes the values that do not vary and come after so many folds.
    fn compute_rows(&mut self, depth: usize) {
        for index in self.nodes_at((false, depth)) {
            let (code, (node, dtype)) = (self.code, self.nest.program.nodes[index]);
            if let Node::Input(operand) = node {
                let read = |(row, at): (usize, Value<'a>)| {
                    if self.nest.operands[operand].0 == Source::Position {
                        return at;
                    }
                    let (value, exists) = (code.constant(dtype, 0), has(self.rows_left, row));
                    put!(code, "@{exists} ld.global.{} {value}, [{at}];", suffix(dtype));
                    value
                };
                self.values[index] = self.memory.of_rows(operand).enumerate().map(read).collect();
            }
            (0..if self.nest.is_across { LANES } else { 1 })
                .for_each(|row| self.compute(index, row));
        }
    }

    /// Starts all the loads of a turn.
    fn load(
        &mut self,
        column: Value<'a>,
        columns_left: Value<'a>,
        step: Value<'a>,
        unroll: usize,
    ) -> Tile<'a> {
        let code = self.code;
        let vector = |index: usize| {
            let ahead = emit!(code, I32, "mul.lo.s32"; "{step}, {index}");
            let left = emit!(code, I32, "sub.s32"; "{columns_left}, {ahead}");
            if self.nest.is_across {
                put!(code, "selp.s32 {left}, {}, 0, {};", self.rows_left, has(left, 0));
            }
            left
        };
        let tile = self.memory.tile(column, step, (0..unroll).map(vector).collect());
        for index in self.nodes_at((true, 0)) {
            if let (Node::Input(operand), _) = self.nest.program.nodes[index] {
                self.values[index] = self.memory.load(operand, &tile).concat();
            }
        }
        tile
    }

    /// For each fold whose terms come after so many others, its node and a total for each lane.
    fn strands(&self, depth: usize) -> Vec<(usize, Totals<'a>)> {
        let strands = self.nodes_at((false, depth + 1)).filter_map(|index| {
            let (fold, dtype) = (self.nest.fold_of(Id(index))?, self.nest.dtype(Id(index)));
            let totals = (0..LANES).map(|_| self.code.constant(dtype, fold.neutral(dtype)));
            Some((index, (fold, totals.collect())))
        });
        strands.collect()
    }

    /// Computes, folds and stores the tile's values that come after so many folds.
    fn sweep(&mut self, depth: usize, tile: &Tile<'a>, strands: &[(usize, Totals<'a>)]) {
        let (code, done, mut inverses) = (self.code, self.code.label(), HashMap::new());
        for (vector, &left) in tile.vectors.iter().enumerate() {
            put!(code, "@!{} bra {done};", has(left, 0));
            let slots: [usize; LANES] = std::array::from_fn(|lane| vector * LANES + lane);
            for index in self.nodes_at((true, depth)) {
                match self.nest.program.nodes[index].0 {
                    Node::Binary(Binary::Div, a, b)
                        if !self.nest.varies(b) && !self.nest.is_across =>
                    {
                        let divisor = self.get(b, 0);
                        let inverse =
                            *inverses.entry(b).or_insert_with(|| divisor.lit(1.0) / divisor);
                        let quotients = operations::quotients(
                            &slots.map(|it| self.get(a, it)),
                            divisor,
                            inverse,
                        );
                        self.values[index].extend(quotients);
                    }
                    _ => slots.into_iter().for_each(|slot| self.compute(index, slot)),
                }
            }
            for (index, (fold, totals)) in strands {
                self.nest.program.nodes[*index].0.for_operands(|terms| {
                    for (lane, &total) in totals.iter().enumerate() {
                        let next = binary(fold.op(), total, self.get(terms, slots[lane]));
                        put!(code, "@{} mov.{} {total}, {next};", has(left, lane), total.suffix());
                    }
                });
            }
            for (operand, id) in
                self.outputs().filter(|(_, id)| self.nest.levels[id.0] == (true, depth))
            {
                let lanes = slots.map(|slot| self.get(id, slot));
                match self.nest.scatter {
                    Some(at) => {
                        let entries =
                            slots.map(|slot| self.memory.entry(operand, self.get(at, slot)));
                        self.memory.scatter(entries, left, &lanes);
                    }
                    None => self.memory.store(operand, tile, vector, lanes),
                }
            }
        }
        put!(code, "{done}:");
    }

    /// Makes each fold's value from its strands.
    fn combine(&mut self, strands: Vec<(usize, Totals<'a>)>) -> Vec<Totals<'a>> {
        let combined = strands.into_iter().map(|(index, (fold, mut totals))| {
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
