//! Passes large matrix products to cuBLAS.

#![allow(unsafe_code)]

use cuready_driver::{Context, Cublas, Gemm, Matrix, Precision, Stream};
use cuready_expr::ptx::matmul::{Factor, Product};

use super::array_stream::ArrayStream;
use super::libraries::{Optional, Rejection, check_release};
use super::share::GpuShare;
use crate::DType;
use crate::client::Client;

const CUBLAS: Optional = Optional {
    name: "cuBLAS",
    purpose: "multiplying matrices",
    variable: "CUREADY_CUBLAS",
    sonames: &["13", "12", "11", "10"],
};
/// A smaller product is done by our own kernel in less time than cuBLAS takes to choose one.
const MIN_MULTIPLICATIONS: usize = 1 << 22;

/// Describes a factor as a column-major matrix of `rows` by `columns`. It is `None` if cuBLAS
/// cannot express its strides.
fn matrix(
    start: u64,
    batch: i64,
    [down, along]: [i64; 2],
    [rows, columns]: [usize; 2],
) -> Option<Matrix> {
    let is_transposed = down != 1;
    let (unit, pitch, least) =
        if is_transposed { (along, down, columns) } else { (down, along, rows) };
    let is_readable = unit == 1 && pitch >= least as i64 && batch >= 0;
    is_readable.then_some(Matrix {
        start,
        is_transposed,
        pitch: pitch.try_into().ok()?,
        stride: batch,
    })
}

/// cuBLAS is column-major, and a row-major result is its transpose there. So `(AB)ᵀ = BᵀAᵀ` is
/// computed, with the factors exchanged.
fn gemm(product: &Product) -> Option<Gemm> {
    let ([m, n, k], [left, right]) = (product.sizes, product.factors);
    let factor = |Factor { start, strides: [batch, outer, inner] }, is_first| match is_first {
        true => matrix(start, batch, [outer, inner], [n, k]),
        false => matrix(start, batch, [inner, outer], [k, m]),
    };
    let out = matrix(product.out, (m * n) as i64, [1, n as i64], [n, m])?;
    let [n, m, k, batch] = [n, m, k, product.batch].map(|size| size.try_into().ok());
    let matrices = [factor(right, true)?, factor(left, false)?, out];
    let types = [
        (DType::F16, Precision::Half),
        (DType::BF16, Precision::Brain),
        (DType::F32, Precision::Single),
        (DType::F64, Precision::Double),
    ];
    let (_, precision) = types.into_iter().find(|&(dtype, _)| dtype == product.dtype)?;
    Some(Gemm { precision, sizes: [n?, m?, k?, batch?], matrices })
}

/// A product that is to go to cuBLAS.
pub struct CublasProduct<'a> {
    array_stream: &'a ArrayStream,
    share: &'a GpuShare,
    gemm: Gemm,
}

impl<'a> CublasProduct<'a> {
    /// Returns `None` if our own kernel should do the product: it is small, cuBLAS cannot read its
    /// strides, or no cuBLAS fits.
    pub fn new(
        product: &Product,
        share: &'a GpuShare,
        array_stream: &'a ArrayStream,
        context: &Context,
        client: &Client,
    ) -> Option<Self> {
        let work =
            product.sizes.iter().fold(product.batch, |work, size| work.saturating_mul(*size));
        // 16-bit floats gain only where tensor cores take them.
        let first_major = [(DType::F16, 7), (DType::BF16, 8)]
            .into_iter()
            .find(|&(dtype, _)| dtype == product.dtype);
        let gemm = gemm(product).filter(|_| {
            *share.may_use_cublas.get_or_init(|| CUBLAS.is_allowed())
                && work >= MIN_MULTIPLICATIONS
                && first_major
                    .is_none_or(|(_, first)| share.gpu.info.identity.capability.major() >= first)
        })?;
        let is_open = array_stream.cublas.is_open(&CUBLAS, (share.gpu, client), |path| {
            // SAFETY: the file is named as cuBLAS is, or the user has said that it is one.
            let library = unsafe { Cublas::load(path) }.map_err(Rejection::DoesNotLoad)?;
            let unknown = || {
                Rejection::DoesNotFit("does not report which CUDA release it is from".to_owned())
            };
            check_release(library.toolkit().ok_or_else(unknown)?, share.gpu)?;
            Ok(library.open(context)?)
        });
        is_open.then_some(Self { array_stream, share, gemm })
    }

    /// Enqueues the product, and returns whether that worked.
    ///
    /// # Safety
    /// The product must be a valid [`Command`](crate::command::Command) for the stream's GPU.
    pub unsafe fn enqueue(self, stream: &Stream, client: &Client) -> bool {
        let started = self.array_stream.cublas.call(&CUBLAS, (self.share.gpu, client), |cublas| {
            // SAFETY: the `Gemm` describes the same matrices as the product, which is valid.
            unsafe { cublas.multiply(&self.gemm, stream) }
        });
        started.is_some()
    }
}
