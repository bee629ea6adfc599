//! A log of runs of a continuous-time system.

use ndarray::{ArrayView1, ArrayView2};

use crate::InvalidArgument;

/// Runs of a continuous-time system, as rows of states. A row's action is held until the next row.
///
/// Add whole episodes from arrays, or record them step by step:
///
/// ```
/// use control_core::Trajectories;
/// use control_core::ndarray::array;
///
/// let mut log = Trajectories::new(1, 1);
/// let (times, states, actions) = (array![0.0, 0.5], array![[0.0], [0.5]], array![[1.0], [1.0]]);
/// log.push_episode(times.view(), states.view(), actions.view(), None)?;
///
/// log.start(&[0.9])?;
/// log.step(&[1.0], 0.1, 0.0, &[1.0])?;
/// log.exit(5.0)?;
/// assert_eq!((log.rows(), log.episodes().count()), (4, 2));
/// # Ok::<(), control_core::InvalidArgument>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Trajectories {
    state_width: usize,
    action_width: usize,
    states: Vec<f64>,
    // These three have an entry for each row but an episode's last.
    actions: Vec<f64>,
    durations: Vec<f64>,
    rewards: Vec<f64>,
    /// The first row of each episode, and the reward of the exit that ended it.
    episodes: Vec<(usize, Option<f64>)>,
}

/// One run in a [`Trajectories`]. It has one more state than it has steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Episode<'a> {
    /// The states, one after another.
    pub states: &'a [f64],
    /// The action of each step, one after another.
    pub actions: &'a [f64],
    /// The time that each step took.
    pub durations: &'a [f64],
    /// The reward per unit of time in each step.
    pub rewards: &'a [f64],
    /// The reward for leaving at the last state, if the run ended by an exit.
    pub exit: Option<f64>,
}

impl Trajectories {
    /// An empty log, of states and actions that have so many numbers each.
    pub fn new(state_width: usize, action_width: usize) -> Self {
        Self {
            state_width,
            action_width,
            states: Vec::new(),
            actions: Vec::new(),
            durations: Vec::new(),
            rewards: Vec::new(),
            episodes: Vec::new(),
        }
    }

    /// Begins an episode at `state`.
    #[inline]
    pub fn start(&mut self, state: &[f64]) -> Result<(), InvalidArgument> {
        self.check("state", state, self.state_width)?;
        self.episodes.push((self.rows(), None));
        self.states.extend_from_slice(state);
        Ok(())
    }

    /// Goes on to `next_state`, by holding `action` for `duration` at `reward` per unit of time.
    #[inline]
    pub fn step(
        &mut self,
        action: &[f64],
        duration: f64,
        reward: f64,
        next_state: &[f64],
    ) -> Result<(), InvalidArgument> {
        self.check("state", next_state, self.state_width)?;
        self.check("action", action, self.action_width)?;
        self.check("reward", &[reward], 1)?;
        InvalidArgument::check(duration > 0.0 && duration.is_finite(), "time", || {
            format!("it must increase, and moves by {duration} at row {}", self.rows())
        })?;
        self.open_episode()?;
        self.states.extend_from_slice(next_state);
        self.actions.extend_from_slice(action);
        self.durations.push(duration);
        self.rewards.push(reward);
        Ok(())
    }

    /// Records that the latest episode left the state space at its last state, for `reward` (R).
    pub fn exit(&mut self, reward: f64) -> Result<(), InvalidArgument> {
        self.check("exit reward", &[reward], 1)?;
        *self.open_episode()? = Some(reward);
        Ok(())
    }

    /// Adds an episode with one row for each of `times`. `rewards` are per unit of time, and 0 if
    /// not given. The last row's action and reward are not used. On an error nothing is added.
    pub fn push_episode(
        &mut self,
        times: ArrayView1<'_, f64>,
        states: ArrayView2<'_, f64>,
        actions: ArrayView2<'_, f64>,
        rewards: Option<ArrayView1<'_, f64>>,
    ) -> Result<(), InvalidArgument> {
        let rows = times.len();
        let lengths = [states.nrows(), actions.nrows(), rewards.map_or(rows, |r| r.len())];
        InvalidArgument::check(rows > 0 && lengths == [rows; 3], "episode", || {
            format!("it has {rows} times, and {lengths:?} states, actions and rewards")
        })?;
        let mut episode = Self::new(self.state_width, self.action_width);
        episode.start(&states.row(0).to_vec())?;
        for row in 1..rows {
            let (action, state) = (actions.row(row - 1).to_vec(), states.row(row).to_vec());
            let reward = rewards.map_or(0.0, |rewards| rewards[row - 1]);
            episode.step(&action, times[row] - times[row - 1], reward, &state)?;
        }
        self.append(&episode)
    }

