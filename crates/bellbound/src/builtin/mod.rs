//! The test systems by name, for `sample` and for the sweeps.

mod log_file;
mod problem_file;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sim::{
    CarOnHill, CartPole, ContinuousBenchmark, Corridor, Counterexample, DampedPendulum,
    DiscreteBenchmark, DoubleIntegrator, DubinsCar, LinearMap, LinearQuadratic, Pendulum, SineMap,
    Whirl,
};

pub use log_file::LogFile;
pub use problem_file::{Logged, ProblemFile};

use crate::error::excerpt;
use crate::output::Table;
use crate::{Error, Result};

/// Each system's name, and a few words on it.
pub const SYSTEMS: [(&str, &str); 17] = [
    ("contracting", "a linear map that shrinks distances, in any dimension"),
    ("expanding", "a linear map that stretches distances, in any dimension"),
    ("sine", "a smooth nonlinear map in one dimension"),
    ("damped", "a damped pendulum, clipped to a square"),
    ("damped-step", "the same without clipping, with constants for its step"),
    ("counterexample-open", "where the paper's bound for finite actions fails"),
    ("counterexample-closed", "where the paper's bound for feedback fails"),
    ("corridor", "walking to either end of a line"),
    ("whirl", "rowing out of a turning disc"),
    ("double-integrator", "bringing a mass to rest in the least time"),
    ("quadratic", "the discounted linear-quadratic regulator"),
    ("noisy-quadratic", "the same with Brownian noise"),
    ("pendulum", "swinging a pendulum up with a weak motor"),
    ("diffusion", "the same with Brownian noise"),
    ("hill", "a car on a hill that is too steep for it"),
    ("dubins", "a car that cannot stop, driving to a disc"),
    ("cartpole", "balancing a pole on a cart"),
];

/// A test system of either kind.
pub enum System {
    /// One in discrete time, with its feedback law as a formula.
    Discrete(Box<dyn DiscreteBenchmark>, &'static str),
    /// One in continuous time.
    Continuous(Box<dyn ContinuousBenchmark>, Equations),
}

/// A continuous-time system as a problem file writes it. Its parameters may appear by name.
#[derive(Debug, Clone, Copy)]
pub struct Equations {
    define: &'static [(&'static str, &'static str)],
    rates: &'static [&'static str],
    reward: &'static str,
    /// Each exit's condition and reward.
    exits: &'static [(&'static str, &'static str)],
}

const BLANK: Equations = Equations { define: &[], rates: &[], reward: "0", exits: &[] };
const CORRIDOR: Equations = Equations {
    rates: &["u"],
    exits: &[("x <= 0", "left_reward"), ("x >= 1", "right_reward")],
    ..BLANK
};
const WHIRL: Equations = Equations {
    rates: &["cos(heading) - swirl*y", "sin(heading) + swirl*x"],
    exits: &[("x^2 + y^2 >= 1", "1")],
    ..BLANK
};
const DOUBLE_INTEGRATOR: Equations = Equations {
    rates: &["v", "u"],
    exits: &[("abs(x) + abs(v) <= 1e-9", "1"), ("edge", "0")],
    ..BLANK
};
const QUADRATIC: Equations =
    Equations { rates: &["v", "u"], reward: "-x^2 - v^2 - effort_cost*u^2", ..BLANK };
const PENDULUM: Equations = Equations {
    rates: &["w", "g*sin(th) - damping*w + u"],
    reward: "cos(th) - 0.01*w^2 - 0.01*u^2",
    ..BLANK
};
const HILL: Equations = Equations {
    define: &[
        ("slope", "if(p < 0, 2*p + 1, (1 + 5*p^2)^-1.5)"),
        ("bend", "if(p < 0, 2, -15*p*(1 + 5*p^2)^-2.5)"),
    ],
    rates: &["s", "(u - g*slope - s^2*slope*bend) / (1 + slope^2)"],
    exits: &[("p >= 1 and abs(s) < 3", "1"), ("edge", "-1")],
    ..BLANK
};
const DUBINS: Equations = Equations {
    rates: &["speed*cos(th)", "speed*sin(th)", "u"],
    exits: &[("x^2 + y^2 <= radius^2 + 1e-12", "1")],
    ..BLANK
};
const CART_POLE: Equations = Equations {
    define: &[
        ("share", "pole_mass / (cart_mass + pole_mass)"),
        ("push", "u / (cart_mass + pole_mass) + share*half_length*w^2*sin(th)"),
        ("spin", "(g*sin(th) - push*cos(th)) / (half_length*(4/3 - share*cos(th)^2))"),
    ],
    rates: &["v", "push - share*half_length*spin*cos(th)", "w", "spin"],
    reward: "cos(th) - 0.05*x^2",
    ..BLANK
};

/// A test system, with its parameters set.
pub struct Builtin {
    /// Its name in [`SYSTEMS`].
    pub name: String,
    /// The system.
    pub system: System,
    parameters: Map<String, Value>,
}

