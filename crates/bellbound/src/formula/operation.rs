//! The arithmetic that all formulas are reduced to.

/// An operation on one number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Not,
    Square,
    Abs,
    Sign,
    Floor,
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Tan,
    Tanh,
    Asin,
    Acos,
    Atan,
}

/// An operation on two numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Min,
    Max,
    Atan2,
    Less,
    AtMost,
    Equal,
    Unequal,
    And,
    Or,
}

/// The functions of one argument, by name.
pub const FUNCTIONS: [(&str, Unary); 13] = [
    ("abs", Unary::Abs),
    ("sign", Unary::Sign),
    ("floor", Unary::Floor),
    ("sqrt", Unary::Sqrt),
    ("exp", Unary::Exp),
    ("ln", Unary::Ln),
    ("sin", Unary::Sin),
    ("cos", Unary::Cos),
    ("tan", Unary::Tan),
    ("tanh", Unary::Tanh),
    ("asin", Unary::Asin),
    ("acos", Unary::Acos),
    ("atan", Unary::Atan),
];

/// Something to do with an operation's arithmetic. Each operation passes a closure of its own
/// type, so that a loop over arrays is compiled, and vectorised, for each.
pub trait WithUnary<R> {
    fn run(self, f: impl Fn(f64) -> f64) -> R;
}

/// The same for operations on two numbers.
pub trait WithBinary<R> {
    fn run(self, f: impl Fn(f64, f64) -> f64) -> R;
}

impl WithUnary<f64> for f64 {
    #[inline(always)]
    fn run(self, f: impl Fn(f64) -> f64) -> f64 {
        f(self)
    }
}

impl WithBinary<f64> for (f64, f64) {
    #[inline(always)]
    fn run(self, f: impl Fn(f64, f64) -> f64) -> f64 {
        f(self.0, self.1)
    }
}

/// 0 for a finite number, and otherwise NaN. Operations that could turn an infinity or a NaN
/// into a finite result subtract this.
#[inline(always)]
fn poison(x: f64) -> f64 {
    x.abs() * 0.0
}

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

/// `if(condition, yes, no)`.
#[inline(always)]
pub fn choose(condition: f64, yes: f64, no: f64) -> f64 {
    (if condition != 0.0 { yes } else { no }) - poison(condition)
}

impl Unary {
    /// Hands this operation's arithmetic to `task`.
    #[inline(always)]
    pub fn with<R>(self, task: impl WithUnary<R>) -> R {
        match self {
            Self::Negate => task.run(|x| -x),
            Self::Not => task.run(|x| truth(x == 0.0) - poison(x)),
            Self::Square => task.run(|x| x * x),
            Self::Abs => task.run(f64::abs),
            Self::Sign => task.run(|x| truth(x > 0.0) - truth(x < 0.0) - poison(x)),
            Self::Floor => task.run(f64::floor),
            Self::Sqrt => task.run(f64::sqrt),
            Self::Exp => task.run(|x| x.exp() - poison(x)),
            Self::Ln => task.run(f64::ln),
            Self::Sin => task.run(f64::sin),
            Self::Cos => task.run(f64::cos),
            Self::Tan => task.run(f64::tan),
            Self::Tanh => task.run(|x| x.tanh() - poison(x)),
            Self::Asin => task.run(f64::asin),
            Self::Acos => task.run(f64::acos),
            Self::Atan => task.run(|x| x.atan() - poison(x)),
        }
    }

    /// This operation on `x`, in writing.
    pub fn written(self, x: &str) -> String {
        match FUNCTIONS.iter().find(|(_, function)| *function == self) {
            Some((name, _)) => format!("{name}({x})"),
            None => format!("({x})^2"),
        }
    }
}

impl Binary {
    /// Hands this operation's arithmetic to `task`.
    #[inline(always)]
    pub fn with<R>(self, task: impl WithBinary<R>) -> R {
        #[inline(always)]
        fn strict(f: impl Fn(f64, f64) -> f64) -> impl Fn(f64, f64) -> f64 {
            move |a, b| f(a, b) - (poison(a) + poison(b))
        }
        match self {
            Self::Add => task.run(|a, b| a + b),
            Self::Subtract => task.run(|a, b| a - b),
            Self::Multiply => task.run(|a, b| a * b),
            Self::Divide => task.run(|a, b| a / b - poison(b)),
            Self::Power => task.run(strict(f64::powf)),
            Self::Min => task.run(strict(|a, b| if a < b { a } else { b })),
            Self::Max => task.run(strict(|a, b| if a > b { a } else { b })),
            // Adding 0 clears the sign of a zero, which would otherwise choose between π and −π.
            Self::Atan2 => task.run(strict(|a, b| (a + 0.0).atan2(b + 0.0))),
            Self::Less => task.run(strict(|a, b| truth(a < b))),
            Self::AtMost => task.run(strict(|a, b| truth(a <= b))),
            Self::Equal => task.run(strict(|a, b| truth(a == b))),
            Self::Unequal => task.run(strict(|a, b| truth(a != b))),
            Self::And => task.run(strict(|a, b| truth((a != 0.0) & (b != 0.0)))),
            Self::Or => task.run(strict(|a, b| truth((a != 0.0) | (b != 0.0)))),
        }
    }

    /// Whether the result is true or false.
    pub fn is_condition(self) -> bool {
        use Binary::*;
        matches!(self, Less | AtMost | Equal | Unequal | And | Or)
    }

    /// This operation on `a` and `b`, in writing. Only arithmetic can leave the finite numbers.
    pub fn written(self, a: &str, b: &str) -> String {
        match self {
            Self::Add => format!("{a} + {b}"),
            Self::Subtract => format!("{a} - {b}"),
            Self::Divide => format!("{a} / {b}"),
            Self::Power => format!("({a})^{b}"),
            _ => format!("{a} * {b}"),
        }
    }
}