    /// Adds the episodes of `other`.
    pub fn append(&mut self, other: &Self) -> Result<(), InvalidArgument> {
        InvalidArgument::check(self.widths() == other.widths(), "trajectories", || {
            format!("their widths are {:?}, not {:?}", other.widths(), self.widths())
        })?;
        let rows = self.rows();
        self.episodes.extend(other.episodes.iter().map(|&(first, exit)| (rows + first, exit)));
        self.states.extend_from_slice(&other.states);
        self.actions.extend_from_slice(&other.actions);
        self.durations.extend_from_slice(&other.durations);
        self.rewards.extend_from_slice(&other.rewards);
        Ok(())
    }

    /// How many numbers a state has, and how many an action has.
    pub fn widths(&self) -> (usize, usize) {
        (self.state_width, self.action_width)
    }

    /// The number of states in all episodes.
    #[inline]
    pub fn rows(&self) -> usize {
        self.durations.len() + self.episodes.len()
    }

    /// The episodes, in the order in which they were added.
    pub fn episodes(&self) -> impl ExactSizeIterator<Item = Episode<'_>> {
        self.episodes.iter().enumerate().map(|(index, &(first, exit))| {
            let end = self.episodes.get(index + 1).map_or(self.rows(), |next| next.0);
            let steps = first - index..end - index - 1;
            Episode {
                states: &self.states[first * self.state_width..end * self.state_width],
                actions: &self.actions
                    [steps.start * self.action_width..steps.end * self.action_width],
                durations: &self.durations[steps.clone()],
                rewards: &self.rewards[steps],
                exit,
            }
        })
    }

    fn open_episode(&mut self) -> Result<&mut Option<f64>, InvalidArgument> {
        match self.episodes.last_mut() {
            Some((_, exit @ None)) => Ok(exit),
            _ => Err(InvalidArgument::new("trajectories", "no episode is under way: start one")),
        }
    }

    #[inline]
    fn check(&self, name: &'static str, row: &[f64], width: usize) -> Result<(), InvalidArgument> {
        let holds = row.len() == width && row.iter().all(|value| value.is_finite());
        InvalidArgument::check(holds, name, || {
            format!("row {} must have {width} finite numbers, not {row:?}", self.rows())
        })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn episodes_come_back_as_they_went_in() -> Result<(), InvalidArgument> {
        let mut log = Trajectories::new(2, 1);
        log.start(&[0.0, 1.0])?;
        log.step(&[7.0], 0.5, -1.0, &[2.0, 3.0])?;
        log.exit(4.0)?;
        let (states, actions) = (array![[5.0, 5.0], [6.0, 6.0]], array![[8.0], [9.0]]);
        log.push_episode(array![1.0, 3.0].view(), states.view(), actions.view(), None)?;
        let episodes: Vec<_> = log.episodes().collect();
        assert_eq!((episodes[0].states, episodes[0].exit), (&[0.0, 1.0, 2.0, 3.0][..], Some(4.0)));
        assert_eq!((episodes[1].actions, episodes[1].durations), (&[8.0][..], &[2.0][..]));
        Ok(())
    }

    #[test]
    fn a_refused_episode_leaves_nothing_behind() {
        let mut log = Trajectories::new(1, 1);
        let rows = array![[0.0], [1.0], [2.0]];
        let error = log.push_episode(array![0.0, 1.0, 1.0].view(), rows.view(), rows.view(), None);
        assert!(error.unwrap_err().to_string().contains("row 2"));
        assert_eq!(log.rows(), 0);
        assert!(log.step(&[0.0], 1.0, 0.0, &[0.0]).is_err());
    }
}
