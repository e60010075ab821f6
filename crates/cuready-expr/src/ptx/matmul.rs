//! Products of float matrices with any strides, in square tiles.
//!
//! A block of 16 × 16 threads walks along the inner axis. It multiplies one slab of each matrix
//! from shared memory while the next is on its way from global memory.

use super::code::{Code, HEADER, Value, emit, put, suffix};
use super::operations::cast;
use crate::DType::{self, *};
use crate::maths::Real;

/// The threads of a block.
pub const THREADS: usize = SIDE * SIDE;
const SIDE: usize = 16;
/// The values of each matrix that a thread fetches for a slab.
const FETCHES: usize = 4;
/// With fewer large tiles than this, most of a GPU would be idle.
const ENOUGH_TILES: usize = 48;

/// A long inner axis is cut into parts of at least this length, until there are this many small tiles.
const SHORTEST_PART: usize = 256;
const ENOUGH_PARTS: usize = 256;

/// One of a product's factors.
#[derive(Clone, Copy, Debug)]
pub struct Factor {
    /// The address of its first value.
    pub start: u64,
    /// The values from one matrix to the next, along its outer axis, and along the inner one.
    pub strides: [i64; 3],
}

/// A batch of products, whose results are contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// `F32` or `F64`.
    pub dtype: DType,
    /// How many there are.
    pub batch: usize,
    /// The rows of a result, its columns, and the inner axis. None is empty.
    pub sizes: [usize; 3],
    /// The left one and the right one.
    pub factors: [Factor; 2],
    /// The address of the results.
    pub out: u64,
}

/// Each kernel's name, and the side of its tile.
pub fn kernels(dtype: DType) -> [(&'static str, usize); 2] {
    [("small", 32), ("large", if dtype == F32 { 128 } else { 64 })]
}

impl Product {
    /// Itself, or else batches whose results lie one after another and sum to its own. A small result
    /// of a long inner axis would keep only a few blocks busy.
    pub fn parts(self) -> Vec<Self> {
        let ([rows, columns, inner], side) = (self.sizes, kernels(self.dtype)[0].1);
        let tiles = rows.div_ceil(side) * columns.div_ceil(side);
        let count = (inner / SHORTEST_PART).min(ENOUGH_PARTS / tiles);
        if self.batch > 1 || count < 4 {
            return vec![self];
        }
        let (len, size) = (inner / count, self.dtype.size());
        let part = |index: usize, batch, own| {
            let factors = self.factors.map(|Factor { start, strides: [_, outer, along] }| Factor {
                start: start.wrapping_add_signed((index * len * size) as i64 * along),
                strides: [len as i64 * along, outer, along],
            });
            let out = self.out + (index * rows * columns * size) as u64;
            Self { batch, sizes: [rows, columns, own], factors, out, ..self }
        };
        let rest = (inner % count > 0).then(|| part(count, 1, inner % count));
        [part(0, count, len)].into_iter().chain(rest).collect()
    }

    /// Which of the [`kernels`] to launch, in how many blocks, and its words. Both kernels add the
    /// terms in order, so they give the same bits.
    pub fn launch(&self) -> (usize, usize, Vec<u64>) {
        let ([rows, columns, _], sides) = (self.sizes, kernels(self.dtype).map(|(_, side)| side));
        let tiles = |side| self.batch * rows.div_ceil(side) * columns.div_ceil(side);
        let kernel =
            usize::from(tiles(sides[1]) >= ENOUGH_TILES && rows.min(columns) > sides[1] / 2);
        let mut words = Vec::from(self.sizes.map(|it| it as u64));
        words.push(self.out);
        for Factor { start, strides } in self.factors {
            words.push(start);
            words.extend(strides.map(|it| (it * self.dtype.size() as i64).cast_unsigned()));
        }
        (kernel, tiles(sides[kernel]), words)
    }
}

/// The module.
pub fn text(dtype: DType) -> String {
    kernels(dtype).iter().fold(HEADER.to_owned(), |text, &(name, side)| {
        let code = Code::default();
        Tiling { code: &code, dtype, side }.write();
        text + &code.entry(name, 12, &format!(".maxntid {THREADS}, 1, 1\n.minnctapersm 2"))
    })
}

#[derive(Clone, Copy)]
struct Tiling<'a> {
    code: &'a Code,
    dtype: DType,
    side: usize,
}

