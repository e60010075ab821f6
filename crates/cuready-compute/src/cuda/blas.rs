//! Finds a cuBLAS that fits the GPU, and gives it the products that are worth it.

use std::env;
use std::path::PathBuf;
use std::sync::Mutex;

use cuready_driver::{Blas, Context, Cublas, Gemm, Matrix, Stream};
use cuready_expr::ptx::matmul::{Factor, Product};

use super::{Visitor, diagnosis};
use crate::sync::locked;
use crate::{DType, toolkit};

/// `0`, or the only library to try.
const VARIABLE: &str = "CUREADY_CUBLAS";
const SONAMES: [&str; 4] = ["13", "12", "11", "10"];
/// Below this many multiplications ours is done sooner than cuBLAS chooses a kernel.
const WORTHWHILE: usize = 1 << 22;

/// `None` if there is none, or once it has failed.
pub type Library = Option<Blas>;

/// The factor as a matrix of `rows` by `columns` in Fortran's order, if cuBLAS can read it.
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

/// A result in C's order is its transpose in Fortran's, so the factors change places.
fn gemm(product: &Product) -> Option<Gemm> {
    let ([m, n, k], [left, right]) = (product.sizes, product.factors);
    let factor = |Factor { start, strides: [batch, outer, inner] }, is_first| match is_first {
        true => matrix(start, batch, [outer, inner], [n, k]),
        false => matrix(start, batch, [inner, outer], [k, m]),
    };
    let out = matrix(product.out, (m * n) as i64, [1, n as i64], [n, m])?;
    let [n, m, k, batch] = [n, m, k, product.batch].map(|it| it.try_into().ok());
    let matrices = [factor(right, true)?, factor(left, false)?, out];
    Some(Gemm { is_double: product.dtype == DType::F64, sizes: [n?, m?, k?, batch?], matrices })
}

impl Visitor<'_> {
    /// A wheel's copy comes first, because a framework that is imported later expects that one.
    fn find_blas(self, context: &Context) -> Library {
        let (capability, newest) = (self.gpu.identity.capability, self.gpu.driver.cuda_version);
        let paths = toolkit::files("libcublas", self.runtime.library_folders().iter().cloned())
            .chain(toolkit::sonames("libcublas", &SONAMES))
            .chain(toolkit::files("libcublas", toolkit::folders()));
        let mut unsuited = Vec::new();
        let named = env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from);
        for path in named.clone().map_or_else(|| paths.collect(), |it| vec![it]) {
            let library = match Cublas::load(path.as_os_str()) {
                Ok(library) => library,
                Err(message) => {
                    unsuited.extend(
                        named.iter().map(|it| format!("{} does not load: {message}", it.display())),
                    );
                    continue;
                }
            };
            let problem = match library.toolkit() {
                None => "does not say which CUDA it is from".to_owned(),
                Some(it) if it.major > newest.major => {
                    format!("is from CUDA {it}, and the driver runs {newest}")
                }
                Some(it) if !toolkit::builds_for(it, capability) => {
                    format!("is from CUDA {it}, which lacks {capability}")
                }
                Some(_) => match library.open(context) {
                    Ok(blas) => return Some(blas),
                    Err(error) => format!("does not start: {error}"),
                },
            };
            unsuited.push(format!("{} {problem}", path.display()));
        }
        if !unsuited.is_empty() {
            self.runtime.report(diagnosis::without_blas(self.gpu, unsuited));
        }
        None
    }

    pub(super) fn blas_for(
        self,
        product: &Product,
        context: &Context,
    ) -> Option<(&'static Mutex<Library>, Gemm)> {
        let work = product.sizes.iter().fold(product.batch, |all, it| all.saturating_mul(*it));
        let is_wanted = || env::var_os(VARIABLE).is_none_or(|it| it != "0");
        let gemm = gemm(product)
            .filter(|_| *self.share.wants_blas.get_or_init(is_wanted) && work >= WORTHWHILE)?;
        let library = self.station.blas.get_or_init(|| Mutex::new(self.find_blas(context)));
        locked(library).is_some().then_some((library, gemm))
    }

    /// Says whether cuBLAS has taken the product.
    pub(super) fn multiply(self, product: &Product, stream: &Stream, context: &Context) -> bool {
        let Some((library, gemm)) = self.blas_for(product, context) else { return false };
        let mut library = locked(library);
        // SAFETY: the product's addresses are those of arrays on this device.
        #[allow(unsafe_code)]
        let started = library.as_mut().map(|blas| unsafe { blas.multiply(&gemm, stream) });
        if let Some(Err(error)) = started {
            self.runtime.report(diagnosis::without_blas(self.gpu, vec![error.to_string()]));
            *library = None;
        }
        library.is_some()
    }
}
