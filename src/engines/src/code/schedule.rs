//! Lays out one routine: its effects in order, each after the pure operations that it needs.

use super::graph::{Kind, Node, Reg};
use foldhash::HashMap;

/// In the result, an argument is the position of an earlier node.
pub(super) fn schedule(nodes: &[Node], effects: &[Reg]) -> Vec<Node> {
    let (mut steps, mut bound) = (Vec::new(), HashMap::<Reg, Reg>::default());
    let mut positions = HashMap::<Reg, Reg>::default();
    // What a branch computes is forgotten at its end.
    let (mut computed, mut branches) = (Vec::new(), Vec::new());
    for &effect in effects {
        let Node { kind, args, .. } = &nodes[effect.0 as usize];
        if *kind == Kind::Bind {
            bound.insert(args[0], args[1]);
            continue;
        }
        let resolve = |&reg: &Reg| {
            std::iter::successors(Some(reg), |reg| bound.get(reg).copied()).last().unwrap_or(reg)
        };
        // A chain of operations may be too long for recursion.
        let mut wanted = vec![effect];
        while let Some(&reg) = wanted.last() {
            let node = &nodes[reg.0 as usize];
            let args = node.args.iter().map(resolve);
            if let Some(missing) = args.clone().find(|arg| !positions.contains_key(arg)) {
                assert!(nodes[missing.0 as usize].is_pure, "a routine uses a value that it lacks");
                wanted.push(missing);
                continue;
            }
            steps.push(Node { args: args.map(|arg| positions[&arg]).collect(), ..*node });
            positions.insert(reg, Reg(steps.len() as u32 - 1));
            computed.extend(wanted.pop());
        }
        match kind {
            Kind::If => branches.push(computed.len()),
            Kind::EndIf => {
                let start = branches.pop().expect("the branch has begun");
                computed.drain(start..).for_each(|reg| _ = positions.remove(&reg));
            }
            _ => {}
        }
    }
    steps
}
