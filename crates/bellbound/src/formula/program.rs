//! Formulas as a list of instructions over a few registers, and their values at a point.

use std::cell::RefCell;

use super::graph::{Graph, Input, Node, NodeId};
use super::operation::choose;
use crate::Error;
use crate::error::Place;
use crate::output::number;

#[derive(Debug, Clone, Copy)]
pub struct Instruction {
    /// The operation, on registers. None of them is `target`.
    pub node: Node<usize>,
    pub target: usize,
}

/// Instructions that compute some results.
#[derive(Debug, Clone)]
pub struct Program {
    pub(super) instructions: Vec<Instruction>,
    /// The register that holds each result at the end.
    pub(super) results: Vec<usize>,
    pub(super) registers: usize,
    places: Vec<Place>,
}

/// Programs with no more registers than this keep them on the stack.
const STACK_REGISTERS: usize = 24;

impl Program {
    pub(super) fn new(graph: &Graph, results: &[NodeId]) -> Self {
        let needed = graph.needed_by(results);
        let position = |id: NodeId| needed.partition_point(|other| *other < id);
        let mut last_use = vec![0; needed.len()];
        for (step, &id) in needed.iter().enumerate() {
            graph.node(id).operands().for_each(|operand| last_use[position(operand)] = step);
        }
        results.iter().for_each(|&result| last_use[position(result)] = usize::MAX);

        // Registers are used again as soon as possible, so that their arrays stay in the cache.
        let (mut instructions, mut free, mut registers) =
            (Vec::<Instruction>::new(), Vec::new(), 0);
        for (step, &id) in needed.iter().enumerate() {
            let target = free.pop().unwrap_or(registers);
            registers = registers.max(target + 1);
            let node = graph.node(id).map(position);
            for operand in node.operands() {
                if last_use[operand] == step {
                    last_use[operand] = usize::MAX;
                    free.push(instructions[operand].target);
                }
            }
            let node = node.map(|operand| instructions[operand].target);
            instructions.push(Instruction { node, target });
        }
        Self {
            results: results.iter().map(|&id| instructions[position(id)].target).collect(),
            places: needed.iter().map(|id| graph.nodes[id.0].1.clone()).collect(),
            instructions,
            registers,
        }
    }

    /// The inputs that the results are computed from.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.instructions.iter().filter_map(|instruction| match instruction.node {
            Node::Input(input) => Some(input),
            _ => None,
        })
    }

    /// Whether it only hands on one input.
    pub fn is_an_input(&self) -> bool {
        matches!(self.instructions[..], [Instruction { node: Node::Input(_), .. }])
    }

    /// The instructions that the results numbered `wanted` need, in order.
    pub(super) fn needed_by(&self, wanted: &[usize]) -> impl Iterator<Item = &Instruction> {
        let mut live = vec![false; self.registers];
        wanted.iter().for_each(|&result| live[self.results[result]] = true);
        let mut needed = Vec::with_capacity(self.instructions.len());
        for instruction in self.instructions.iter().rev() {
            if std::mem::take(&mut live[instruction.target]) {
                instruction.node.operands().for_each(|operand| live[operand] = true);
                needed.push(instruction);
            }
        }
        needed.into_iter().rev()
    }

    /// Writes the results for one value of each input.
    #[inline]
    pub fn at_point(&self, input: impl Fn(Input) -> f64, results: &mut [f64]) {
        thread_local!(static SPILL: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) });
        let mut run = |registers: &mut [f64]| {
            for instruction in &self.instructions {
                registers[instruction.target] = value(instruction.node, registers, &input);
            }
            results.iter_mut().zip(&self.results).for_each(|(out, &from)| *out = registers[from]);
        };
        if self.registers <= STACK_REGISTERS {
            return run(&mut [0.0; STACK_REGISTERS]);
        }
        SPILL.with_borrow_mut(|registers| {
            registers.resize(self.registers.max(registers.len()), 0.0);
            run(registers);
        });
    }

    /// Adds to `error` the operation that spoils a result at this point.
    pub fn explain(&self, error: Error, input: impl Fn(Input) -> f64) -> Error {
        match self.fault(input) {
            Some((cause, place)) => error
                .help(format!("it needs {cause}, at {place}"))
                .help("change the formula, or guard it with `if(condition, a, b)`"),
            None => error,
        }
    }

    /// The operation that first spoils a result at this point, in writing, and its place.
    pub fn fault(&self, input: impl Fn(Input) -> f64) -> Option<(String, &Place)> {
        let mut registers = vec![0.0; self.registers];
        let mut faults: Vec<Option<(String, &Place)>> = vec![None; self.registers];
        for (&Instruction { node, target }, place) in self.instructions.iter().zip(&self.places) {
            registers[target] = value(node, &registers, &input);
            let shown = |register: usize| number(registers[register]);
            faults[target] = match node {
                _ if registers[target].is_finite() => None,
                Node::If(condition, yes, no) if faults[condition].is_none() => {
                    faults[if registers[condition] != 0.0 { yes } else { no }].clone()
                }
                _ if let Some(cause) = node.operands().find_map(|a| faults[a].clone()) => {
                    Some(cause)
                }
                Node::Unary(operation, a) => Some((operation.written(&shown(a)), place)),
                Node::Binary(operation, a, b) => {
                    Some((operation.written(&shown(a), &shown(b)), place))
                }
                _ => Some((shown(target), place)),
            };
        }
        self.results.iter().find_map(|&register| faults[register].take())
    }
}

#[inline(always)]
fn value(node: Node<usize>, registers: &[f64], input: &impl Fn(Input) -> f64) -> f64 {
    match node {
        Node::Constant(bits) => f64::from_bits(bits),
        Node::Input(which) => input(which),
        Node::Unary(operation, a) => operation.with(registers[a]),
        Node::Binary(operation, a, b) => operation.with((registers[a], registers[b])),
        Node::If(condition, yes, no) => choose(registers[condition], registers[yes], registers[no]),
    }
}
