//! What `cuda` offers inside a kernel: positions, barriers, and the exchanges within a warp.

use cuready_expr::DType::{Bool, I32, I64, U32, U64};
use cuready_expr::promotion::common;
use cuready_expr::{Binary, Compare, Unary};

use super::value::{Fixed, Type, Value};
use super::{Lowering, Result, refuse};
use crate::ir::{Bounds, Builder, Id, MAX_BLOCK, MAX_GRID, Op, Position, Space, WARP, Wait};
use crate::log::Message;
use crate::syntax::NodeId;

const ALL_LANES: u64 = u32::MAX as u64;

pub fn position(code: &mut Builder, of: Position, axis: usize) -> Id {
    let id = code.push(Op::Position(of, axis), &[], I32);
    code.assume(
        id,
        match of {
            Position::Thread => Bounds::new(0, MAX_BLOCK[axis] - 1),
            Position::BlockSize => Bounds::new(1, MAX_BLOCK[axis]),
            Position::Block => Bounds::new(0, MAX_GRID[axis] - 1),
            Position::GridSize => Bounds::new(1, MAX_GRID[axis]),
        },
    )
}

fn position_named(name: &str) -> Option<Position> {
    match name {
        "cuda.threadIdx" => Some(Position::Thread),
        "cuda.blockDim" => Some(Position::BlockSize),
        "cuda.blockIdx" => Some(Position::Block),
        "cuda.gridDim" => Some(Position::GridSize),
        _ => None,
    }
}

