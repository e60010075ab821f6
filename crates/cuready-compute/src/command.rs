//! The work on arrays that a back end is asked to run.

use std::sync::Arc;

use cuready_driver::Function;
use cuready_expr::Call;
use cuready_expr::ptx::matmul::Product;
use cuready_expr::ptx::primitives::Launch;

use crate::Result;
use crate::parallel::Poll;

/// One kernel's worth of work, with bare addresses for its operands.
///
/// A command is *valid* for a back end if all of these hold. Running one is `unsafe` because
/// nothing in the command itself can show that they do.
///
/// - Every address that it reads or writes is aligned for its type, and lies in memory of that
///   back end that stays allocated until the work is done.
/// - Each output, other than a scatter's, has a different address for each element.
/// - No input overlaps an output, except by reading each element just before overwriting it.
/// - No other work on that memory runs at the same time.
pub enum Command {
    /// A loop nest, and the address of the scratch memory that it needs on a GPU.
    Loops(Call, u64),
    Product(Product),
    /// A kernel of a sort, a scan or the like. It is valid only for a GPU.
    Primitive(Launch),
    /// A kernel of the user's. It is valid only for the GPU that it is loaded on. What it does with
    /// its arguments cannot be checked: it is trusted as a shared library is.
    User(UserLaunch),
    /// Sets the bytes at an address to zero. It is valid only for a GPU.
    Clear(u64, usize),
    /// The host's way to do a primitive. It is valid only for the host.
    OnHost(Box<dyn Fn(Poll) -> Result<()> + Send + Sync>),
}

/// A user's kernel that is loaded on one GPU, where it stays.
#[derive(Clone)]
pub struct UserKernel {
    pub function: Function<'static>,
    /// The most threads that a block of it can have.
    pub max_threads: u32,
    /// What errors call it.
    pub label: Arc<str>,
}

pub struct UserLaunch {
    pub kernel: UserKernel,
    pub sizes: cuready_driver::Launch,
    /// Whether all the blocks must run at once.
    pub is_cooperative: bool,
    pub words: Vec<u64>,
    /// The word at which each argument starts.
    pub starts: Vec<usize>,
}
