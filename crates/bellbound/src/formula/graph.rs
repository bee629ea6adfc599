//! The graph of operations that all of a problem's formulas share.

use std::collections::HashMap;

use super::operation::{Binary, Unary};
use crate::error::Place;

/// A formula, or a part of one. A node comes after all that it is computed from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) usize);

/// A number that a formula is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    /// A state variable.
    State(usize),
    /// An action variable.
    Action(usize),
    /// A name that the problem does not declare: a log's column, or the stage `t`.
    Free(usize),
}

/// An operation on operands of type `T`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node<T> {
    /// The bits of a number.
    Constant(u64),
    Input(Input),
    Unary(Unary, T),
    Binary(Binary, T, T),
    If(T, T, T),
}

impl<T: Copy> Node<T> {
    pub fn operands(self) -> impl Iterator<Item = T> {
        let operands = match self {
            Self::Constant(_) | Self::Input(_) => [None; 3],
            Self::Unary(_, a) => [Some(a), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::If(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        operands.into_iter().flatten()
    }

    pub fn map<U>(self, f: impl Fn(T) -> U) -> Node<U> {
        match self {
            Self::Constant(bits) => Node::Constant(bits),
            Self::Input(input) => Node::Input(input),
            Self::Unary(operation, a) => Node::Unary(operation, f(a)),
            Self::Binary(operation, a, b) => Node::Binary(operation, f(a), f(b)),
            Self::If(a, b, c) => Node::If(f(a), f(b), f(c)),
        }
    }
}

/// Whole powers up to this one become products, which are many times faster than `powf`.
const GREATEST_UNROLLED_POWER: f64 = 16.0;

#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// Each node, with the place where it was first written.
    pub nodes: Vec<(Node<NodeId>, Place)>,
    known: HashMap<Node<NodeId>, NodeId>,
}

impl Graph {
    pub fn node(&self, id: NodeId) -> Node<NodeId> {
        self.nodes[id.0].0
    }

    pub fn value(&self, id: NodeId) -> Option<f64> {
        match self.node(id) {
            Node::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub fn constant(&mut self, value: f64, place: &Place) -> NodeId {
        self.add(Node::Constant(value.to_bits()), place)
    }

    /// The node for an operation, folded if its operands are constant. A result that is not
    /// finite stays an operation, so that an error can say what went wrong.
    pub fn add(&mut self, node: Node<NodeId>, place: &Place) -> NodeId {
        let folded = match node.map(|operand| self.value(operand)) {
            Node::Unary(operation, Some(a)) => operation.with(a),
            Node::Binary(operation, Some(a), Some(b)) => operation.with((a, b)),
            _ => f64::NAN,
        };
        if folded.is_finite() {
            return self.constant(folded, place);
        }
        match node {
            Node::If(condition, yes, no) if let Some(holds) = self.value(condition) => {
                if holds != 0.0 { yes } else { no }
            }
            Node::Binary(Binary::Multiply, a, b) if a == b => {
                self.add(Node::Unary(Unary::Square, a), place)
            }
            Node::Binary(Binary::Power, base, exponent)
                if let Some(power) = self.value(exponent)
                    && power.fract() == 0.0
                    && (1.0..=GREATEST_UNROLLED_POWER).contains(&power.abs()) =>
            {
                let product = self.whole_power(base, power.abs() as u32, place);
                if power > 0.0 {
                    return product;
                }
                let one = self.constant(1.0, place);
                self.add(Node::Binary(Binary::Divide, one, product), place)
            }
            _ => *self.known.entry(node).or_insert_with(|| {
                self.nodes.push((node, place.clone()));
                NodeId(self.nodes.len() - 1)
            }),
        }
    }

    fn whole_power(&mut self, base: NodeId, power: u32, place: &Place) -> NodeId {
        let node = match power {
            1 => return base,
            _ if power % 2 == 1 => {
                Node::Binary(Binary::Multiply, self.whole_power(base, power - 1, place), base)
            }
            _ => Node::Unary(Unary::Square, self.whole_power(base, power / 2, place)),
        };
        self.add(node, place)
    }

    /// The nodes that `results` are computed from, themselves included, in order.
    pub fn needed_by(&self, results: &[NodeId]) -> Vec<NodeId> {
        let mut needed = std::collections::BTreeSet::new();
        let mut pending = results.to_vec();
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(self.node(id).operands());
            }
        }
        needed.into_iter().collect()
    }
}
