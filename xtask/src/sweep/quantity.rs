//! What a sweep measures.

use bellbound::output;
use serde::{Deserialize, Serialize};

/// An error this small is rounding, or the tolerance of a solver.
pub const NEGLIGIBLE: f64 = 1e-8;

/// How a quantity is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A measured error. It is plotted, and its order is fitted.
    Error,
    /// A limit on an error, which is treated alike.
    Limit,
    /// Any other number.
    Plain,
    /// A number for the tables that is of the size of an error.
    Small,
    /// A whole number.
    Count,
    /// A share, from 0 to 1.
    Share,
    /// A factor just below 1.
    Factor,
    /// A number that changes from run to run, so that only the CSV files have it.
    Timing,
}

macro_rules! quantities {
    ($($variant:ident, $name:literal, $style:ident, $meaning:literal;)*) => {
        /// A number that a case may have. Tables show them in this order.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Quantity {
            $(#[doc = $meaning] $variant,)*
        }

        impl Quantity {
            /// Its heading in every table, how it is shown, and what it is.
            fn describe(self) -> (&'static str, Style, &'static str) {
                match self {
                    $(Self::$variant => ($name, Style::$style, $meaning),)*
                }
            }
        }
    };
}

quantities! {
    Bandwidth, "b", Plain, "The bandwidth.";
    Step, "delta", Plain, "The grid's step along its first axis.";
    Nodes, "nodes", Count, "The nodes of the grid.";
    Actions, "actions", Count, "The actions at each node.";
    Rows, "rows", Count, "The rows of the log, or the steps that an on-line learner took.";
    Neighbours, "neighbours", Count, "The mean number of samples within b of a query.";
    Covered, "covered", Share, "The share of the weight whose queries all have a sample within b, or of the pairs of a node and an action that have a segment.";
    Estimate, "estimate", Plain, "The estimated return, as a mean over the starts.";
    Error, "error", Error, "The greatest distance from the reference, over the starts or the nodes.";
    MeanError, "mean_error", Error, "The mean of that distance over the nodes.";
    Gap, "gap", Error, "The greatest Bellman gap along the true path from the first start.";
    Printed, "printed", Limit, "βb as Theorems 3.8 and 4.9 print it. It is not a guarantee.";
    Repaired, "repaired", Limit, "βb with the constant of all the weights together, which holds.";
    BandwidthBound, "bandwidth", Limit, "The bandwidth bound.";
    DistanceBound, "distance", Limit, "The distance bound.";
    Envelope, "envelope", Limit, "Half the width of the envelope, which is not centred on the estimate.";
    Cells, "cells", Limit, "Half the width of the interval from cells, which is not either.";
    SchemeError, "to_scheme", Error, "The greatest distance of the learned values from the scheme's own solution.";
    SolverError, "solver_error", Small, "The greatest distance of the solver's answer from the scheme's own solution.";
    SolverBound, "solver_bound", Small, "What the solver proved of that distance.";
    Floor, "floor", Limit, "The floor of Theorem 4: the proven limit of to_scheme.";
    Drift, "e", Small, "The least e with which condition (9) held on every sweep.";
    ProvenDrift, "proven_e", Small, "The e of Theorem 5, with its appendix corrected.";
    Contraction, "contraction", Factor, "The greatest measured ratio of the errors after and before a sweep.";
    Discount, "beta", Factor, "The greatest discount of the scheme, which bounds that ratio.";
    PaperContraction, "paper", Factor, "The factor of equation (8), 1 − λδ/(2 M_f).";
    Sweeps, "sweeps", Count, "The sweeps of the default solver on the finest grid, or of an on-line learner until it settles.";
    Synchronous, "sync", Count, "The synchronous sweeps that cut the error of the values a thousandfold.";
    GaussSeidel, "seidel", Count, "The same for Gauss-Seidel sweeps.";
    Asynchronous, "async", Count, "The same for sweeps in random order.";
    Seconds, "seconds", Timing, "The time that the engine took, while other cases ran too.";
}

impl Quantity {
    /// Its heading in every table.
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// How it is shown.
    pub fn style(self) -> Style {
        self.describe().1
    }

    /// What it is, in a sentence.
    pub fn meaning(self) -> &'static str {
        self.describe().2
    }

    /// Whether it is plotted, and has an order of convergence.
    pub fn converges(self) -> bool {
        matches!(self.style(), Style::Error | Style::Limit)
    }

    /// `value` as a table shows it.
    pub fn show(self, value: f64) -> String {
        match self.style() {
            Style::Error | Style::Limit | Style::Small => size(value),
            Style::Plain | Style::Timing => output::significant(value, 5),
            Style::Count => output::count(value.round() as usize),
            // A share that falls short must not pass for the whole.
            Style::Share => format!("{}%", (value * 1e3 + 1e-9).floor() / 10.0),
            Style::Factor => {
                let decimals = (2.0 - (1.0 - value).abs().log10()).clamp(3.0, 12.0) as usize;
                format!("{value:.decimals$}")
            }
        }
    }
}

/// An error or a limit, to three digits.
pub fn size(value: f64) -> String {
    match value.abs() {
        ..NEGLIGIBLE => format!("<{NEGLIGIBLE:e}"),
        1e5.. => format!("{value:.2e}"),
        _ => output::significant(value, 3),
    }
}
