//! What names mean, and the way from a parsed formula to its node.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use super::graph::{Graph, Input, Node, NodeId};
use super::operation::{Binary, FUNCTIONS, Unary};
use super::parse::{Formula, Term, is_name};
use super::program::Program;
use crate::error::{Place, excerpt};
use crate::{Error, Result};

/// The most distinct operations in all the formulas of one problem.
pub const MAX_OPERATIONS: usize = 100_000;
const OTHER_FUNCTIONS: [&str; 7] = ["if", "min", "max", "clamp", "wrap", "atan2", "hypot"];
const KEYWORDS: [&str; 5] = ["and", "or", "not", "pi", "edge"];

/// What a name is declared to be.
#[derive(Debug, Clone)]
pub enum Meaning {
    /// A state or an action.
    Input(Input),
    /// A constant or a definition.
    Formula(Formula),
    /// A label, with each action that has it and its value there.
    Label(Vec<(usize, f64)>),
}

#[derive(Debug, Clone)]
struct Entry {
    meaning: Meaning,
    place: Place,
    node: Option<NodeId>,
}

/// An operand, of which a label still waits to learn whose it is.
#[derive(Clone)]
enum Operand<'a> {
    Node(NodeId),
    Label(&'a str, Place),
}

/// The names of one problem, and the formulas built from them.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    graph: Graph,
    names: BTreeMap<String, Entry>,
    free: Vec<(String, Place)>,
    free_numbers: BTreeMap<String, usize>,
}

fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name).chain(OTHER_FUNCTIONS)
}

impl Scope {
    /// Gives `name` its one meaning. Only actions may share a label.
    pub fn declare(&mut self, name: &str, meaning: Meaning, place: &Place) -> Result<()> {
        let refuse = |why: &str| Error::input(format!("`{}` {why}", excerpt(name))).at(place);
        if !matches!(meaning, Meaning::Label(_)) {
            if !is_name(name) {
                let cure = "use letters, digits and `_`; `column` can give a log's own spelling";
                return Err(refuse("cannot be a name in a formula").help(cure));
            }
            if function_names().chain(KEYWORDS).any(|taken| taken == name) {
                return Err(refuse("has two meanings: it is built in").help("rename it"));
            }
        }
        match (self.names.get_mut(name), meaning) {
            (None, meaning) => {
                let entry = Entry { meaning, place: place.clone(), node: None };
                self.names.insert(name.to_owned(), entry);
            }
            (Some(Entry { meaning: Meaning::Label(owners), .. }), Meaning::Label(more)) => {
                owners.extend(more);
            }
            (Some(first), _) => {
                let cure = format!("rename it here, or at {}", first.place);
                return Err(refuse("has two meanings").help(cure));
            }
        }
        Ok(())
    }

    /// The declared names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// The name of [`Input::Free`] number `index`, and where it was first used.
    pub fn free_name(&self, index: usize) -> (&str, &Place) {
        (&self.free[index].0, &self.free[index].1)
    }

