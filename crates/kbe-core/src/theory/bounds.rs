//! The bounds that follow from constants alone, for a log without noise.

use control_core::{InvalidArgument, Lipschitz, Noise, Slopes};
use serde::{Deserialize, Serialize};

use super::Theory;
use crate::certificate::{bandwidth_bound, check_constants, next_state_slopes, stage_costs};

/// The constants of Theorems 3.8 and 4.9 as the paper prints them. **They bound nothing**: the
/// proofs drop a sum, and errors above βb do occur.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PrintedBound {
    /// C_{T−t} of eq. (23) and (73), for each stage t.
    pub stage_constants: Vec<f64>,
    /// β of eq. (45) and (102).
    pub beta: f64,
    /// βb, the error that the theorems claim is never exceeded.
    pub unsound_claim: f64,
}

impl Theory<'_> {
    /// L_h, which is 0 for a fixed sequence of actions.
    fn policy_constant(&self, lipschitz: &Lipschitz) -> Result<f64, InvalidArgument> {
        check_constants(lipschitz)?;
        let refuse = |reason| InvalidArgument::new("Lipschitz constants", reason);
        if self.evaluator.log.terminals.is_some() {
            return Err(refuse("they bound nothing on a log with terminal rows"));
        }
        if self.policy.is_open_loop() {
            return Ok(0.0);
        }
        if !self.evaluator.space().finite_columns.is_empty() {
            return Err(refuse("feedback over finite actions has none"));
        }
        lipschitz.policy.ok_or_else(|| refuse("feedback needs one for the policy"))
    }

    /// The paper's C, β and βb, from the constant L_k of the weights and a bound A_ρ on the size
    /// of the rewards. Split constants count as the greater of the two.
    pub fn printed_bound(
        &self,
        lipschitz: &Lipschitz,
        weight_slope: f64,
        reward_bound: f64,
    ) -> Result<PrintedBound, InvalidArgument> {
        let policy = self.policy_constant(lipschitz)?;
        InvalidArgument::non_negative("constant of the weights", weight_slope)?;
        InvalidArgument::non_negative("bound on the rewards", reward_bound)?;
        let continuous = self.evaluator.space().has_continuous_actions();
        let single = |slopes: Slopes| {
            if continuous { slopes.state.max(slopes.action) } else { slopes.state }
        };
        let growth =
            weight_slope * single(next_state_slopes(lipschitz)) * reward_bound * (1.0 + policy);
        let discount = self.evaluator.discount;
        // With no discount these are T − t − 1.
        let later = std::iter::successors(Some(0.0), |stages| Some(discount * (1.0 + stages)));
        let constants =
            later.take(self.evaluator.horizon).map(|n| single(lipschitz.reward) + growth * n);
        let mut stage_constants: Vec<f64> = constants.collect();
        let beta = stage_constants.iter().fold(0.0, |later, constant| constant + discount * later);
        stage_constants.reverse();
        Ok(PrintedBound { stage_constants, beta, unsound_claim: beta * self.bandwidth })
    }

    /// The paper's βb with Λ in place of L_k, which makes it true. Λ is the constant of the whole
    /// vector of weights in the 1-norm, as [`weight_slopes`](Self::weight_slopes) bounds it.
    pub fn repaired_bound(
        &self,
        lipschitz: &Lipschitz,
        lambda: f64,
        reward_bound: f64,
    ) -> Result<f64, InvalidArgument> {
        Ok(self.printed_bound(lipschitz, lambda, reward_bound)?.unsound_claim)
    }

    /// b Σ_t γ^t max(Qx, Qu)_{T−t}: the most that an estimate can be off if every query that it
    /// reaches is covered. It is infinite if the constants overflow.
    pub fn bandwidth_bound(&self, lipschitz: &Lipschitz) -> Result<f64, InvalidArgument> {
        let (policy, discount) = (self.policy_constant(lipschitz)?, self.evaluator.discount);
        let continuous = self.evaluator.space().has_continuous_actions();
        let costs =
            stage_costs(lipschitz, policy, Noise::default(), discount, self.evaluator.horizon);
        Ok(costs.map_or(f64::INFINITY, |costs| {
            bandwidth_bound(&costs, self.bandwidth, discount, continuous)
        }))
    }
}
