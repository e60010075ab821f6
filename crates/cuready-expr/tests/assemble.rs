//! Every operation on every type, through NVIDIA's assemblers. `CUREADY_OLD_PTXAS` names one that
//! knows sm_35, and `CUREADY_PTXAS` one that knows sm_120. Each checks the text against its own
//! `.version` and `.target`.

use std::process::Command;

use cuready_expr::DType::*;
use cuready_expr::ptx::Generation;
use cuready_expr::ptx::primitives::{Kernel, accumulate, compact, fourier, matrices, scan, sort};
use cuready_expr::{
    Binary, Builder, Call, ColumnId, Compare, DType, Expr, Fold, Id, Part, Source, Unary,
    ValueType, col, complex, lit, ptx,
};

const TYPES: [DType; 8] = [Bool, U8, I8, I16, I32, I64, F32, F64];

/// Those of the expressions that have a meaning for columns of this type.
fn typed(exprs: impl Iterator<Item = Expr>, dtype: DType) -> (Builder, Vec<Id>) {
    let mut builder = Builder::default();
    let read = |builder: &mut Builder, name: &str| {
        Ok(builder.column(&ColumnId::Named(name.into()), ValueType::Number(dtype), false).into())
    };
    let add =
        |expr| Some(builder.add(&expr, read).and_then(|result| builder.computed(&result)).ok()?.id);
    let outputs = exprs.filter_map(add).collect();
    (builder, outputs)
}

/// A nest of each shape, and between them every type and every operation that only arrays have.
fn nests() -> Vec<String> {
    let kinds = ["map", "scatter", "along", "across", "resident"];
    let shapes = kinds.into_iter().flat_map(|kind| [[1, 1], [3, 2]].map(|ranks| (kind, ranks)));
    let nest = |((kind, ranks), dtype): ((&str, [usize; 2]), DType)| {
        let mut call = Call::default();
        let (scalar, nest) = (call.scalar(1, dtype), &mut call.nest);
        (nest.ranks, nest.is_across) = (ranks, kind == "across");
        let position = nest.input(Source::Position, I64, true);
        let inputs = [true, false].map(|varies| nest.input(Source::Memory, dtype, varies));
        let mut values = vec![scalar, nest.gather(dtype, position), inputs[0], inputs[1]];
        let whole = if dtype == Bool || dtype.is_float() { I64 } else { dtype.widened() };
        for op in [Binary::Shl, Binary::Shr, Binary::FloorDiv, Binary::Pow] {
            let [a, b] = [0, values.len() - 1].map(|it| nest.cast(values[it], whole));
            values.push(nest.binary(op, a, b));
        }
        values.push(nest.binary(Binary::Philox, position, position));
        let floats: Vec<_> = values.into_iter().map(|it| nest.cast(it, F32)).collect();
        let mut value =
            floats.into_iter().reduce(|a, b| nest.binary(Binary::CopySign, a, b)).unwrap();
        if !["map", "scatter"].contains(&kind) {
            let total = nest.fold(Fold::Max, value);
            value = if kind == "resident" { nest.binary(Binary::Sub, value, total) } else { total };
        }
        nest.scatter = (kind == "scatter").then_some(position);
        let value = nest.cast(value, dtype);
        nest.output(value, if kind == "scatter" { Source::Table } else { Source::Memory });
        ptx::nest::text(nest)
    };
    shapes.cycle().zip(TYPES.into_iter().chain([U16, U32, U64, F16, BF16])).map(nest).collect()
}

/// Operations on complex numbers, which are loaded and stored as pairs.
fn complex_nest(part: DType) -> String {
    let mut call = Call::default();
    call.nest.ranks = [1, 1];
    let sources = [Source::Memory, Source::Imaginary];
    let given = sources.map(|source| call.nest.input(source, part, true));
    let mut z = given;
    for op in [Unary::Sqrt, Unary::Log, Unary::Exp] {
        z = complex::unary(&mut call, op, z);
    }
    z = complex::binary(&mut call, Binary::Div, z, given);
    let bits = call.nest.reinterpret(z[1], part.bits_type());
    z[1] = call.nest.reinterpret(bits, part);
    z.into_iter().zip(sources).for_each(|(id, source)| call.nest.output(id, source));
    ptx::nest::text(&call.nest)
}

