//! Errors in logged values.

use control_core::{InvalidArgument, Noise, Norm};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::Random;

/// The errors that a [`Sampler`](super::Sampler) adds to what it logs. The system never feels them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SensorNoise {
    /// Normal errors with this standard deviation, on each coordinate of each state.
    Gaussian(f64),
    /// Errors that are uniform up to these sizes, in the Euclidean norm. Finite actions stay exact.
    Bounded(Noise),
}

impl SensorNoise {
    pub(super) fn check(self) -> Result<(), InvalidArgument> {
        let sizes = match self {
            Self::Gaussian(deviation) => [deviation; 3],
            Self::Bounded(Noise { state, action, reward }) => [state, action, reward],
        };
        sizes
            .into_iter()
            .try_for_each(|size| InvalidArgument::non_negative("noise", size).map(drop))
    }

    pub(super) fn blur_state(self, state: &mut [f64], random: &mut Random) {
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        match self {
            Self::Gaussian(deviation) => state.iter_mut().for_each(|x| *x += deviation * normal()),
            Self::Bounded(Noise { state: radius, .. }) => {
                // A point on a sphere of two more dimensions casts a uniform shadow on the ball.
                let point: Vec<f64> = (0..state.len() + 2).map(|_| normal()).collect();
                let scale = radius / Norm::Euclidean.length(point.iter().copied());
                state.iter_mut().zip(point).for_each(|(x, error)| *x += scale * error);
            }
        }
    }

    /// Blurs a reward, and an action unless it is finite.
    pub(super) fn blur(self, reward: &mut f64, action: Option<&mut f64>, random: &mut Random) {
        let Self::Bounded(noise) = self else { return };
        *reward += noise.reward * random.random_range(-1.0..1.0);
        if let Some(action) = action {
            *action += noise.action * random.random_range(-1.0..1.0);
        }
    }
}
