//! Constants that have no closed form.

use control_core::{Axis, for_each_point};

/// The greatest value of a smooth `function` on a box, raised by 0.1%.
///
/// It starts from a lattice of `points` on each axis, and closes in on the best of them.
pub(super) fn greatest(axes: &[Axis], points: usize, function: impl Fn(&[f64]) -> f64) -> f64 {
    let mut mesh: Vec<Vec<f64>> = axes.iter().map(|axis| axis.points(points)).collect();
    let (mut best, mut place) = (f64::NEG_INFINITY, vec![0.0; axes.len()]);
    let mut share = 1.0 / points as f64;
    for _ in 0..20 {
        for_each_point(&mesh.iter().map(Vec::as_slice).collect::<Vec<_>>(), |_, point| {
            let value = function(point);
            if value > best {
                best = value;
                place.copy_from_slice(point);
            }
        });
        let around = |(axis, &x): (&Axis, &f64)| {
            let step = share * (axis.high - axis.low);
            [-1.0, -0.5, 0.0, 0.5, 1.0].map(|k| axis.confine(x + k * step)).to_vec()
        };
        mesh = axes.iter().zip(&place).map(around).collect();
        share /= 2.0;
    }
    1.001 * best
}