/// A thread's share in bringing one matrix's slabs to shared memory.
struct Feed<'a> {
    /// For each fetch, its address, its index on the inner axis, and its place in the first slab.
    fetches: Vec<[Value<'a>; 3]>,
    /// What the addresses grow by for each slab.
    advance: Value<'a>,
}

impl<'a> Tiling<'a> {
    /// A slab's length on the inner axis.
    fn depth(self) -> usize {
        FETCHES * THREADS / self.side
    }

    /// The bytes in a slab's line. The padding keeps a column's values in different banks.
    fn pitch(self) -> usize {
        self.side * self.dtype.size() + 16
    }

    fn slab(self) -> usize {
        self.depth() * self.pitch()
    }

    /// A thread's rows, and its columns, are in runs of this many, each of which is one load.
    fn run(self) -> usize {
        (self.side / SIDE).min(16 / self.dtype.size())
    }

    /// Where a thread's nth row or column is, from its first.
    fn offset(self, nth: usize) -> usize {
        nth / self.run() * self.run() * SIDE + nth % self.run()
    }

    fn div_rem(self, a: Value, b: impl std::fmt::Display) -> [Value<'a>; 2] {
        ["div.u32", "rem.u32"].map(|name| emit!(self.code, I32, name; "{a}, {b}"))
    }

