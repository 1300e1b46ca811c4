//! Takes a reduction once where a function asks for it twice, as `mean` and then `std` do.

use super::node::{Node, Source};

/// A reduction is compared with this many before it, which keeps time linear.
const REMEMBERED: usize = 8;

/// Has the readers of each reduction that repeats an earlier one read the earlier one.
pub(super) fn share_reductions(nodes: &mut [Node]) {
    if nodes.iter().filter(|node| node.reduce.is_some()).count() < 2 {
        return;
    }
    // For each op so far, the one that its readers should read.
    let mut originals: Vec<usize> = Vec::with_capacity(nodes.len());
    let mut reductions: Vec<usize> = vec![];
    for index in 0..nodes.len() {
        for arg in &mut nodes[index].args {
            if let Source::Node(operand) = &mut arg.source {
                *operand = originals[*operand];
            }
        }
        let mut original = index;
        if nodes[index].reduce.is_some() {
            let mut recent = reductions.iter().rev().take(REMEMBERED);
            match recent.find(|&&earlier| are_same(&nodes[earlier], &nodes[index])) {
                Some(&earlier) => original = earlier,
                None => reductions.push(index),
            }
        }
        originals.push(original);
    }
}

/// Whether two ops compute the same result, whatever their names.
fn are_same(a: &Node, b: &Node) -> bool {
    a.args == b.args
        && a.device == b.device
        && a.shape == b.shape
        && a.program == b.program
        && a.result == b.result
        && a.reduce == b.reduce
}
