//! Finds which blocks and values a kernel needs.

use std::collections::{BTreeSet, HashMap};

use super::{Block, BlockId, Exit, Id, Kernel, Op};

impl Kernel {
    /// The blocks that can be reached from one, each after all those that must run before it.
    pub fn reachable_from(&self, first: BlockId) -> Vec<BlockId> {
        let mut is_seen = vec![false; self.blocks.len()];
        let (mut path, mut finished) = (vec![first], Vec::new());
        is_seen[first] = true;
        while let Some(&block) = path.last() {
            match self.blocks[block].exit.targets().iter().rev().find(|&&next| !is_seen[next]) {
                Some(&next) => {
                    is_seen[next] = true;
                    path.push(next);
                }
                None => finished.extend(path.pop()),
            }
        }
        finished.reverse();
        finished
    }

    /// Drops the blocks that cannot be reached, and puts the others in order.
    fn order_blocks(&mut self) {
        let order = self.reachable_from(0);
        let places: HashMap<_, _> = order.iter().copied().zip(0..).collect();
        self.blocks = order.iter().map(|&block| std::mem::take(&mut self.blocks[block])).collect();
        for block in &mut self.blocks {
            match &mut block.exit {
                Exit::Return | Exit::Fail => {}
                Exit::Jump(target, _) => *target = places[target],
                Exit::Branch(_, targets) => *targets = targets.map(|target| places[&target]),
            }
        }
    }

    /// Removes everything that no effect or branch depends on.
    pub fn remove_unused(&mut self) {
        self.order_blocks();
        let (mut supplied, mut wanted) = (HashMap::<Id, Vec<Id>>::new(), Vec::<Id>::new());
        for Block { instructions, exit, .. } in &self.blocks {
            let effects = instructions.iter().filter(|&&id| self[id].op.has_effect());
            wanted.extend(effects.flat_map(|&id| &self[id].operands));
            match exit {
                Exit::Jump(target, arguments) => {
                    for (&parameter, &argument) in
                        self.blocks[*target].parameters.iter().zip(arguments)
                    {
                        supplied.entry(parameter).or_default().push(argument);
                    }
                }
                _ => wanted.extend(exit.operands()),
            }
        }
        let mut is_used = vec![false; self.instructions.len()];
        while let Some(id) = wanted.pop() {
            if !std::mem::replace(&mut is_used[id.0], true) {
                wanted.extend(
                    self[id].operands.iter().chain(supplied.get(&id).into_iter().flatten()),
                );
            }
        }
        let parameters: Vec<_> = self.blocks.iter().map(|block| block.parameters.clone()).collect();
        for block in &mut self.blocks {
            block.parameters.retain(|id| is_used[id.0]);
            block
                .instructions
                .retain(|id| is_used[id.0] || self.instructions[id.0].op.has_effect());
            if let Exit::Jump(target, arguments) = &mut block.exit {
                let mut is_kept = parameters[*target].iter().map(|id| is_used[id.0]);
                arguments.retain(|_| is_kept.next() == Some(true));
            }
        }
        self.is_used = is_used;
    }

    /// For each [wait](Op::Wait), the values from before it that are used after it.
    pub fn kept_across_waits(&self) -> HashMap<Id, BTreeSet<Id>> {
        let (mut at_start, mut kept) = (vec![BTreeSet::new(); self.blocks.len()], HashMap::new());
        let needs_keeping = |id: &&Id| !self[**id].op.is_ambient();
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (index, block) in self.blocks.iter().enumerate().rev() {
                let later = block.exit.targets().iter().flat_map(|&target| &at_start[target]);
                let mut live: BTreeSet<Id> =
                    later.chain(block.exit.operands()).filter(needs_keeping).copied().collect();
                for &id in block.instructions.iter().rev() {
                    live.remove(&id);
                    if matches!(self[id].op, Op::Wait(..)) {
                        kept.insert(id, live.clone());
                    }
                    live.extend(self[id].operands.iter().filter(needs_keeping));
                }
                live.retain(|id| !block.parameters.contains(id));
                has_changed |= live != at_start[index];
                at_start[index] = live;
            }
        }
        kept
    }
}
