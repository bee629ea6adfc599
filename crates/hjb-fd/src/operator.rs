//! The scheme one node at a time, as the paper writes it.

use control_core::{Interval, InvalidArgument};
use ndarray::{ArrayD, ArrayViewD, IxDyn};
use rand::SeedableRng;
use rand::seq::SliceRandom;

use crate::model::{FORBIDDEN, Pair};
use crate::{Error, Grid, Model, Scheme};

/// The order in which a sweep updates the nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Every node from the values of the sweep before: equation (7).
    Synchronous,
    /// Each node from the latest values, through the grid and back on alternate sweeps.
    GaussSeidel,
    /// Each node from the latest values, in a new random order on every sweep.
    Asynchronous {
        /// The seed of those orders.
        seed: u64,
    },
}

/// The operator F^δ of Munos's equation (6), for study. [`Solver`](crate::Solver) is far faster.
///
/// Each node and action has a reward, and weights on the neighbours that sum to a discount
/// β(x, u) < 1. F takes the best reward plus weighted value, and on the frontier gives R.
///
/// ```
/// use hjb_fd::{Actions, Axis, Grid, Operator, Order, Scheme, System};
///
/// let walk = System::new(|_, u, rate| rate[0] = u[0]).with_reward(|x, _| x[0]);
/// let grid = Grid::new([(Axis::walls(0.0, 1.0), 11)])?;
/// let model = Scheme::new(grid, Actions::of(&[-1.0, 1.0])?, 1.0)?.discretise(&walk)?;
///
/// let operator = Operator::new(&model)?;
/// let start = hjb_fd::ndarray::ArrayD::zeros(vec![11]);
/// let values = operator.iterates(start.view(), Order::Synchronous)?.nth(100).unwrap();
/// assert!(operator.bracket(values.view())?.width() < 1e-9);
/// # Ok::<(), hjb_fd::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Operator {
    grid: Grid,
    actions: usize,
    /// For each node, the one down and the one up each axis; itself where the grid ends.
    neighbours: Vec<u32>,
    /// For each node and action, the reward and then the rate toward each neighbour, over λ.
    rows: Vec<f64>,
    pub(crate) given: Vec<Option<f64>>,
}

impl Operator {
    /// The operator of a known or a learned model.
    pub fn new(model: &Model) -> Result<Self, Error> {
        let mut operator = Self::blank(&model.scheme, model.actions().count())?;
        let mut pair = Pair::zero(model.grid().dimension());
        for node in 0..model.grid().nodes() {
            operator.given[node] = model.given(node);
            for action in 0..operator.actions {
                model.read_pair(node, action, &mut pair);
                operator.set_pair(node, action, &pair);
            }
        }
        Ok(operator)
    }

    /// An operator with no frontier, at whose nodes no action may be chosen yet.
    pub(crate) fn blank(scheme: &Scheme, actions: usize) -> Result<Self, Error> {
        let grid = scheme.grid.clone();
        let (nodes, width) = (grid.nodes(), 2 * grid.dimension() + 1);
        scheme.budget()?.spend(nodes as f64 * (8 * actions * width) as f64)?;
        let around = |node| {
            let pairs = (0..scheme.grid.dimension()).map(move |i| scheme.grid.neighbours(node, i));
            pairs.flatten().map(move |other| other.unwrap_or(node) as u32)
        };
        let neighbours = (0..nodes).flat_map(around).collect();
        let mut rows = vec![0.0; nodes * actions * width];
        rows.iter_mut().step_by(width).for_each(|reward| *reward = FORBIDDEN);
        Ok(Self { grid, actions, neighbours, rows, given: vec![None; nodes] })
    }

    /// Sets one row, from a pair in the units of [`Pair::discretise`].
    pub(crate) fn set_pair(&mut self, node: usize, action: usize, pair: &Pair) {
        let sides = 2 * self.grid.dimension();
        let row = &mut self.rows[(node * self.actions + action) * (sides + 1)..][..=sides];
        row[0] = pair.reward;
        for (side, &other) in self.neighbours[node * sides..][..sides].iter().enumerate() {
            let toward = pair.rate[side / 2] * if side % 2 == 0 { -1.0 } else { 1.0 };
            let open = other as usize != node;
            row[side + 1] = if open { toward.max(0.0) + pair.diffusion[side / 2] } else { 0.0 };
        }
    }

    pub(crate) fn neighbours(&self, node: usize) -> impl Iterator<Item = usize> {
        let sides = 2 * self.grid.dimension();
        self.neighbours[node * sides..][..sides].iter().map(|&other| other as usize)
    }

    /// The reward, the total rate, and the rate-weighted sum of `value` over the neighbours.
    #[inline]
    pub(crate) fn sums(
        &self,
        node: usize,
        action: usize,
        value: impl Fn(usize) -> f64,
    ) -> [f64; 3] {
        let width = 2 * self.grid.dimension() + 1;
        let row = &self.rows[(node * self.actions + action) * width..][..width];
        let moves = row[1..].iter().zip(self.neighbours(node));
        moves.fold([row[0], 0.0, 0.0], |[reward, total, sum], (rate, other)| {
            [reward, total + rate, sum + rate * value(other)]
        })
    }

