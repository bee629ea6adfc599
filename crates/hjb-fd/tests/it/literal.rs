//! Equation (3) straight from a system, with none of the library's tables, and its exact solution.

use hjb_fd::{ContinuousSystem, Scheme};

/// One node and action: the reward, and the rate toward each neighbour.
type Row = (f64, Vec<(usize, f64)>);

pub struct Literal {
    discount_rate: f64,
    /// For each node, its exit's reward or else a row for each action.
    nodes: Vec<Result<Vec<Row>, f64>>,
}

impl Literal {
    pub fn new(scheme: &Scheme, system: &dyn ContinuousSystem, discount_rate: f64) -> Self {
        let (grid, steps) = (scheme.grid(), scheme.grid().steps());
        let row = |node: usize, state: &[f64], action: &[f64]| {
            let (mut rate, mut noise) = (vec![0.0; state.len()], vec![0.0; state.len()]);
            system.rate(state, action, &mut rate);
            system.diffusion(state, action, &mut noise);
            let mut moves = Vec::new();
            for (axis, &count) in grid.shape().iter().enumerate() {
                let stride: usize = grid.shape()[axis + 1..].iter().product();
                let index = node / stride % count;
                let spread = noise[axis].powi(2) / (2.0 * steps[axis].powi(2));
                for (sign, to) in [(-1.0, index + count - 1), (1.0, index + count + 1)] {
                    if to / count == 1 || grid.axes()[axis].period().is_some() {
                        let other = node - index * stride + to % count * stride;
                        moves.push((other, (sign * rate[axis]).max(0.0) / steps[axis] + spread));
                    }
                }
            }
            (system.reward(state, action), moves)
        };
        let node = |node| {
            let (state, actions) = (grid.state(node), scheme.actions().table());
            match system.exit(&state) {
                Some(exit) => Err(exit.reward),
                None => Ok(actions.outer_iter().map(|u| row(node, &state, &u.to_vec())).collect()),
            }
        };
        Self { discount_rate, nodes: (0..grid.nodes()).map(node).collect() }
    }

    /// (Q − V)/(1 − β) of one action.
    pub fn gain(&self, values: &[f64], node: usize, action: usize) -> f64 {
        let target = self.nodes[node].as_ref().map_or_else(
            |reward| *reward,
            |rows| {
                let (reward, moves) = &rows[action];
                let flow: f64 = moves.iter().map(|&(to, q)| q * (values[to] - values[node])).sum();
                (reward + flow) / self.discount_rate
            },
        );
        target - values[node]
    }

    pub fn best(&self, values: &[f64], node: usize) -> (usize, f64) {
        let actions = 0..self.nodes[node].as_ref().map_or(1, Vec::len);
        let gains = actions.map(|action| (action, self.gain(values, node, action)));
        gains.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
    }

    /// V^δ by policy iteration and Gaussian elimination.
    pub fn solve(&self) -> Vec<f64> {
        let mut policy = vec![0; self.nodes.len()];
        loop {
            let values = self.evaluate(&policy);
            let size = values.iter().fold(0.0_f64, |size, value| size.max(value.abs()));
            let mut improved = false;
            for (node, action) in policy.iter_mut().enumerate() {
                let (best, gain) = self.best(&values, node);
                if gain > self.gain(&values, node, *action) + 1e-10 * size {
                    (*action, improved) = (best, true);
                }
            }
            if !improved {
                return values;
            }
        }
    }

    fn evaluate(&self, policy: &[usize]) -> Vec<f64> {
        let count = policy.len();
        let mut matrix = vec![vec![0.0; count + 1]; count];
        for (node, row) in matrix.iter_mut().enumerate() {
            match &self.nodes[node] {
                Err(reward) => (row[node], row[count]) = (1.0, *reward),
                Ok(rows) => {
                    (row[node], row[count]) = (self.discount_rate, rows[policy[node]].0);
                    for &(to, rate) in &rows[policy[node]].1 {
                        row[node] += rate;
                        row[to] -= rate;
                    }
                }
            }
        }
        // The matrix is diagonally dominant, so it needs no pivoting.
        for pivot in 0..count {
            let own = matrix[pivot].clone();
            for row in matrix[pivot + 1..].iter_mut().filter(|row| row[pivot] != 0.0) {
                let factor = row[pivot] / own[pivot];
                row.iter_mut().zip(&own).skip(pivot).for_each(|(to, from)| *to -= factor * from);
            }
        }
        let mut values = vec![0.0; count];
        for (node, row) in matrix.iter().enumerate().rev() {
            let known: f64 = (node + 1..count).map(|other| row[other] * values[other]).sum();
            values[node] = (row[count] - known) / row[node];
        }
        values
    }
}
