//! A boat in gusts makes for a harbour behind a reef. How often does its policy get there?

use std::f64::consts::PI;

use hjb_fd::{Actions, Axis, End, Grid, Rollout, Scheme, System};

const HARBOUR: usize = 0;

fn main() -> Result<(), hjb_fd::Error> {
    let boat = |gusts: f64| {
        System::new(|_, heading, rate| rate.copy_from_slice(&[heading[0].cos(), heading[0].sin()]))
            .with_diffusion(move |_, _, noise| noise.fill(gusts))
            .with_exit(|x| ((x[0] - 1.5).hypot(x[1]) <= 0.2).then_some(1.0))
            .with_exit(|x| (x[0].hypot(x[1]) <= 0.7).then_some(-1.0))
    };
    let grid = Grid::new([(Axis::walls(-2.0, 2.0), 129); 2])?;
    let headings = Actions::of(&Axis::periodic(-PI, PI).points(24))?;
    let scheme = Scheme::new(grid, headings, 0.3)?;

    // Both policies are tried in the same gusts, which only the second was solved for.
    for (name, expected_gusts) in [("calm", 0.0), ("gusts", 0.3)] {
        let solution = scheme.solve(&boat(expected_gusts))?;
        let runs = Rollout::new(&solution).with_seed(1).runs(&boat(0.3), &[-1.5, 0.1], 1000)?;
        let arrived = |end: End| matches!(end, End::Exit(exit) if exit.index == HARBOUR);
        println!(
            "solved for {name}: predicted {:.3}, achieved {:.3} ± {:.3}, {} of 1000 arrive",
            runs.each[0].predicted,
            runs.mean,
            runs.standard_error,
            runs.each.iter().filter(|run| arrived(run.end)).count()
        );
    }
    Ok(())
}
