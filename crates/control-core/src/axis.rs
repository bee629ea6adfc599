//! The extent of one state variable, and what happens at its ends.

use serde::{Deserialize, Serialize};

/// What happens at one end of an axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edge {
    /// The axis joins its other end, like an angle.
    Periodic,
    /// The outward part of the motion is dropped.
    Wall,
    /// The run ends. One of the system's exits must hold there.
    Exit,
}

/// The range of one state variable, with an [`Edge`] at each end.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// The low end.
    pub low: f64,
    /// The high end. On a periodic axis it is the same point as the low end.
    pub high: f64,
    /// What happens at the low end, and at the high end.
    pub edges: [Edge; 2],
}

impl Axis {
    /// An axis whose ends are joined.
    pub fn periodic(low: f64, high: f64) -> Self {
        Self { low, high, edges: [Edge::Periodic; 2] }
    }

    /// An axis with a wall at each end.
    pub fn walls(low: f64, high: f64) -> Self {
        Self { low, high, edges: [Edge::Wall; 2] }
    }

    /// An axis with an exit at each end.
    pub fn exits(low: f64, high: f64) -> Self {
        Self { low, high, edges: [Edge::Exit; 2] }
    }

    /// The length of the axis, if it is periodic.
    #[inline]
    pub fn period(&self) -> Option<f64> {
        (self.edges[0] == Edge::Periodic).then_some(self.high - self.low)
    }

    /// Wraps `x` round a periodic axis and stops it at a wall. It may pass an exit.
    #[inline]
    pub fn confine(&self, x: f64) -> f64 {
        if (self.low..self.high).contains(&x) {
            return x;
        }
        match self.period() {
            Some(period) => self.low + (x - self.low).rem_euclid(period),
            None if x < self.low && self.edges[0] == Edge::Wall => self.low,
            None if x > self.high && self.edges[1] == Edge::Wall => self.high,
            None => x,
        }
    }

    /// `count` evenly spaced points. They include both ends, or on a periodic axis the low one.
    pub fn points(&self, count: usize) -> Vec<f64> {
        (0..count).map(|index| self.point(index, count)).collect()
    }

    /// One of the [`points`](Self::points).
    pub fn point(&self, index: usize, count: usize) -> f64 {
        let cells = if self.period().is_some() { count } else { count.saturating_sub(1) };
        match index {
            0 => self.low,
            _ if index == cells => self.high,
            _ => self.low + (self.high - self.low) * index as f64 / cells as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_land_on_the_ends() {
        let points = Axis::walls(0.1, 0.3).points(7);
        assert_eq!((points[0], points[6]), (0.1, 0.3));
        assert_eq!(Axis::periodic(0.0, 4.0).points(4), [0.0, 1.0, 2.0, 3.0]);
    }

    #[test]
    fn each_edge_confines_in_its_own_way() {
        assert_eq!(Axis::periodic(-1.0, 1.0).confine(1.5), -0.5);
        let mixed = Axis { low: 0.0, high: 1.0, edges: [Edge::Wall, Edge::Exit] };
        assert_eq!([mixed.confine(-2.0), mixed.confine(2.0)], [0.0, 2.0]);
    }
}
