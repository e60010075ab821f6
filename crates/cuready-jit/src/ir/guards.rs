//! Settles the comparisons that earlier branches have decided. After `if 0 < i < n - 1`, neither
//! `a[i - 1]` nor `a[i + 1]` needs a check against `n`, or a test for a negative index.

use std::collections::HashMap;

use cuready_expr::{Binary, Compare, DType};

use super::{Bounds, Exit, Id, Kernel, Op};

/// A value plus a constant. Without the value it is the constant alone.
type Sum = (Option<Id>, i128);

/// For pairs of values, the most by which the first exceeds the second. `None` stands for 0.
#[derive(Clone, Default)]
struct Facts(HashMap<(Option<Id>, Option<Id>), i128>);

/// Each block has a copy of its facts, so their number is limited.
const MAX_FACTS: usize = 200;

impl Facts {
    fn add_less(&mut self, (a, a_plus): Sum, (b, b_plus): Sum) {
        if self.0.len() < MAX_FACTS {
            let most = self.0.entry((a, b)).or_insert(i128::MAX);
            *most = (b_plus - a_plus - 1).min(*most);
        }
    }

    fn proves_less(&self, kernel: &Kernel, (a, a_plus): Sum, (b, b_plus): Sum) -> bool {
        let bounds = |id: Option<Id>| id.map_or(Bounds::new(0, 0), |id| kernel[id].bounds);
        let by_bounds = if a == b { 0 } else { bounds(a).high - bounds(b).low };
        self.0.get(&(a, b)).map_or(by_bounds, |&most| by_bounds.min(most)) < b_plus - a_plus
    }

    /// Keeps what also holds on another path.
    fn meet(&mut self, other: &Self) {
        self.0.retain(|pair, most| {
            other.0.get(pair).map(|&theirs| *most = theirs.max(*most)).is_some()
        });
    }
}

/// An ordering of two integers, as `low < high` or its opposite.
struct Less {
    low: Sum,
    high: Sum,
    is_negated: bool,
    /// Whether it is the check of an index, where a negative `low` counts as huge.
    is_check: bool,
}

const MINUS_ONE: Sum = (None, -1);

impl Kernel {
    fn as_sum(&self, id: Id) -> Sum {
        let (operands, dtype) = (&self[id].operands, self[id].dtype);
        match self[id].op {
            Op::Constant(_) => (None, self[id].bounds.low),
            Op::Cast
                if self[operands[0]].dtype.is_integer() && self[operands[0]].bounds.fits(dtype) =>
            {
                self.as_sum(operands[0])
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub)) => {
                let never_wraps =
                    Bounds::after(op, self[operands[0]].bounds, self[operands[1]].bounds)
                        .is_some_and(|exact| exact.fits(dtype));
                match self[operands[1]].op {
                    Op::Constant(_) if never_wraps => {
                        let ((base, plus), more) =
                            (self.as_sum(operands[0]), self[operands[1]].bounds.low);
                        (base, if op == Binary::Add { plus + more } else { plus - more })
                    }
                    _ => (Some(id), 0),
                }
            }
            _ => (Some(id), 0),
        }
    }

    fn as_less(&self, condition: Id) -> Option<Less> {
        let (Op::Compare(op), &[a, b]) = (self[condition].op, &self[condition].operands[..]) else {
            return None;
        };
        let (low, high) = match op {
            Compare::Lt | Compare::Ge if self[a].dtype.is_integer() => (a, b),
            Compare::Gt | Compare::Le if self[a].dtype.is_integer() => (b, a),
            _ => return None,
        };
        let signed = self[low]
            .operands
            .first()
            .filter(|&&source| self[low].op == Op::Cast && self[source].dtype == DType::I64);
        let index =
            signed.filter(|_| self[low].dtype == DType::U64 && self[high].bounds.fits(DType::I64));
        let is_negated = matches!(op, Compare::Ge | Compare::Le);
        Some(Less {
            low: self.as_sum(*index.unwrap_or(&low)),
            high: self.as_sum(high),
            is_negated,
            is_check: index.is_some(),
        })
    }

    fn decide(&self, facts: &Facts, less: &Less) -> Option<bool> {
        let &Less { low, high, is_negated, is_check } = less;
        if facts.proves_less(self, low, high)
            && (!is_check || facts.proves_less(self, MINUS_ONE, low))
        {
            return Some(!is_negated);
        }
        facts.proves_less(self, high, (low.0, low.1 + 1)).then_some(is_negated)
    }

    /// The blocks must be in order. Each of `counters` is a loop's counter and a value that it is below.
    pub fn settle_comparisons(&mut self, counters: &HashMap<Id, Id>) {
        let mut at_start: Vec<Option<Facts>> = vec![None; self.blocks.len()];
        at_start[0] = Some(Facts::default());
        for index in 0..self.blocks.len() {
            let Some(mut facts) = at_start[index].take() else { continue };
            for parameter in &self.blocks[index].parameters {
                counters
                    .get(parameter)
                    .into_iter()
                    .for_each(|&stop| facts.add_less((Some(*parameter), 0), self.as_sum(stop)));
            }
            for id in std::mem::take(&mut self.blocks[index].instructions) {
                match self.as_less(id).and_then(|less| self.decide(&facts, &less)) {
                    Some(outcome) => {
                        let instruction = &mut self.instructions[id.0];
                        (instruction.op, instruction.operands) =
                            (Op::Constant(outcome.into()), Vec::new());
                        instruction.bounds = Bounds::new(outcome, outcome);
                    }
                    None => self.blocks[index].instructions.push(id),
                }
            }
            let mut condition = None;
            if let Exit::Branch(tested, [yes, no]) = self.blocks[index].exit {
                match self[tested].op {
                    Op::Constant(bits) => {
                        self.blocks[index].exit =
                            Exit::Jump(if bits == 0 { no } else { yes }, Vec::new())
                    }
                    _ => condition = self.as_less(tested),
                }
            }
            // A jump back to a loop's top brings nothing new: facts about the values from before the
            // loop stay true, and there are none yet about those that it makes.
            for (place, &target) in self.blocks[index]
                .exit
                .targets()
                .iter()
                .enumerate()
                .filter(|&(_, &target)| target > index)
            {
                let mut facts = facts.clone();
                match condition {
                    Some(Less { low, high, is_negated, is_check })
                        if is_negated == (place == 1) =>
                    {
                        facts.add_less(low, high);
                        if is_check {
                            facts.add_less(MINUS_ONE, low);
                        }
                    }
                    Some(Less { low, high, is_check: false, .. }) => {
                        facts.add_less(high, (low.0, low.1 + 1))
                    }
                    _ => {}
                }
                match &mut at_start[target] {
                    Some(known) => known.meet(&facts),
                    unknown => *unknown = Some(facts),
                }
            }
        }
    }
}