impl Builtin {
    /// The system called `name`, with the parameters in `set` given other values.
    pub fn new(name: &str, set: &[(String, String)]) -> Result<Self> {
        const LINEAR: &str = "clamp(-feedback*LAST, -1, 1)";
        const DAMPED: &str = "clamp(-0.3*th - w, -1, 1)";
        let request = Request { name, set };
        match name {
            "contracting" => request.discrete(LinearMap::contracting(2), LINEAR),
            "expanding" => request.discrete(LinearMap::expanding(2), LINEAR),
            "sine" => request.discrete(SineMap::default(), "tanh(0.5*sin(t/2) - x)"),
            "damped" => request.discrete(DampedPendulum::default(), DAMPED),
            "damped-step" => request.discrete(DampedPendulum::unclipped(), DAMPED),
            "counterexample-open" => request.discrete(Counterexample::OpenLoop, "0"),
            "counterexample-closed" => request.discrete(Counterexample::ClosedLoop, "0"),
            "corridor" => request.continuous(Corridor::default(), CORRIDOR),
            "whirl" => request.continuous(Whirl::default(), WHIRL),
            "double-integrator" => {
                request.continuous(DoubleIntegrator::default(), DOUBLE_INTEGRATOR)
            }
            "quadratic" => request.continuous(LinearQuadratic::default(), QUADRATIC),
            "noisy-quadratic" => request.continuous(LinearQuadratic::noisy(), QUADRATIC),
            "pendulum" => request.continuous(Pendulum::default(), PENDULUM),
            "diffusion" => {
                request.continuous(Pendulum { noise: 0.5, ..Pendulum::default() }, PENDULUM)
            }
            "hill" => request.continuous(CarOnHill::default(), HILL),
            "dubins" => request.continuous(DubinsCar::default(), DUBINS),
            "cartpole" => request.continuous(CartPole::default(), CART_POLE),
            _ => {
                let names = SYSTEMS.map(|(name, _)| name);
                let error = Error::input(format!("no system is called `{}`", excerpt(name)));
                Err(error
                    .suggest(name, names)
                    .help("`bellbound sample --list` describes every system"))
            }
        }
    }

    /// The counterexample that this is, if it is one.
    pub fn counterexample(&self) -> Option<Counterexample> {
        match &self.name[..] {
            "counterexample-open" => Some(Counterexample::OpenLoop),
            "counterexample-closed" => Some(Counterexample::ClosedLoop),
            _ => None,
        }
    }

    /// The names of its parameters.
    pub fn parameters(&self) -> impl Iterator<Item = &String> {
        self.parameters.keys()
    }

    /// A table of every system.
    pub fn list() -> Result<Table> {
        let mut table = Table::new();
        table.row(["system", "for", "what it is"]);
        for (name, summary) in SYSTEMS {
            let job = match Self::new(name, &[])?.system {
                System::Discrete(..) => "evaluate",
                System::Continuous(..) => "learn",
            };
            table.row([name, job, summary]);
        }
        Ok(table)
    }
}

struct Request<'a> {
    name: &'a str,
    set: &'a [(String, String)],
}

impl Request<'_> {
    fn discrete<S>(&self, usual: S, feedback: &'static str) -> Result<Builtin>
    where
        S: DiscreteBenchmark + Serialize + DeserializeOwned + 'static,
    {
        let (system, parameters) = self.adjust(usual)?;
        system.facts()?;
        let system = System::Discrete(Box::new(system), feedback);
        Ok(Builtin { name: self.name.to_owned(), system, parameters })
    }

    fn continuous<S>(&self, usual: S, equations: Equations) -> Result<Builtin>
    where
        S: ContinuousBenchmark + Serialize + DeserializeOwned + 'static,
    {
        let (system, parameters) = self.adjust(usual)?;
        system.facts()?;
        let system = System::Continuous(Box::new(system), equations);
        Ok(Builtin { name: self.name.to_owned(), system, parameters })
    }

    fn adjust<S>(&self, mut system: S) -> Result<(S, Map<String, Value>)>
    where
        S: Serialize + DeserializeOwned,
    {
        let mut parameters = match serde_json::to_value(&system) {
            Ok(Value::Object(parameters)) => parameters,
            _ => Map::new(),
        };
        for (name, text) in self.set {
            let Some(old) = parameters.get(name) else {
                let message = format!("`{}` has no parameter `{}`", self.name, excerpt(name));
                return Err(Error::input(message).suggest(name, parameters.keys()));
            };
            let (kind, new) = match old {
                Value::Bool(_) => ("true or false", text.parse::<bool>().ok().map(Value::from)),
                _ if old.is_u64() => ("a whole number", text.parse::<u32>().ok().map(Value::from)),
                _ => ("a finite number", text.parse::<f64>().ok().map(Value::from)),
            };
            let new = new.filter(|new| !new.is_null()).ok_or_else(|| {
                Error::input(format!("`{name}` must be {kind}, not `{}`", excerpt(text)))
            })?;
            parameters.insert(name.clone(), new);
            system = serde_json::from_value(parameters.clone().into()).map_err(Error::input)?;
        }
        Ok((system, parameters))
    }
}
