//! The instructions at which threads wait for each other. Before Volta a warp runs in step, and its
//! instructions take no mask.

use cuready_expr::DType::{U32, U64};
use cuready_expr::ptx::Generation;
use cuready_expr::ptx::writer::{Code, Register};

use super::{emit, put};
use crate::ir::Wait;

/// The variable that `grid_barrier.ptx` counts in.
pub const GRID_COUNTER: &str = ".global .align 4 .u32 arrivals;\n";

pub fn wait<'a>(code: &'a Code, wait: Wait, operands: &[Register<'a>]) -> Option<Register<'a>> {
    let is_volta = code.generation == Generation::Volta;
    let in_warp = |name, rest, first: String| match is_volta {
        true => emit!(code, U32, name, "sync", rest; "{first}, {}", operands[0]),
        false => emit!(code, U32, name, rest; "{first}"),
    };
    match wait {
        Wait::Block => code.barrier(),
        Wait::Grid => {
            let barrier = if is_volta { "barrier.sync 0" } else { "bar.sync 0" };
            code.paste(include_str!("grid_barrier.ptx"), &[("$barrier", &barrier)]);
        }
        Wait::Warp if is_volta => put!(code, "bar.warp.sync {};", operands[0]),
        Wait::Warp => put!(code, "membar.cta;"),
        Wait::BlockCount => {
            return Some(emit!(code, U32, "bar.red.popc.u32"; "0, {}", operands[0]));
        }
        Wait::Ballot => {
            return Some(in_warp("vote", "ballot.b32", operands[1].to_string()) & operands[0]);
        }
        Wait::ActiveLanes if is_volta => {
            let lanes = code.register(U32);
            put!(code, "activemask.b32 {lanes};");
            return Some(lanes);
        }
        Wait::ActiveLanes => {
            let always = emit!(code, cuready_expr::DType::Bool, "setp.eq.u32"; "0, 0");
            return Some(in_warp("vote", "ballot.b32", always.to_string()));
        }
        Wait::Shuffle => {
            let shuffle =
                |word: Register| in_warp("shfl", "idx.b32", format!("{word}, {}, 31", operands[2]));
            if operands[1].dtype == U32 {
                return Some(shuffle(operands[1]));
            }
            let [low, high] = operands[1].halves().map(shuffle);
            return Some(emit!(code, U64, "mov.b64"; "{{{low}, {high}}}"));
        }
    }
    None
}
