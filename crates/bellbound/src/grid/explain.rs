//! The grid solver's errors, in the problem file's own names.

use hjb_fd::{Solution, Stop};

use crate::Error;
use crate::output::{at_most, counted, number};
use crate::problem::Problem;

/// `error` as the command reports it, at the line of the problem file that it comes from.
pub fn explain(problem: &Problem, error: hjb_fd::Error) -> Error {
    use hjb_fd::Error as Cause;
    match error {
        Cause::NotFinite { quantity, state, action } => {
            let system = problem.system().unwrap_or_else(|_| problem.exits());
            system.not_finite(quantity, &state, &action)
        }
        Cause::ExitNotFinite { state, .. } => problem.exits().exit_not_finite(&state),
        Cause::UncoveredExit { axis, state } => {
            let (name, at) = (&problem.states[axis].name, problem.describe_state(&state));
            let message = format!("a run can leave the range of `{name}` at {at}");
            problem
                .error(&format!("state.{axis}.edge"), message + ", but no exit holds there")
                .help("say what that earns, in a last [[exit]] with `when = \"edge\"`")
                .help("or make that end a \"wall\"")
        }
        Cause::TooSlow { state, action, holding_time } => {
            let (state, action) =
                (problem.describe_state(&state), problem.describe_action(&action));
            let stay = match holding_time.is_finite() {
                true => format!("takes {} to reach the next node", number(holding_time)),
                false => "is at rest".to_owned(),
            };
            problem
                .error("discount_rate", format!("at {state}, {action} the system {stay}"))
                .help("the printed form needs every node to be left within 1/discount_rate")
                .help("leave out --form: the default form has no such limit")
        }
        Cause::TooLarge { ref would_fit, .. } => {
            let counts: Vec<String> = would_fit.iter().map(usize::to_string).collect();
            Error::input(&error).help(format!("try --nodes {}", counts.join(",")))
        }
        Cause::OffGrid { axis, value, low, high } => Error::input(format!(
            "{} = {} is outside the solution's grid, which runs from {} to {}",
            problem.states[axis].name,
            number(value),
            number(low),
            number(high)
        )),
        Cause::NoData { state } => Error::no_answer(format!(
            "the solution had no data near {}",
            problem.describe_state(&state)
        )),
        Cause::Unfinished(ref solution) => {
            unfinished(solution).unwrap_or_else(|| Error::no_answer(&error))
        }
        other => Error::input(other),
    }
}

pub(super) fn unfinished(solution: &Solution) -> Option<Error> {
    let error = Error::no_answer(format!(
        "the solver {} after {}, within {} of the scheme's solution",
        solution.stop(),
        counted(solution.sweeps(), "sweep"),
        at_most(solution.error_bound())
    ));
    (solution.stop() != Stop::Converged).then_some(error)
}