    /// Q(x, u): the braces of equation (6).
    #[inline]
    pub(crate) fn action_value(
        &self,
        node: usize,
        action: usize,
        value: impl Fn(usize) -> f64,
    ) -> f64 {
        let [reward, total, sum] = self.sums(node, action, value);
        (reward + sum) / (1.0 + total)
    }

    /// F at one node.
    #[inline]
    pub(crate) fn at(&self, node: usize, value: impl Fn(usize) -> f64) -> f64 {
        let tried = (0..self.actions).map(|action| self.action_value(node, action, &value));
        self.given[node].unwrap_or_else(|| tried.fold(FORBIDDEN, f64::max))
    }

    /// F applied to `values`.
    pub fn apply(&self, values: ArrayViewD<'_, f64>) -> Result<ArrayD<f64>, InvalidArgument> {
        let values = self.flatten(values)?;
        Ok(self.tabulate(|node| self.at(node, |other| values[other])))
    }

    /// The action at which F attains its maximum, as a row of [`Actions::table`].
    ///
    /// [`Actions::table`]: crate::Actions::table
    pub fn greedy(&self, values: ArrayViewD<'_, f64>) -> Result<ArrayD<u16>, InvalidArgument> {
        let values = self.flatten(values)?;
        Ok(self.tabulate(|node| {
            let worth = |action: usize| self.action_value(node, action, |other| values[other]);
            let best = (0..self.actions).rev().max_by(|&a, &b| worth(a).total_cmp(&worth(b)));
            best.unwrap_or(0) as u16
        }))
    }

    /// Where V^δ less `values` lies at every node, apart from rounding. See [`Solver`].
    ///
    /// [`Solver`]: crate::Solver
    pub fn bracket(&self, values: ArrayViewD<'_, f64>) -> Result<Interval, InvalidArgument> {
        let values = self.flatten(values)?;
        let gap = |node: usize| {
            let gains = (0..self.actions).map(|action| {
                let [reward, _, sum] =
                    self.sums(node, action, |other| values[other] - values[node]);
                reward + sum
            });
            self.given[node].unwrap_or_else(|| gains.fold(FORBIDDEN, f64::max)) - values[node]
        };
        let gaps = (0..values.len()).map(|node| Interval::point(gap(node)));
        Ok(gaps.reduce(Interval::hull).unwrap_or(Interval::ALL))
    }

    /// The greatest discount β(x, u), by which F at least shrinks any error: equation (8).
    pub fn contraction_factor(&self) -> f64 {
        let interior = (0..self.given.len()).filter(|&node| self.given[node].is_none());
        let pairs = interior.flat_map(|node| (0..self.actions).map(move |action| (node, action)));
        let fastest = pairs.map(|(node, action)| self.sums(node, action, |_| 0.0)[1]);
        1.0 - 1.0 / (1.0 + fastest.fold(0.0, f64::max))
    }

    /// Value iteration without end: `start`, and then the values after each sweep.
    pub fn iterates(
        &self,
        start: ArrayViewD<'_, f64>,
        order: Order,
    ) -> Result<impl Iterator<Item = ArrayD<f64>> + use<'_>, InvalidArgument> {
        let mut values = self.flatten(start)?;
        let mut nodes: Vec<usize> = (0..values.len()).rev().collect();
        let mut random = match order {
            Order::Asynchronous { seed } => Some(rand_pcg::Pcg64Mcg::seed_from_u64(seed)),
            _ => None,
        };
        Ok((0_usize..).map(move |sweep| {
            if sweep > 0 {
                match &mut random {
                    Some(random) => nodes.shuffle(random),
                    None => nodes.reverse(),
                }
                let before = (order == Order::Synchronous).then(|| values.clone());
                for &node in &nodes {
                    let seen = before.as_ref().unwrap_or(&values);
                    values[node] = self.at(node, |other| seen[other]);
                }
            }
            self.tabulate(|node| values[node])
        }))
    }

    fn flatten(&self, values: ArrayViewD<'_, f64>) -> Result<Vec<f64>, InvalidArgument> {
        self.grid.check_shape("values", values.shape())?;
        InvalidArgument::check(values.iter().all(|value| value.is_finite()), "values", || {
            "each must be finite".into()
        })?;
        Ok(values.iter().copied().collect())
    }

    fn tabulate<T>(&self, at: impl Fn(usize) -> T) -> ArrayD<T> {
        tabulate(&self.grid, at)
    }
}

/// An array of the grid's shape, from a function of the node's number.
pub(crate) fn tabulate<T>(grid: &Grid, at: impl Fn(usize) -> T) -> ArrayD<T> {
    let mut nodes = 0..;
    ArrayD::from_shape_simple_fn(IxDyn(grid.shape()), || at(nodes.next().unwrap_or(0)))
}
