//! Interval arithmetic, rounded outward.
//!
//! An enclosure holds every finite value that the formula takes in a box, whether it is computed
//! exactly or in floating point. Points where the formula has no finite value are left out.

use std::cell::RefCell;
use std::f64::consts::{FRAC_PI_2, PI, TAU};

use control_core::Interval;

use super::graph::{Input, Node};
use super::operation::{Binary, Unary};
use super::program::Program;

/// The relative error allowed to the platform's `sin`, `exp` and so on. They keep within a few
/// units in the last place, and this is at least sixteen.
const LIBRARY_ERROR: f64 = 16.0 * f64::EPSILON;
const NON_NEGATIVE: Interval = Interval::new(0.0, f64::INFINITY);
const UNIT: Interval = Interval::new(-1.0, 1.0);

impl Program {
    /// Writes an enclosure of each result, given one of each input.
    pub fn on_box(&self, input: impl Fn(Input) -> Interval, results: &mut [Interval]) {
        thread_local!(static REGISTERS: RefCell<Vec<Interval>> = const { RefCell::new(Vec::new()) });
        REGISTERS.with_borrow_mut(|registers| {
            registers.resize(self.registers.max(registers.len()), Interval::ALL);
            for instruction in &self.instructions {
                let range = match instruction.node.map(|operand| registers[operand]) {
                    Node::Constant(bits) => Interval::point(f64::from_bits(bits)),
                    Node::Input(which) => input(which),
                    Node::Unary(operation, x) => unary(operation, x),
                    Node::Binary(operation, a, b) => binary(operation, a, b),
                    Node::If(condition, yes, no) => {
                        match (can_hold(condition), can_fail(condition)) {
                            (true, false) => yes,
                            (false, true) => no,
                            _ => yes.hull(no),
                        }
                    }
                };
                // A NaN end comes of ∞ − ∞, or of a box wholly outside a function's domain.
                registers[instruction.target] =
                    if range.lower <= range.upper { range } else { Interval::ALL };
            }
            results.iter_mut().zip(&self.results).for_each(|(out, &from)| *out = registers[from]);
        });
    }
}

fn can_hold(condition: Interval) -> bool {
    condition != Interval::point(0.0)
}

fn can_fail(condition: Interval) -> bool {
    condition.contains(0.0)
}

fn truth(can_hold: bool, can_fail: bool) -> Interval {
    Interval::new(f64::from(!can_fail), f64::from(can_hold))
}

fn within(x: Interval, bounds: Interval) -> Interval {
    x.intersection(bounds).unwrap_or(bounds)
}

/// The least interval that holds `values`, or everything if one is NaN.
fn span<const N: usize>(values: [f64; N]) -> Interval {
    if values.iter().any(|value| value.is_nan()) {
        return Interval::ALL;
    }
    values.into_iter().map(Interval::point).reduce(Interval::hull).unwrap_or(Interval::ALL)
}

/// `x` widened by the error of a library function.
fn padded(x: Interval) -> Interval {
    let pad = |end: f64| end.abs().clamp(f64::MIN_POSITIVE, f64::MAX) * LIBRARY_ERROR;
    Interval::new(x.lower - pad(x.lower), x.upper + pad(x.upper)).outward()
}

fn magnitude(x: Interval) -> Interval {
    Interval::new(x.lower.max(-x.upper).max(0.0), x.upper.max(-x.lower))
}

/// Whether `x` may hold `phase` plus a whole number of `period`s.
fn may_reach(x: Interval, phase: f64, period: f64) -> bool {
    let (first, last) = ((x.lower - phase) / period, (x.upper - phase) / period);
    let slack = LIBRARY_ERROR * (1.0 + first.abs().max(last.abs()));
    !slack.is_finite() || (first - slack).ceil() <= last + slack
}

/// The range of a sine or a cosine, which is greatest at `peak`.
fn wave(x: Interval, f: fn(f64) -> f64, peak: f64) -> Interval {
    let ends = within(padded(span([f(x.lower), f(x.upper)])), UNIT);
    Interval::new(
        if may_reach(x, peak + PI, TAU) { -1.0 } else { ends.lower },
        if may_reach(x, peak, TAU) { 1.0 } else { ends.upper },
    )
}

