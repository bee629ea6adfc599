//! Orders of convergence, and spreads.

/// The mean of some numbers, and how far they spread.
#[derive(Debug, Clone, Copy)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation, if there are several.
    pub deviation: Option<f64>,
    pub least: f64,
    pub greatest: f64,
}

impl Spread {
    /// The spread of `values`, if there are any and none is missing.
    pub fn of(values: impl IntoIterator<Item = Option<f64>>) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().collect::<Option<_>>()?;
        let (all, count) = (values.iter().copied(), values.len() as f64);
        let mean = all.clone().sum::<f64>() / count;
        let squares: f64 = all.clone().map(|value| (value - mean).powi(2)).sum();
        Some(Self {
            mean,
            deviation: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()),
            least: all.clone().reduce(f64::min)?,
            greatest: all.reduce(f64::max)?,
        })
    }
}

impl From<f64> for Spread {
    fn from(value: f64) -> Self {
        Self { mean: value, deviation: None, least: value, greatest: value }
    }
}

/// The least-squares slope of ln y against ln x.
fn slope(points: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let logs = points.map(|(x, y)| (x.ln(), y.ln()));
    let middle = logs.clone().map(|(x, _)| x).sum::<f64>() / logs.clone().count() as f64;
    let rise: f64 = logs.clone().map(|(x, y)| (x - middle) * y).sum();
    rise / logs.map(|(x, _)| (x - middle).powi(2)).sum::<f64>()
}

/// The p for which errors y at steps x best follow C (xᵖ − `finest`ᵖ).
///
/// `finest` is 0 for errors from an exact answer. For errors from a grid of that step, a plain
/// slope would overstate the order, since the two errors partly cancel. There is then no
/// order if they fall no faster than that alone makes them.
pub fn order(points: &[(f64, f64)], finest: f64) -> Option<f64> {
    let points = points.iter().copied().filter(|&(x, _)| x > finest);
    let measured = Some(slope(points.clone())).filter(|slope| slope.is_finite())?;
    if finest == 0.0 {
        return Some(measured);
    }
    let modelled =
        |p: f64| slope(points.clone().map(|(x, _)| (x, ((x / finest).powf(p) - 1.0) / p)));
    let (mut low, mut high) = (1e-6, 16.0);
    if modelled(low) >= measured {
        return None;
    }
    for _ in 0..30 {
        let middle = (low + high) / 2.0;
        *(if modelled(middle) < measured { &mut low } else { &mut high }) = middle;
    }
    Some(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_law_gives_its_power_against_either_reference() {
        for (power, finest) in [(1.0, 0.0), (-0.5, 0.0), (0.5, 0.05_f64), (2.0, 0.05)] {
            let offset = if finest > 0.0 { finest.powf(power) } else { 0.0 };
            let points = [0.4, 0.2, 0.1_f64].map(|x| (x, 3.0 * (x.powf(power) - offset)));
            assert!((order(&points, finest).unwrap() - power).abs() < 1e-6);
        }
        assert_eq!(order(&[(0.1, 1.0)], 0.0), None);
        assert_eq!(order(&[(0.4, 1.0), (0.2, 0.9)], 0.1), None);
    }

    #[test]
    fn a_spread_needs_every_value() {
        let spread = Spread::of([1.0, 3.0, 5.0].map(Some)).unwrap();
        assert_eq!((spread.mean, spread.deviation, spread.least), (3.0, Some(2.0), 1.0));
        assert!(Spread::of([Some(1.0), None]).is_none());
    }
}