    /// The complaint that a free name is neither declared nor among `others`.
    pub fn unknown<'a>(&'a self, index: usize, others: impl Iterator<Item = &'a str>) -> Error {
        let (name, place) = self.free_name(index);
        let error = Error::input(format!("unknown name `{}`", excerpt(name))).at(place);
        match name {
            "edge" => error.help("`edge` can only be written in the `when` of an [[exit]]"),
            _ => error.suggest(name, self.names().chain(others).chain(["pi"])),
        }
    }

    /// The constants and definitions that `formula` uses, directly or not.
    pub fn definitions_in<'a>(&'a self, formula: &'a Formula) -> Vec<(&'a str, &'a Place)> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![formula]);
        while let Some(formula) = pending.pop() {
            for name in formula.names() {
                if let Some(Entry { meaning: Meaning::Formula(inner), place, .. }) =
                    self.names.get(name)
                    && found.insert(name, place).is_none()
                {
                    pending.push(inner);
                }
            }
        }
        found.into_iter().collect()
    }

    /// Refuses feedback that uses `t`, if that is declared as something other than the stage.
    pub fn check_stage_name(&self, feedback: &Formula) -> Result<()> {
        let Some(declared) = self.names.get("t") else { return Ok(()) };
        let definitions = self.definitions_in(feedback).into_iter().filter_map(|(name, _)| {
            match &self.names[name].meaning {
                Meaning::Formula(formula) => Some(formula),
                _ => None,
            }
        });
        if definitions.chain([feedback]).flat_map(Formula::names).all(|name| name != "t") {
            return Ok(());
        }
        let error = Error::input("`t` has two meanings: in `feedback` it is the stage");
        Err(error.at(feedback.place()).help(format!("rename the `t` at {}", declared.place)))
    }

    /// Builds every constant and definition, each after those that it uses.
    pub fn build_definitions(&mut self) -> Result<()> {
        let formulas: BTreeMap<String, Formula> = (self.names.iter())
            .filter_map(|(name, entry)| match &entry.meaning {
                Meaning::Formula(formula) => Some((name.clone(), formula.clone())),
                _ => None,
            })
            .collect();
        // A stack of our own, since a chain of definitions may be thousands long.
        let mut started = std::collections::BTreeSet::new();
        for (root, formula) in &formulas {
            let mut path = Vec::new();
            if started.insert(root) {
                path.push((root, formula.terms.iter()));
            }
            while let Some((name, terms)) = path.last_mut() {
                let name = *name;
                match terms.next() {
                    Some((Term::Name(used), span)) if let Some(inner) = formulas.get(used) => {
                        if started.insert(used) {
                            path.push((used, inner.terms.iter()));
                        } else if self.names[used].node.is_none() {
                            let names = path.iter().map(|(name, _)| name.as_str());
                            let cycle: Vec<_> = names.skip_while(|name| name != used).collect();
                            let cycle = excerpt(&cycle.join(" -> "));
                            let message = format!("`{used}` refers to itself: {cycle} -> {used}");
                            let error = Error::input(message).at(&formulas[name].place_of(span));
                            return Err(error.help("write one of these without the others"));
                        }
                    }
                    Some(_) => {}
                    None => {
                        let node = self.build(&formulas[name], None)?;
                        self.names.entry(name.clone()).and_modify(|entry| entry.node = Some(node));
                        path.pop();
                    }
                }
            }
        }
        Ok(())
    }

    /// The node of a constant or a definition.
    pub fn definition(&self, name: &str) -> Option<NodeId> {
        self.names.get(name)?.node
    }

    /// Makes `edge` hold where any of the states in `ends` is at or below, or if the flag is set
    /// at or above, the given value.
    pub fn define_edge(&mut self, ends: &[(usize, bool, f64)], place: &Place) {
        let mut edge = self.graph.constant(0.0, place);
        for &(state, high, value) in ends {
            let state = self.graph.add(Node::Input(Input::State(state)), place);
            let end = self.graph.constant(value, place);
            let (a, b) = if high { (end, state) } else { (state, end) };
            let beyond = self.graph.add(Node::Binary(Binary::AtMost, a, b), place);
            edge = self.graph.add(Node::Binary(Binary::Or, edge, beyond), place);
        }
        let meaning = Meaning::Formula(Formula::number(0.0, place.clone()));
        self.names.insert("edge".into(), Entry { meaning, place: place.clone(), node: Some(edge) });
    }

    /// The value of `node`, if it is a finite constant.
    pub fn value(&self, node: NodeId) -> Option<f64> {
        self.graph.value(node)
    }

    /// The node of a number.
    pub fn number(&mut self, value: f64, place: &Place) -> NodeId {
        self.graph.constant(value, place)
    }

    /// The node of `if(condition, yes, no)`.
    pub fn choice(&mut self, condition: NodeId, yes: NodeId, no: NodeId, place: &Place) -> NodeId {
        self.graph.add(Node::If(condition, yes, no), place)
    }

    /// Whether `node` can only be true or false.
    pub fn is_condition(&self, node: NodeId) -> bool {
        match self.graph.node(node) {
            Node::Binary(operation, ..) => operation.is_condition(),
            Node::Unary(operation, _) => operation == Unary::Not,
            Node::Constant(_) => matches!(self.graph.value(node), Some(0.0 | 1.0)),
            Node::If(..) => true,
            Node::Input(_) => false,
        }
    }

    /// The program that computes `results`.
    pub fn program(&self, results: &[NodeId]) -> Program {
        Program::new(&self.graph, results)
    }

    /// The node of `formula`. Labels are taken to be those of `action`, where there is a doubt.
    pub fn build(&mut self, formula: &Formula, action: Option<usize>) -> Result<NodeId> {
        let mut stack: Vec<Operand<'_>> = Vec::new();
        for (term, span) in &formula.terms {
            let place = &formula.place_of(span);
            if self.graph.nodes.len() > MAX_OPERATIONS {
                let limit = crate::output::count(MAX_OPERATIONS);
                return Err(Error::input(format!("the formulas have over {limit} operations")));
            }
            let taken = match term {
                Term::Unary(_) => 1,
                Term::Binary(_) | Term::Compare { .. } => 2,
                Term::Call { arguments, .. } => *arguments,
                _ => 0,
            };
            let operands = stack.split_off(stack.len() - taken);
            let compared = operands.iter().find_map(|operand| match (term, operand) {
                (Term::Compare { .. }, Operand::Node(node)) => match self.graph.node(*node) {
                    Node::Input(Input::Action(action)) => Some(action),
                    _ => None,
                },
                _ => None,
            });
            let nodes = operands.iter().map(|operand| self.settle(operand, compared.or(action)));
            let nodes = nodes.collect::<Result<Vec<_>>>()?;
            let node = match term {
                Term::Number(value) => self.graph.constant(*value, place),
                Term::Name(name) => {
                    stack.push(self.look_up(name, place));
                    continue;
                }
                Term::Label(label) => {
                    stack.push(Operand::Label(label, place.clone()));
                    continue;
                }
                Term::Column(name) => self.free_input(name, place),
                Term::Unary(operation) => self.graph.add(Node::Unary(*operation, nodes[0]), place),
                Term::Binary(operation) => {
                    self.graph.add(Node::Binary(*operation, nodes[0], nodes[1]), place)
                }
                Term::Compare { test, flipped, .. } => {
                    let (a, b) = (nodes[usize::from(*flipped)], nodes[usize::from(!*flipped)]);
                    self.graph.add(Node::Binary(*test, a, b), place)
                }
                Term::Call { function, .. } => self.call(function, &nodes, place)?,
            };
            stack.push(Operand::Node(node));
            if let Term::Compare { continues: true, .. } = term {
                stack.push(Operand::Node(nodes[1]));
            }
        }
        self.settle(&stack[0], action)
    }

    fn look_up<'a>(&mut self, name: &'a str, place: &Place) -> Operand<'a> {
        Operand::Node(match self.names.get(name) {
            Some(Entry { node: Some(node), .. }) => *node,
            Some(Entry { meaning: Meaning::Input(input), .. }) => {
                self.graph.add(Node::Input(*input), place)
            }
            Some(_) => return Operand::Label(name, place.clone()),
            None if name == "pi" => self.graph.constant(PI, place),
            None => self.free_input(name, place),
        })
    }

    fn free_input(&mut self, name: &str, place: &Place) -> NodeId {
        let index = *self.free_numbers.entry(name.to_owned()).or_insert_with(|| {
            self.free.push((name.to_owned(), place.clone()));
            self.free.len() - 1
        });
        self.graph.add(Node::Input(Input::Free(index)), place)
    }

    fn settle(&mut self, operand: &Operand<'_>, action: Option<usize>) -> Result<NodeId> {
        let (label, place) = match operand {
            Operand::Node(node) => return Ok(*node),
            Operand::Label(label, place) => (*label, place),
        };
        let refuse = |why: &str| Error::input(format!("`{}` {why}", excerpt(label))).at(place);
        let Some(Entry { meaning: Meaning::Label(owners), .. }) = self.names.get(label) else {
            let labels = self.names.iter().filter(|(_, e)| matches!(e.meaning, Meaning::Label(_)));
            return Err(refuse("is no action's label").suggest(label, labels.map(|(name, _)| name)));
        };
        let value = match owners.iter().find(|(owner, _)| Some(*owner) == action) {
            Some((_, value)) => *value,
            None if action.is_some() => return Err(refuse("is a label of another action")),
            None if owners.iter().all(|(_, value)| *value == owners[0].1) => owners[0].1,
            None => {
                let cure = "compare it with the action that you mean, as in `gear == low`";
                return Err(refuse("has two meanings: several actions have this label").help(cure));
            }
        };
        Ok(self.graph.constant(value, place))
    }

    fn call(&mut self, function: &str, arguments: &[NodeId], place: &Place) -> Result<NodeId> {
        use Binary::*;
        let graph = &mut self.graph;
        if let ("clamp" | "wrap", &[_, low, high]) = (function, arguments)
            && let (Some(low), Some(high)) = (graph.value(low), graph.value(high))
            && low > high
        {
            let error = Error::input(format!("the low end, {low}, is above the high end, {high}"));
            return Err(error.at(place).help(format!("write `{function}(x, low, high)`")));
        }
        let binary =
            |graph: &mut Graph, operation, a, b| graph.add(Node::Binary(operation, a, b), place);
        let unary = FUNCTIONS.iter().find(|(name, _)| *name == function);
        Ok(match (function, arguments) {
            (_, &[x]) if let Some((_, operation)) = unary => {
                graph.add(Node::Unary(*operation, x), place)
            }
            ("if", &[condition, yes, no]) => graph.add(Node::If(condition, yes, no), place),
            ("atan2", &[y, x]) => binary(graph, Atan2, y, x),
            ("min" | "max", &[first, _, ..]) => {
                let operation = if function == "min" { Min } else { Max };
                arguments[1..].iter().fold(first, |a, &b| binary(graph, operation, a, b))
            }
            ("hypot", &[first, _, ..]) => {
                let first = binary(graph, Multiply, first, first);
                let sum = arguments[1..].iter().fold(first, |sum, &x| {
                    let square = binary(graph, Multiply, x, x);
                    binary(graph, Add, sum, square)
                });
                graph.add(Node::Unary(Unary::Sqrt, sum), place)
            }
            ("clamp", &[x, low, high]) => {
                let raised = binary(graph, Max, x, low);
                binary(graph, Min, raised, high)
            }
            ("wrap", &[x]) => {
                let ends = [-PI, PI].map(|end| graph.constant(end, place));
                self.call("wrap", &[x, ends[0], ends[1]], place)?
            }
            ("wrap", &[x, low, high]) => {
                let period = binary(graph, Subtract, high, low);
                let offset = binary(graph, Subtract, x, low);
                let turns = binary(graph, Divide, offset, period);
                let turns = graph.add(Node::Unary(Unary::Floor, turns), place);
                let shift = binary(graph, Multiply, turns, period);
                let wrapped = binary(graph, Subtract, x, shift);
                // The clamp undoes rounding, and keeps an enclosure across the seam in range.
                self.call("clamp", &[wrapped, low, high], place)?
            }
            _ => return Err(bad_call(function, arguments.len()).at(place)),
        })
    }
}

fn bad_call(function: &str, given: usize) -> Error {
    let takes = match function {
        "if" | "clamp" => "3 arguments",
        "atan2" => "2 arguments",
        "wrap" => "1 or 3 arguments",
        "min" | "max" | "hypot" => "2 or more arguments",
        _ if function_names().any(|name| name == function) => "1 argument",
        _ => {
            let error = Error::input(format!("unknown function `{}`", excerpt(function)));
            return error
                .suggest(if function == "log" { "ln" } else { function }, function_names());
        }
    };
    Error::input(format!("`{function}` takes {takes}, not {given}"))
}
