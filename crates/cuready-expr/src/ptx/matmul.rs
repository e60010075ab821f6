//! Products of float matrices with any strides, computed in square tiles of the result.
//!
//! A block of 16 × 16 threads walks along the inner axis, one slab at a time. A slab is the part of
//! a factor that a tile needs for a short stretch of that axis. The block multiplies one pair of
//! slabs from shared memory while the next pair is being loaded from global memory.

use super::code::{Code, HEADER, Register, emit, put, suffix};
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

/// A long inner axis is cut into parts of at least this length, until there are this many small
/// tiles.
const SHORTEST_PART: usize = 256;
const ENOUGH_PARTS: usize = 256;

/// One of a product's factors.
#[derive(Clone, Copy, Debug)]
pub struct Factor {
    /// The address of the factor's first value.
    pub start: u64,
    /// The strides, in values: from one matrix of the batch to the next, along the outer axis, and
    /// along the inner axis.
    pub strides: [i64; 3],
}

/// A batch of products, whose results are contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The type of the values. Only cuBLAS multiplies 16-bit floats.
    pub dtype: DType,
    /// The number of products.
    pub batch: usize,
    /// The number of rows of a result, its number of columns, and the length of the inner axis.
    /// None is zero.
    pub sizes: [usize; 3],
    /// The left factor and the right factor.
    pub factors: [Factor; 2],
    /// The address of the results.
    pub out: u64,
}