fn unary(operation: Unary, x: Interval) -> Interval {
    let monotone = |x: Interval, f: fn(f64) -> f64| padded(span([f(x.lower), f(x.upper)]));
    let sign = |x: f64| f64::from(x > 0.0) - f64::from(x < 0.0);
    match operation {
        Unary::Negate => Interval::new(-x.upper, -x.lower),
        Unary::Not => truth(can_fail(x), can_hold(x)),
        Unary::Abs => magnitude(x),
        Unary::Sign => Interval::new(sign(x.lower), sign(x.upper)),
        Unary::Floor => Interval::new(x.lower.floor(), x.upper.floor()),
        Unary::Square => within(monotone(magnitude(x), |x| x * x), NON_NEGATIVE),
        Unary::Sqrt => within(monotone(within(x, NON_NEGATIVE), f64::sqrt), NON_NEGATIVE),
        Unary::Exp => within(monotone(x, f64::exp), NON_NEGATIVE),
        Unary::Ln => monotone(within(x, NON_NEGATIVE), f64::ln),
        Unary::Sin => wave(x, f64::sin, FRAC_PI_2),
        Unary::Cos => wave(x, f64::cos, 0.0),
        Unary::Tan if may_reach(x, FRAC_PI_2, PI) => Interval::ALL,
        Unary::Tan => monotone(x, f64::tan),
        Unary::Tanh => within(monotone(x, f64::tanh), UNIT),
        Unary::Asin => monotone(within(x, UNIT), f64::asin),
        Unary::Acos => monotone(within(x, UNIT), f64::acos),
        Unary::Atan => monotone(x, f64::atan),
    }
}

fn corners(a: Interval, b: Interval, f: impl Fn(f64, f64) -> f64) -> Interval {
    span([f(a.lower, b.lower), f(a.lower, b.upper), f(a.upper, b.lower), f(a.upper, b.upper)])
}

fn power(base: Interval, exponent: Interval) -> Interval {
    // Where the base is not negative, the power is monotone in each operand. The magnitude
    // clears the sign of a zero.
    let of_size = |size: Interval| padded(corners(size, exponent, |a, b| a.abs().powf(b)));
    if base.lower >= 0.0 || exponent.lower.ceil() > exponent.upper {
        return of_size(within(base, NON_NEGATIVE));
    }
    let size = of_size(magnitude(base));
    let even = exponent.width() == 0.0 && exponent.lower % 2.0 == 0.0;
    if even { size } else { Interval::new(-size.upper, size.upper) }
}

fn binary(operation: Binary, a: Interval, b: Interval) -> Interval {
    let can_match = a.intersection(b).is_some();
    let can_differ = a.lower != b.upper || a.upper != b.lower;
    match operation {
        Binary::Add => Interval::new(a.lower + b.lower, a.upper + b.upper).outward(),
        Binary::Subtract => Interval::new(a.lower - b.upper, a.upper - b.lower).outward(),
        // An infinite end stands for large finite numbers, which 0 annuls.
        Binary::Multiply => {
            corners(a, b, |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }).outward()
        }
        Binary::Divide if b.contains(0.0) => Interval::ALL,
        Binary::Divide => corners(a, b, |a, b| a / b).outward(),
        Binary::Power => power(a, b),
        Binary::Min => Interval::new(a.lower.min(b.lower), a.upper.min(b.upper)),
        Binary::Max => Interval::new(a.lower.max(b.lower), a.upper.max(b.upper)),
        Binary::Atan2 if a.contains(0.0) && b.lower <= 0.0 => padded(Interval::new(-PI, PI)),
        Binary::Atan2 => padded(corners(a, b, f64::atan2)),
        Binary::Less => truth(a.lower < b.upper, a.upper >= b.lower),
        Binary::AtMost => truth(a.lower <= b.upper, a.upper > b.lower),
        Binary::Equal => truth(can_match, can_differ),
        Binary::Unequal => truth(can_differ, can_match),
        Binary::And => truth(can_hold(a) && can_hold(b), can_fail(a) || can_fail(b)),
        Binary::Or => truth(can_hold(a) || can_hold(b), can_fail(a) && can_fail(b)),
    }
}
