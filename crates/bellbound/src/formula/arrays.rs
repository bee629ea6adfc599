//! Running a program over many points: over a mesh by broadcasting, and over columns.

use std::cell::RefCell;

use super::graph::{Input, Node};
use super::operation::{WithBinary, WithUnary, choose};
use super::program::Program;

/// Rows computed at a time, few enough for all registers to stay in the first-level cache.
const BLOCK: usize = 512;

/// Where one input's values are, row by row.
#[derive(Debug, Clone, Copy)]
pub enum Column<'a> {
    /// The same in every row.
    Fixed(f64),
    /// At every `stride`th place of `values`.
    Strided {
        /// The values, from that of the first row.
        values: &'a [f64],
        /// The distance from one row's value to the next.
        stride: usize,
    },
}

/// A subterm's values over just the axes that it changes along.
#[derive(Debug, Default)]
struct Array {
    /// A bit for each of those axes. Only axes of two or more points are counted.
    axes: u64,
    values: Vec<f64>,
}

#[derive(Debug, Default)]
struct Workspace {
    registers: Vec<Array>,
    /// Operands spread over the axes of their result.
    spread: [Vec<f64>; 3],
}

thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::default());

impl Array {
    /// Appends the values over `axes`, which include this array's, of a mesh of `shape`.
    fn spread_into(&self, axes: u64, shape: &[usize], out: &mut Vec<f64>) {
        fn repeat(values: &[f64], own: u64, axes: u64, shape: &[usize], out: &mut Vec<f64>) {
            if own == axes {
                return out.extend_from_slice(values);
            }
            let (axis, rest) = (axes.trailing_zeros() as usize, axes & (axes - 1));
            if own & !rest == 0 {
                let start = out.len();
                repeat(values, own, rest, shape, out);
                let once = start..out.len();
                (1..shape[axis]).for_each(|_| out.extend_from_within(once.clone()));
            } else {
                for part in values.chunks_exact(values.len() / shape[axis]) {
                    match part {
                        [value] => out.resize(out.len() + size(rest, shape), *value),
                        _ => repeat(part, own & rest, rest, shape, out),
                    }
                }
            }
        }
        match self.values[..] {
            [value] => out.resize(out.len() + size(axes, shape), value),
            _ => repeat(&self.values, self.axes, axes, shape, out),
        }
    }

    fn over<'a>(&'a self, axes: u64, shape: &[usize], spare: &'a mut Vec<f64>) -> &'a [f64] {
        if self.axes == axes {
            return &self.values;
        }
        spare.clear();
        self.spread_into(axes, shape, spare);
        spare
    }

    /// As [`Self::over`], but a single value stays single.
    fn operand<'a>(&'a self, axes: u64, shape: &[usize], spare: &'a mut Vec<f64>) -> &'a [f64] {
        if self.axes == 0 { &self.values } else { self.over(axes, shape, spare) }
    }
}

fn size(axes: u64, shape: &[usize]) -> usize {
    shape.iter().enumerate().filter(|(axis, _)| axes >> axis & 1 == 1).map(|(_, n)| n).product()
}

impl WithUnary<()> for (&[f64], &mut Vec<f64>) {
    fn run(self, f: impl Fn(f64) -> f64) {
        self.1.extend(self.0.iter().map(|&x| f(x)));
    }
}

impl WithBinary<()> for (&[f64], &[f64], &mut Vec<f64>) {
    fn run(self, f: impl Fn(f64, f64) -> f64) {
        match self {
            (&[a], b, out) => out.extend(b.iter().map(|&b| f(a, b))),
            (a, &[b], out) => out.extend(a.iter().map(|&a| f(a, b))),
            (a, b, out) => out.extend(a.iter().zip(b).map(|(&a, &b)| f(a, b))),
        }
    }
}