/// Each kernel's name, and the side of its tile.
pub fn kernels(dtype: DType) -> [(&'static str, usize); 2] {
    let large = if dtype == F64 { 64 } else { 128 };
    [("small", 32), ("large", large)]
}

impl Product {
    /// Splits a product with a small result and a long inner axis, which would keep only a few
    /// blocks busy, into batches of partial products. Their results lie one after another, and the
    /// caller sums them. Any other product is returned as it is.
    pub fn parts(self) -> Vec<Self> {
        let ([rows, columns, inner], side) = (self.sizes, kernels(self.dtype)[0].1);
        let tiles = rows.div_ceil(side) * columns.div_ceil(side);
        let count = (inner / SHORTEST_PART).min(ENOUGH_PARTS / tiles);
        if self.batch > 1 || count < 4 || self.dtype.float_type().is_none() {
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

    /// The index of the best of the [`kernels`], the number of blocks, and the kernel's parameter.
    /// Both kernels add the terms in the same order, so they give the same bits.
    pub fn launch(&self) -> (usize, usize, Vec<u64>) {
        let ([rows, columns, _], sides) = (self.sizes, kernels(self.dtype).map(|(_, side)| side));
        let tiles = |side| self.batch * rows.div_ceil(side) * columns.div_ceil(side);
        let kernel =
            usize::from(tiles(sides[1]) >= ENOUGH_TILES && rows.min(columns) > sides[1] / 2);
        let mut words = Vec::from(self.sizes.map(|size| size as u64));
        words.push(self.out);
        for Factor { start, strides } in self.factors {
            words.push(start);
            words.extend(strides.map(|stride| (stride * self.dtype.size() as i64).cast_unsigned()));
        }
        (kernel, tiles(sides[kernel]), words)
    }
}

/// The PTX module that holds the [`kernels`] for `F32` or `F64`.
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

/// What one thread needs to copy its share of a factor's slabs to shared memory.
struct SlabLoader<'a> {
    /// For each fetch, its address, its index on the inner axis, and its place in the first slab.
    fetches: Vec<[Register<'a>; 3]>,
    /// What the addresses grow by for each slab.
    advance: Register<'a>,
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

    /// A thread's rows and columns come in contiguous runs of this length, so that each run is one
    /// vector load.
    fn run(self) -> usize {
        (self.side / SIDE).min(16 / self.dtype.size())
    }

    /// Where a thread's nth row or column is, from its first.
    fn offset(self, nth: usize) -> usize {
        nth / self.run() * self.run() * SIDE + nth % self.run()
    }

    fn div_rem(self, a: Register, b: impl std::fmt::Display) -> [Register<'a>; 2] {
        ["div.u32", "rem.u32"].map(|name| emit!(self.code, I32, name; "{a}, {b}"))
    }

    /// Neighbouring threads fetch along whichever axis is contiguous.
    fn loader(
        self,
        which: usize,
        batch: Register,
        corner: Register,
        shared: Register,
    ) -> SlabLoader<'a> {
        let code = self.code;
        let [start, by_batch, outer, inner] =
            [0, 1, 2, 3].map(|word| code.word(4 + 4 * which + word, I64));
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
        SlabLoader { fetches: (0..FETCHES).map(fetch).collect(), advance }
    }

    /// Starts the loads of the next slabs. `left` is what remains of the inner axis, and values
    /// beyond it are zero.
    fn fetch(
        self,
        loaders: &[SlabLoader<'a>; 2],
        left: Register,
    ) -> Vec<(Register<'a>, Register<'a>, usize)> {
        let (code, mut fetched) = (self.code, Vec::new());
        let left = cast(emit!(code, I64, "min.s64"; "{left}, {}", self.depth()), I32);
        for (which, loader) in loaders.iter().enumerate() {
            for &[at, k, place] in &loader.fetches {
                let value = code.constant(self.dtype, 0);
                put!(code, "@{} ld.global.{} {value}, [{at}];", k.lt(left), value.suffix());
                put!(code, "add.s64 {at}, {at}, {};", loader.advance);
                fetched.push((value, place, which * self.slab()));
            }
        }
        fetched
    }

    fn store_shared(self, fetched: &[(Register, Register, usize)], buffer: usize) {
        for (value, place, offset) in fetched {
            put!(
                self.code,
                "st.shared.{} [{place}+{}], {value};",
                value.suffix(),
                offset + buffer * 2 * self.slab()
            );
        }
        put!(self.code, "bar.sync 0;");
    }

    /// Adds the products of one pair of slabs to the totals.
    fn multiply(self, firsts: [Register; 2], buffer: usize, totals: &[Vec<Register>]) {
        let (code, name, run) = (self.code, suffix(self.dtype), self.run());
        for k in 0..self.depth() {
            let [left, right] = [0, 1].map(|which| {
                let values: Vec<_> = totals.iter().map(|_| code.register(self.dtype)).collect();
                for (index, values) in values.chunks(run).enumerate() {
                    let line = (2 * buffer + which) * self.slab() + k * self.pitch();
                    let offset = line + self.offset(index * run) * self.dtype.size();
                    let values =
                        values.iter().map(Register::to_string).collect::<Vec<_>>().join(", ");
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
        let sizes @ [rows, columns] = [0, 1].map(|word| code.word(word, I64));
        let [down, along] = sizes.map(|size| {
            let rounded = emit!(code, I64, "add.s64"; "{size}, {}", side - 1);
            cast(emit!(code, I64, "shr.u64"; "{rounded}, {}", side.ilog2()), I32)
        });
        let [rest, column] = self.div_rem(code.special("ctaid.x"), along);
        let [batch, row] = self.div_rem(rest, down);
        let (batch, corners) = (
            cast(batch, I64),
            [row, column].map(|tile| emit!(code, I64, "mul.wide.u32"; "{tile}, {side}")),
        );
        let loaders = [0, 1].map(|which| self.loader(which, batch, corners[which], shared));
        let places = self.div_rem(code.special("tid.x"), SIDE);
        let firsts = places.map(
            |place| emit!(code, I32, "mad.lo.u32"; "{place}, {}, {shared}", self.run() * dtype.size()),
        );
        let line = || Vec::from_iter((0..side / SIDE).map(|_| code.constant(dtype, 0)));
        let totals = Vec::from_iter((0..side / SIDE).map(|_| line()));

        let left = code.word(2, I64);
        self.store_shared(&self.fetch(&loaders, left), 0);
        let (again, done) = (code.label(), code.label());
        put!(code, "{again}:");
        for buffer in 0..2 {
            put!(code, "sub.s64 {left}, {left}, {};", self.depth());
            let fetched = self.fetch(&loaders, left);
            self.multiply(firsts, buffer, &totals);
            put!(code, "@{} bra {done};", emit!(code, Bool, "setp.le.s64"; "{left}, 0"));
            self.store_shared(&fetched, 1 - buffer);
        }
        put!(code, "bra {again};");
        put!(code, "{done}:");

        let [row, column] = [0, 1].map(|axis| emit!(code, I64, "mad.wide.u32"; "{}, {}, {}", places[axis], self.run(), corners[axis]));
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