/// Each kernel of the primitives, and between them each kind and size of type.
fn primitives(generation: Generation) -> Vec<String> {
    use {compact::Output, matrices::Step as Matrices, scan::Form, sort::Step as Sort};
    let mut kernels = vec![Kernel::Convolution, Kernel::Search(F64), Kernel::Search(Bool)];
    let sorts = [
        (Sort::ByCounting, I16),
        (Sort::InTile, F16),
        (Sort::InTile, F64),
        (Sort::CountDigits(U32), F32),
        (Sort::CountDigits(U64), I8),
        (Sort::Pass(U32, false), F32),
        (Sort::Pass(U32, true), I64),
        (Sort::Pass(U64, true), BF16),
    ];
    kernels.extend(sorts.map(|(step, dtype)| Kernel::Sort(step, dtype)));
    for form in [Form::Thread, Form::Warp, Form::Tiles] {
        let scans = [(Fold::Sum, [Bool, I64]), (Fold::Sum, [F32; 2]), (Fold::Product, [F64; 2])];
        kernels.extend(scans.map(|(fold, types)| Kernel::Scan(form, fold, types)));
    }
    kernels.extend(
        [Output::Counts, Output::Positions, Output::Values(U8), Output::Values(U64)]
            .map(Kernel::Compact),
    );
    for is_private in [false, true] {
        let forms = [
            (Fold::Sum, I64, true),
            (Fold::Sum, F64, false),
            (Fold::Sum, F32, false),
            (Fold::Max, F32, false),
            (Fold::Product, I32, false),
        ];
        kernels.extend(forms.map(|(fold, dtype, is_counting)| {
            Kernel::Accumulate(accumulate::Form {
                fold,
                dtype,
                position: I32,
                is_counting,
                is_private,
            })
        }));
    }
    kernels.extend(
        fourier::RADICES
            .into_iter()
            .zip([C64, C128].into_iter().cycle())
            .map(|(radix, dtype)| Kernel::Fourier(radix, dtype)),
    );
    for step in [Matrices::Cholesky, Matrices::Eliminate, Matrices::Substitute] {
        kernels.extend([F32, C128].map(|dtype| Kernel::Matrices(step, dtype)));
    }
    kernels.into_iter().map(|kernel| kernel.text(generation)).collect()
}

fn kernels(generation: Generation) -> Vec<String> {
    let mut kernels = [nests(), primitives(generation)].concat();
    kernels.extend([F32, F64].map(complex_nest));
    kernels.extend([F32, F64].map(ptx::matmul::text));
    kernels.push(ptx::COMPACTION.to_owned());
    for dtype in TYPES {
        let exprs = (Unary::ALL.iter().map(|&op| col("x").unary(op)))
            .chain(Binary::ALL.iter().map(|&op| col("x").binary(op, col("y"))))
            .chain(Compare::ALL.iter().map(|&op| col("x").compare(op, col("y"))))
            .chain(TYPES.map(|to| col("x").cast(to)))
            .chain([col("x").select("y", true), col("x") * 3]);
        let (mut builder, outputs) = typed(exprs, dtype);
        assert!(outputs.len() > 45);
        kernels.push(ptx::map(&builder.finish(&outputs).program));

        let folds = [Fold::Sum, Fold::Product, Fold::Min, Fold::Max];
        let (value, mask) = (
            builder.input(Part::values_of("x"), dtype),
            builder.input(Part::values_of("mask"), Bool),
        );
        let terms = folds.map(|fold| builder.term(fold, value, Some(mask)));
        kernels.push(ptx::reduce(&builder.finish(&terms).program, &folds));
    }
    let wide = (0..ptx::MAX_DIRECT_WORDS).fold(lit(0), |sum, index| sum + col(index.to_string()));
    let (builder, outputs) = typed([wide].into_iter(), F32);
    kernels.push(ptx::map(&builder.finish(&outputs).program));
    kernels
}

fn assemble(variable: &str, target: &str, generation: Generation) {
    let Some(ptxas) = std::env::var_os(variable) else {
        // Past the harness, which would hide it.
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("SKIPPED: {variable} is not set\n").as_bytes(),
        );
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    for kernel in kernels(generation) {
        std::fs::write(folder.path().join("k.ptx"), &kernel).unwrap();
        let done = Command::new(&ptxas)
            .args(["-arch", target, "k.ptx"])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    }
}

#[test]
fn kernels_declare_sm_30_and_the_isa_of_cuda_7_5() {
    assert!(
        kernels(Generation::Kepler)
            .iter()
            .all(|kernel| kernel.starts_with(".version 4.3\n.target sm_30\n"))
    );
}

#[test]
fn kernels_assemble_for_kepler() {
    assemble("CUREADY_OLD_PTXAS", "sm_35", Generation::Kepler);
}

#[test]
fn kernels_assemble_for_blackwell() {
    assemble("CUREADY_PTXAS", "sm_120", Generation::Volta);
}
