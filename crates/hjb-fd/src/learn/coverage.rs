//! What a log does and does not show of a grid.

use serde::{Deserialize, Serialize};

use super::cells;
use super::evidence::Evidence;
use crate::{Grid, Scheme};

/// A log is too thin for a grid if it has less than this share of the pairs where it goes.
const LEAST_DENSITY: f64 = 2.0 / 3.0;

/// How much of a scheme the data cover. Nodes in an exit need no data, and are counted apart.
///
/// A *pair* is a node and an action. It is *seen* if a segment under that action lies near the node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The nodes outside every exit.
    pub nodes: usize,
    /// Those at which some action was seen.
    pub nodes_seen: usize,
    /// Their pairs.
    pub pairs: usize,
    /// The pairs that were seen.
    pub pairs_seen: usize,
    /// The frontier nodes whose reward was neither given nor seen.
    pub exit_nodes_unseen: usize,
    /// The share of pairs seen where the log goes: at the nodes seen, and at their neighbours.
    pub density: f64,
    /// If the log [`is_thin`](Self::is_thin), the finest grid like this one that it would support.
    /// There is none if too few of the actions were tried.
    pub supported_shape: Option<Vec<usize>>,
    /// The segments that the model was fitted to.
    pub segments: usize,
    /// The logged steps in no segment: off the grid, or outside the durations.
    pub steps_unused: usize,
    /// The least and the greatest duration that a segment could have.
    pub durations: [f64; 2],
    /// The cells that a segment crosses, on average. With many, the log's time step limits the
    /// accuracy, and a finer grid does not help.
    pub cells_per_segment: f64,
    /// The mean distance from a logged action to the nearest of the scheme's.
    pub mean_action_shift: f64,
    /// The greatest such distance.
    pub greatest_action_shift: f64,
}

impl Coverage {
    /// The share of all pairs that were seen.
    pub fn share(&self) -> f64 {
        self.pairs_seen as f64 / self.pairs.max(1) as f64
    }

    /// Whether every pair and every frontier node is known.
    pub fn is_complete(&self) -> bool {
        self.pairs_seen == self.pairs && self.exit_nodes_unseen == 0
    }

    /// Whether the log is too thin for the grid even where it goes: a density below 2/3.
    pub fn is_thin(&self) -> bool {
        self.density < LEAST_DENSITY
    }

    /// The account of `evidence`, at whose nodes so many actions were seen.
    pub(super) fn new(scheme: &Scheme, evidence: &Evidence, actions_seen: &[u16]) -> Self {
        let (grid, exits, cutter) = (&scheme.grid, &evidence.exits, &evidence.cutter);
        let nodes = exits.holds.iter().filter(|&&holds| !holds).count();
        let unseen_exit = |&node: &usize| {
            exits.holds[node]
                && exits.reward(node).is_none()
                && grid.all_neighbours(node).any(|other| !exits.holds[other])
        };
        let mut coverage = Self {
            nodes,
            nodes_seen: actions_seen.iter().filter(|&&count| count > 0).count(),
            pairs: nodes * scheme.actions.count(),
            pairs_seen: actions_seen.iter().map(|&count| usize::from(count)).sum(),
            exit_nodes_unseen: (0..grid.nodes()).filter(unseen_exit).count(),
            density: density(grid, scheme.actions.count(), actions_seen, &exits.holds),
            supported_shape: None,
            segments: evidence.segments,
            steps_unused: cutter.steps - evidence.steps_used,
            durations: [cutter.shortest, cutter.longest],
            cells_per_segment: evidence.cells_crossed / evidence.segments.max(1) as f64,
            mean_action_shift: cutter.action_shift[0] / cutter.steps.max(1) as f64,
            greatest_action_shift: cutter.action_shift[1],
        };
        if coverage.is_thin() {
            coverage.supported_shape = supported_shape(scheme, evidence);
        }
        coverage
    }
}

/// How many actions were seen at each node that is not in an exit.
pub fn count_actions(seen: &[bool], in_exit: &[bool]) -> Vec<u16> {
    let nodes = seen.chunks(seen.len() / in_exit.len()).zip(in_exit);
    nodes.map(|(seen, exit)| seen.iter().filter(|&&seen| seen && !exit).count() as u16).collect()
}

fn density(grid: &Grid, actions: usize, actions_seen: &[u16], in_exit: &[bool]) -> f64 {
    let visited = |node: usize| actions_seen[node] > 0;
    let near =
        |&node: &usize| visited(node) || !in_exit[node] && grid.all_neighbours(node).any(visited);
    let seen: usize = actions_seen.iter().map(|&count| usize::from(count)).sum();
    seen as f64 / ((0..grid.nodes()).filter(near).count() * actions).max(1) as f64
}

fn supported_shape(scheme: &Scheme, evidence: &Evidence) -> Option<Vec<usize>> {
    /// The evidence is placed only to within a cell, so the answer keeps clear of the limit.
    const MARGIN: f64 = 1.1;
    let (grid, actions) = (&scheme.grid, scheme.actions.count());
    let mut factor = 1.0;
    loop {
        factor *= 0.85;
        let smaller = |&nodes: &usize| ((nodes as f64 * factor) as usize).max(nodes.min(3));
        let coarse = grid.with_shape(&grid.shape().iter().map(smaller).collect::<Vec<_>>()).ok()?;
        let in_exit = |node| {
            let state = coarse.state(node).into_iter().enumerate();
            let nearest = cells::nearest(grid, state.map(|(axis, x)| grid.position(axis, x)));
            nearest.is_some_and(|node| evidence.exits.holds[node])
        };
        let in_exit: Vec<bool> = (0..coarse.nodes()).map(in_exit).collect();
        let counts = count_actions(&evidence.seen(grid, &coarse, actions), &in_exit);
        if density(&coarse, actions, &counts, &in_exit) >= MARGIN * LEAST_DENSITY {
            return Some(coarse.shape().to_vec());
        }
        if coarse.shape().iter().all(|&nodes| nodes <= 3) {
            return None;
        }
    }
}