impl Workspace {
    /// Runs one instruction. `load` appends an input's values, and returns their axes.
    fn step(
        &mut self,
        node: Node<usize>,
        target: usize,
        shape: &[usize],
        load: impl Fn(Input, &mut Vec<f64>) -> u64,
    ) {
        let mut values = std::mem::take(&mut self.registers[target].values);
        values.clear();
        let (registers, [first, second, third]) = (&self.registers, &mut self.spread);
        let mut axes = node.operands().fold(0, |axes, operand| axes | registers[operand].axes);
        match node.map(|operand| &registers[operand]) {
            Node::Constant(bits) => values.push(f64::from_bits(bits)),
            Node::Input(input) => axes = load(input, &mut values),
            Node::Unary(operation, a) => operation.with((&a.values[..], &mut values)),
            Node::Binary(operation, a, b) => {
                let (a, b) = (a.operand(axes, shape, first), b.operand(axes, shape, second));
                operation.with((a, b, &mut values));
            }
            Node::If(condition, yes, no) => {
                let branches =
                    yes.over(axes, shape, first).iter().zip(no.over(axes, shape, second));
                let cases = condition.over(axes, shape, third).iter().zip(branches);
                values.extend(cases.map(|(&condition, (&yes, &no))| choose(condition, yes, no)));
            }
        }
        self.registers[target] = Array { axes, values };
    }
}

impl Program {
    fn with_workspace(&self, work: impl FnOnce(&mut Workspace)) {
        WORKSPACE.with_borrow_mut(|workspace| {
            let registers = self.registers.max(workspace.registers.len());
            workspace.registers.resize_with(registers, Array::default);
            work(workspace);
        });
    }

    /// Computes the results numbered `wanted` over the product of the states' coordinates in
    /// `mesh`, last axis fastest, and hands each to `take` with its position in `wanted`.
    pub fn on_mesh(
        &self,
        wanted: &[usize],
        mesh: &[&[f64]],
        action: &[f64],
        mut take: impl FnMut(usize, &[f64]),
    ) {
        if mesh.iter().any(|axis| axis.is_empty()) {
            return;
        }
        let shape: Vec<usize> = mesh.iter().map(|axis| axis.len()).filter(|&n| n > 1).collect();
        let load = |input, values: &mut Vec<f64>| match input {
            Input::State(state) => {
                values.extend_from_slice(mesh[state]);
                let axis = mesh[..state].iter().filter(|axis| axis.len() > 1).count();
                u64::from(mesh[state].len() > 1) << axis
            }
            Input::Action(variable) => {
                values.push(action[variable]);
                0
            }
            Input::Free(_) => {
                values.push(f64::NAN);
                0
            }
        };
        self.with_workspace(|workspace| {
            for instruction in self.needed_by(wanted) {
                workspace.step(instruction.node, instruction.target, &shape, load);
            }
            for (position, &result) in wanted.iter().enumerate() {
                let array = &workspace.registers[self.results[result]];
                take(
                    position,
                    array.over((1 << shape.len()) - 1, &shape, &mut workspace.spread[0]),
                );
            }
        });
    }

    /// Fills `out` with the results for one row of the columns after another.
    pub fn on_columns<'a>(&self, column: impl Fn(Input) -> Column<'a>, out: &mut [f64]) {
        let width = self.results.len();
        self.with_workspace(|workspace| {
            for (block, out) in out.chunks_mut(BLOCK * width).enumerate() {
                let rows = out.len() / width;
                let load = |input, loaded: &mut Vec<f64>| match column(input) {
                    Column::Fixed(value) => {
                        loaded.push(value);
                        0
                    }
                    Column::Strided { values, stride } => {
                        loaded.extend((0..rows).map(|row| values[(block * BLOCK + row) * stride]));
                        1
                    }
                };
                for instruction in &self.instructions {
                    workspace.step(instruction.node, instruction.target, &[rows], load);
                }
                for (result, &register) in self.results.iter().enumerate() {
                    let array = &workspace.registers[register];
                    let values = array.over(1, &[rows], &mut workspace.spread[0]);
                    out.chunks_exact_mut(width).zip(values).for_each(|(row, &v)| row[result] = v);
                }
            }
        });
    }
}