    /// Neighbouring threads fetch along whichever axis is contiguous.
    fn feed(self, which: usize, batch: Value, corner: Value, shared: Value) -> Feed<'a> {
        let code = self.code;
        let [start, by_batch, outer, inner] =
            [0, 1, 2, 3].map(|it| code.word(4 + 4 * which + it, I64));
        let start = emit!(code, I64, "mad.lo.s64"; "{batch}, {by_batch}, {start}");
        let last = emit!(code, I64, "sub.s64"; "{}, 1", code.word(which, I64));
        let is_inner_dense = inner.abs().lt(outer.abs());
        let fetch = |nth: usize| {
            let index = emit!(code, I32, "add.u32"; "{}, {}", code.special("tid.x"), nth * THREADS);
            let ([line, k], [other_k, other_line]) =
                (self.div_rem(index, self.depth()), self.div_rem(index, self.side));
            let (line, k) =
                (other_line.unless(is_inner_dense, line), other_k.unless(is_inner_dense, k));
            // A line past the edge repeats the last one, and its results are not stored.
            let whole = emit!(code, I64, "mad.wide.u32"; "{line}, 1, {corner}");
            put!(code, "min.s64 {whole}, {whole}, {last};");
            let at = emit!(code, I64, "mad.lo.s64"; "{whole}, {outer}, {start}");
            put!(code, "mad.lo.s64 {at}, {}, {inner}, {at};", cast(k, I64));
            let place = emit!(code, I32, "mad.lo.u32"; "{k}, {}, {shared}", self.pitch());
            put!(code, "mad.lo.u32 {place}, {line}, {}, {place};", self.dtype.size());
            [at, k, place]
        };
        let advance = emit!(code, I64, "mul.lo.s64"; "{inner}, {}", self.depth());
        Feed { fetches: (0..FETCHES).map(fetch).collect(), advance }
    }

    /// Starts the loads of the next slabs, which have zeros past the `left` of the inner axis.
    fn fetch(self, feeds: &[Feed<'a>; 2], left: Value) -> Vec<(Value<'a>, Value<'a>, usize)> {
        let (code, mut fetched) = (self.code, Vec::new());
        let left = cast(emit!(code, I64, "min.s64"; "{left}, {}", self.depth()), I32);
        for (which, feed) in feeds.iter().enumerate() {
            for &[at, k, place] in &feed.fetches {
                let value = code.constant(self.dtype, 0);
                put!(code, "@{} ld.global.{} {value}, [{at}];", k.lt(left), value.suffix());
                put!(code, "add.s64 {at}, {at}, {};", feed.advance);
                fetched.push((value, place, which * self.slab()));
            }
        }
        fetched
    }

    fn share(self, fetched: &[(Value, Value, usize)], turn: usize) {
        for (value, place, offset) in fetched {
            put!(
                self.code,
                "st.shared.{} [{place}+{}], {value};",
                value.suffix(),
                offset + turn * 2 * self.slab()
            );
        }
        put!(self.code, "bar.sync 0;");
    }

    /// Adds the products of one pair of slabs to the totals.
    fn multiply(self, firsts: [Value; 2], turn: usize, totals: &[Vec<Value>]) {
        let (code, name, run) = (self.code, suffix(self.dtype), self.run());
        for k in 0..self.depth() {
            let [left, right] = [0, 1].map(|which| {
                let values: Vec<_> = totals.iter().map(|_| code.register(self.dtype)).collect();
                for (index, values) in values.chunks(run).enumerate() {
                    let line = (2 * turn + which) * self.slab() + k * self.pitch();
                    let offset = line + self.offset(index * run) * self.dtype.size();
                    let values = values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
                    put!(
                        code,
                        "ld.shared.v{run}.{name} {{{values}}}, [{}+{offset}];",
                        firsts[which]
                    );
                }
                values
            });
            for (a, totals) in left.iter().zip(totals) {
                for (b, total) in right.iter().zip(totals) {
                    put!(code, "fma.rn.{name} {total}, {a}, {b}, {total};");
                }
            }
        }
    }

    fn write(self) {
        let Self { code, dtype, side } = self;
        put!(code, ".shared .align 16 .b8 slabs[{}];", 4 * self.slab());
        let shared = emit!(code, I32, "mov.u32"; "slabs");
        let sizes @ [rows, columns] = [0, 1].map(|it| code.word(it, I64));
        let [down, along] = sizes.map(|size| {
            let rounded = emit!(code, I64, "add.s64"; "{size}, {}", side - 1);
            cast(emit!(code, I64, "shr.u64"; "{rounded}, {}", side.ilog2()), I32)
        });
        let [rest, column] = self.div_rem(code.special("ctaid.x"), along);
        let [batch, row] = self.div_rem(rest, down);
        let (batch, corners) = (
            cast(batch, I64),
            [row, column].map(|it| emit!(code, I64, "mul.wide.u32"; "{it}, {side}")),
        );
        let feeds = [0, 1].map(|which| self.feed(which, batch, corners[which], shared));
        let places = self.div_rem(code.special("tid.x"), SIDE);
        let firsts = places.map(
            |it| emit!(code, I32, "mad.lo.u32"; "{it}, {}, {shared}", self.run() * dtype.size()),
        );
        let line = || Vec::from_iter((0..side / SIDE).map(|_| code.constant(dtype, 0)));
        let totals = Vec::from_iter((0..side / SIDE).map(|_| line()));

        let left = code.word(2, I64);
        self.share(&self.fetch(&feeds, left), 0);
        let (again, done) = (code.label(), code.label());
        put!(code, "{again}:");
        for turn in 0..2 {
            put!(code, "sub.s64 {left}, {left}, {};", self.depth());
            let fetched = self.fetch(&feeds, left);
            self.multiply(firsts, turn, &totals);
            put!(code, "@{} bra {done};", emit!(code, Bool, "setp.le.s64"; "{left}, 0"));
            self.share(&fetched, 1 - turn);
        }
        put!(code, "bra {again};");
        put!(code, "{done}:");

        let [row, column] = [0, 1].map(|it| emit!(code, I64, "mad.wide.u32"; "{}, {}, {}", places[it], self.run(), corners[it]));
        let [rows_left, columns_left] = [(rows, row), (columns, column)]
            .map(|(all, own)| emit!(code, I64, "sub.s64"; "{all}, {own}"));
        let first = emit!(code, I64, "mad.lo.s64"; "{batch}, {rows}, {row}");
        put!(code, "mad.lo.s64 {first}, {first}, {columns}, {column};");
        for (nth, totals) in totals.iter().enumerate() {
            put!(
                code,
                "@{} ret;",
                emit!(code, Bool, "setp.le.s64"; "{rows_left}, {}", self.offset(nth))
            );
            let at = emit!(code, I64, "mad.lo.s64"; "{columns}, {}, {first}", self.offset(nth));
            put!(code, "mad.lo.s64 {at}, {at}, {}, {};", dtype.size(), code.word(3, I64));
            for (nth, total) in totals.iter().enumerate() {
                let exists =
                    emit!(code, Bool, "setp.gt.s64"; "{columns_left}, {}", self.offset(nth));
                put!(
                    code,
                    "@{exists} st.global.{} [{at}+{}], {total};",
                    total.suffix(),
                    self.offset(nth) * dtype.size()
                );
            }
        }
    }
}