impl Lowering<'_> {
    /// The value of a built-in name, such as `cuda.threadIdx.x` or `len`.
    pub(super) fn builtin_value(&mut self, name: &str) -> Value {
        let (owner, last) = name.rsplit_once('.').unwrap_or_default();
        Value::Number(
            match (
                name,
                position_named(owner),
                ["x", "y", "z"].iter().position(|&axis| axis == last),
            ) {
                (_, Some(of), Some(axis)) => position(&mut self.code, of, axis),
                ("cuda.laneid", ..) => self.lane(),
                ("cuda.warpsize", ..) => self.code.constant(I32, WARP as u64),
                _ => return Value::Fixed(Fixed::Builtin(name.to_owned())),
            },
        )
    }

    fn lane(&mut self) -> Id {
        let lane = self.code.push(Op::Lane, &[], I32);
        self.code.assume(lane, Bounds::new(0, WARP as i64 - 1))
    }

    /// Calls one of `cuda`'s functions. It gives `None` if there is none for these arguments.
    pub(super) fn intrinsic(
        &mut self,
        node: NodeId,
        name: &str,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        if let Some(name) = name.strip_prefix("atomic.") {
            return self.atomic(name, arguments);
        }
        Ok(Some(match (name, arguments) {
            ("grid" | "gridsize", [ndim]) => self.grid(name == "gridsize", ndim)?,
            ("shared.array", _) => self.allocate(node, Space::Shared, arguments)?,
            ("local.array", _) => self.allocate(node, Space::Local, arguments)?,
            ("const.array_like", [array @ Value::Array(_)]) => array.clone(),
            ("cg.this_grid", []) => Value::Fixed(Fixed::Builtin("cuda.cg.grid".to_owned())),
            ("threadfence_block", []) => self.effect(Op::Fence("cta")),
            ("threadfence", []) => self.effect(Op::Fence("gl")),
            ("threadfence_system", []) => self.effect(Op::Fence("sys")),
            ("popc" | "clz" | "ffs", [value]) => return Ok(self.count_bits(name, value)),
            ("selp", [condition, a, b]) => {
                let (condition, a, b) =
                    (self.truth(condition)?, self.real(a, "a choice")?, self.real(b, "a choice")?);
                let dtype = common(self.code.dtype(a), self.code.dtype(b));
                let [a, b] = [a, b].map(|id| self.code.cast(id, dtype));
                Value::Number(self.code.select(condition, a, b))
            }
            ("fma", &[Value::Number(a), Value::Number(b), Value::Number(c)]) => {
                let joint = [a, b, c].map(|id| self.code.dtype(id)).into_iter().fold(Bool, common);
                let dtype = if joint.is_float() { joint } else { cuready_expr::DType::F64 };
                let operands = [a, b, c].map(|id| self.code.cast(id, dtype.widened()));
                let sum = self.code.push(Op::Fma, &operands, dtype.widened());
                Value::Number(self.code.cast(sum, dtype))
            }
            _ => return self.cooperate(name, arguments),
        }))
    }

    fn effect(&mut self, op: Op) -> Value {
        self.code.push(op, &[], Bool);
        Value::NOTHING
    }

    /// The thread's position in the whole grid, or the grid's size in threads.
    fn grid(&mut self, wants_size: bool, ndim: &Value) -> Result<Value> {
        let ndim @ 1..=3 = self.known(ndim, "the number of axes")? else {
            refuse!(self, "a grid has 1, 2 or 3 axes");
        };
        let code = &mut self.code;
        let along = |axis| {
            let [thread, block_size, block, grid_size] =
                [Position::Thread, Position::BlockSize, Position::Block, Position::GridSize].map(
                    |of| {
                        let id = position(code, of, axis);
                        code.cast(id, I64)
                    },
                );
            let whole_blocks =
                code.binary(Binary::Mul, if wants_size { grid_size } else { block }, block_size);
            if wants_size { whole_blocks } else { code.binary(Binary::Add, whole_blocks, thread) }
        };
        let axes: Vec<_> = (0..ndim as usize).map(along).collect();
        Ok(if ndim == 1 { Value::Number(axes[0]) } else { Value::numbers(&axes) })
    }

    fn wait(&mut self, wait: Wait, operands: &[Id]) -> Id {
        let place = self.note(Message::Place(self.place()));
        let dtype = if wait == Wait::Shuffle { self.code.dtype(operands[1]) } else { U32 };
        self.code.push(Op::Wait(wait, place), operands, dtype)
    }

    fn mask(&mut self, mask: &Value) -> Result<Id> {
        self.whole(mask, "the mask").map(|mask| self.code.cast(mask, U32))
    }

    /// The functions at which threads wait for each other.
    fn cooperate(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let (wait, operands) = match (name, arguments) {
            ("syncthreads", []) => (Wait::Block, Vec::new()),
            ("cg.grid.sync", []) => (Wait::Grid, Vec::new()),
            ("syncwarp", []) => (Wait::Warp, vec![self.code.constant(U32, ALL_LANES)]),
            ("syncwarp", [mask]) => (Wait::Warp, vec![self.mask(mask)?]),
            (
                "shfl_sync" | "shfl_up_sync" | "shfl_down_sync" | "shfl_xor_sync",
                [mask, value, lane],
            ) => {
                return self.shuffle(name, mask, value, lane);
            }
            _ => return Ok(self.vote(name, arguments)?.map(Value::Number)),
        };
        self.wait(wait, &operands);
        Ok(Some(Value::NOTHING))
    }

    fn vote(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Id>> {
        let (mask, vote) = match (name, arguments) {
            ("activemask", []) => return Ok(Some(self.wait(Wait::ActiveLanes, &[]))),
            ("lanemask_lt", []) => {
                let (lane, one) = (self.lane(), self.code.integer(1));
                let lane = self.code.cast(lane, I64);
                let own = self.code.binary(Binary::Shl, one, lane);
                let earlier = self.code.binary(Binary::Sub, own, one);
                return Ok(Some(self.code.cast(earlier, U32)));
            }
            ("syncthreads_count" | "syncthreads_and" | "syncthreads_or", [vote]) => (None, vote),
            ("ballot_sync" | "all_sync" | "any_sync" | "eq_sync", [mask, vote]) => {
                (Some(self.mask(mask)?), vote)
            }
            _ => return Ok(None),
        };
        let yes = self.truth(vote)?;
        let no = self.code.unary(Unary::Not, yes);
        let tally = |this: &mut Self, vote| match mask {
            Some(mask) => this.wait(Wait::Ballot, &[mask, vote]),
            None => this.wait(Wait::BlockCount, &[vote]),
        };
        let is_none = |this: &mut Self, vote| {
            let (tally, zero) = (tally(this, vote), this.code.constant(U32, 0));
            this.compare(Compare::Eq, tally, zero)
        };
        let outcome = match name {
            "ballot_sync" | "syncthreads_count" => tally(self, yes),
            "all_sync" | "syncthreads_and" => is_none(self, no),
            "eq_sync" => {
                let (are_all, are_none) = (is_none(self, no), is_none(self, yes));
                self.code.binary(Binary::Or, are_all, are_none)
            }
            _ => {
                let are_none = is_none(self, yes);
                self.code.unary(Unary::Not, are_none)
            }
        };
        Ok(Some(if mask.is_some() { outcome } else { self.code.cast(outcome, I32) }))
    }

    /// Every shuffle is done as the one that names its source. A source beyond the warp is the
    /// thread's own lane.
    fn shuffle(
        &mut self,
        name: &str,
        mask: &Value,
        value: &Value,
        operand: &Value,
    ) -> Result<Option<Value>> {
        if Type::dtype(&self.type_of(value)).is_none() {
            return Ok(None);
        }
        let (mask, operand, own) =
            (self.mask(mask)?, self.whole(operand, "the lane")?, self.lane());
        let code = &mut self.code;
        let (own, operand) =
            (code.cast(own, I64), code.with(Binary::And, operand, WARP as i64 - 1));
        let source = match name {
            "shfl_up_sync" => code.binary(Binary::Sub, own, operand),
            "shfl_down_sync" => code.binary(Binary::Add, own, operand),
            "shfl_xor_sync" => code.binary(Binary::Xor, own, operand),
            _ => operand,
        };
        let (is_before, is_after) = (
            code.compare_with(Compare::Lt, source, 0),
            code.compare_with(Compare::Ge, source, WARP as i64),
        );
        let is_beyond = code.binary(Binary::Or, is_before, is_after);
        let source = code.select(is_beyond, own, source);
        let source = code.cast(source, U32);
        Ok(Some(value.map(&mut |part| {
            let dtype = self.code.dtype(part);
            let bits =
                if dtype == Bool { part } else { self.code.reinterpret(part, dtype.bits_type()) };
            let word = self.code.cast(bits, if dtype.size() == 8 { U64 } else { U32 });
            let other = self.wait(Wait::Shuffle, &[mask, word, source]);
            let bits = self.code.cast(other, self.code.dtype(bits));
            self.code.reinterpret(bits, dtype)
        })))
    }
}
