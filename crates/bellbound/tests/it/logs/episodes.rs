//! Where episodes start and end.

use bellbound::log::starts;
use ndarray::array;

use super::*;

/// The cart without next states, and without the other columns in `names`.
fn rows_only(names: &str) -> String {
    without(&csv(), &format!("x_next v_next {names}"))
}

/// A row with only an observation after each truncated one.
fn with_final_observations() -> String {
    let rows = rows_only("").replace("-0.125,0,1\n", "-0.125,0,1\n1,1,-0.5,0.625,,,,\n");
    rows + "2,1,1.25,-0.5,,,,\n"
}

/// Runs of 50 rows each of a system that `step` moves, and that is reset without a mark.
fn unmarked(runs: usize, step: fn([f64; 2], f64) -> [f64; 2]) -> String {
    let mut text = "x,v,u,reward\n".to_owned();
    for run in 0..runs {
        let mut state = [(run % 3) as f64 * 8.0 - 8.0, 4.0];
        for row in 0..50 {
            let u = (row * row / 3 % 3) as f64 - 1.0;
            text += &format!("{},{},{u},0\n", state[0], state[1]);
            state = step(state, u);
        }
    }
    text
}

fn swing([x, v]: [f64; 2], u: f64) -> [f64; 2] {
    [x + 0.05 * v, v + 0.05 * (u - 3.0 * x.sin() - v)]
}

#[test]
fn any_one_mark_keeps_episodes_apart() {
    for others in ["time truncated", "episode truncated", "episode time"] {
        assert_eq!(transitions(&problem(""), rows_only(others)), without_truncated(), "{others}");
    }
}

#[test]
fn an_episode_may_end_on_a_row_with_only_an_observation() {
    for others in ["", "time truncated", "episode time", "episode time truncated"] {
        let text = without(&with_final_observations(), others);
        assert_eq!(transitions(&problem(""), text), CART, "{others}");
    }
    let flag_on_the_observation = "x,v,u,reward,terminal\n1,2,0,3,0\n4,5,,,1\n";
    assert_eq!(transitions(&problem(""), flag_on_the_observation), [([1.0, 2.0, 0.0, 3.0], None)]);
    let lost_action = rows_only("").replace("1.5,-1,", "1.5,,");
    refused(&problem(""), lost_action, &["line 3", "`u` is missing"]);
}

#[test]
fn episodes_may_be_interleaved() {
    for (text, expected) in [(csv(), CART.to_vec()), (rows_only(""), without_truncated())] {
        let named = with_column(&text, "episode", |_, number| format!("env {number}"));
        let lines: Vec<&str> = named.lines().collect();
        let mixed = [0, 1, 4, 2, 6, 5, 7, 3].map(|line| lines[line]).join("\n");
        assert_eq!(transitions(&problem(""), &mixed), expected);
        refused(&problem(""), mixed.replace("3.5", "inf"), &["line 5"]);
    }
}

#[test]
fn the_next_state_of_a_terminal_row_is_never_used() {
    let problem = problem("reward_per = 'step'");
    for placeholder in [",", "nan,nan", "1234.5678,-1e30", "-1,0.25"] {
        let text = csv().replace("2,0,0,1,0", &format!("2,{placeholder},1,0"));
        assert_eq!(transitions(&problem, &text), CART);
        let log = read(&problem, &text).unwrap();
        let ends = log.steps(&problem).unwrap().map(|step| step.end.map(|end| [end[0], end[1]]));
        assert!(ends.eq(CART.map(|(_, next)| next)));
        assert_eq!(log.state_noise(Default::default()), 0.0);
    }
}

#[test]
fn steps_know_their_time_and_whether_they_follow_on() {
    let problem = problem("reward_per = 'step'");
    let log = read(&problem, with_final_observations()).unwrap();
    let steps: Vec<_> = log.steps(&problem).unwrap().collect();
    let follow_on = steps.iter().map(|step| step.continues);
    assert!(follow_on.eq([false, true, true, false, true, false, true]));
    assert!(
        steps.iter().zip(CART).all(|(step, ([.., reward], _))| step.reward == Some(2.0 * reward))
    );
    assert!(log.steps(&super::problem("")).is_err_and(|e| e.message().contains("reward_per")));
}

#[test]
fn starts_come_from_the_episodes_or_from_a_file() {
    let (problem, sandbox) = (problem("starts = 'episodes'"), Sandbox::new());
    let expected = array![[0.5, 1.0], [-1.0, 0.25], [2.0, -0.5]];
    let log = read(&problem, saved("cart-plain.npz")).unwrap();
    assert_eq!(starts(&problem, &log, None).unwrap(), expected);
    let from = |text: &str| starts(&problem, &log, Some(&sandbox.write("starts", text)));
    for text in
        ["0.5,1\n-1,0.25\n2,-0.5", "V;X\n1;0,5\n0,25;-1\n-0,5;2", "# x v\n.5 1\n-1 .25\n2 -.5"]
    {
        assert_eq!(from(text).unwrap(), expected, "{text}");
    }
    ndarray_npy::write_npy(sandbox.path("starts"), &expected).unwrap();
    assert_eq!(starts(&problem, &log, Some(&sandbox.path("starts"))).unwrap(), expected);
    for bad in ["1,2,3\n", "x,v\n1,\n", "x,v\n", "a,b\n1,2\n", "1,2\n3\n4,5\n", "1\n2,3\n4,5\n"] {
        assert!(from(bad).is_err(), "{bad}");
    }
}

#[test]
fn an_unmarked_reset_is_refused_until_the_problem_says_what_it_is() {
    let exactly_linear = |[x, _]: [f64; 2], u: f64| [x + 0.25, u];
    let coarse_sensor = |[x, v]: [f64; 2], _| [x + f64::from(v == 4.0) / 4.0, (v + 1.0) % 5.0];
    for step in [swing, exactly_linear, coarse_sensor] {
        let text = unmarked(6, step);
        refused(&problem(""), &text, &["line 52", "like a reset", "jumps = \"reset\""]);
        assert_eq!(transitions(&problem("log.jumps = 'reset'"), &text).len(), 6 * 49);
        assert_eq!(transitions(&problem("log.jumps = 'keep'"), &text).len(), 6 * 50 - 1);
        assert_eq!(transitions(&problem(""), unmarked(1, step)).len(), 49);
    }
}

#[test]
fn neither_a_switch_nor_a_periodic_seam_is_a_reset() {
    let switch = with_column(&unmarked(1, swing), "v", |row, _| (row / 12 % 2).to_string());
    assert_eq!(transitions(&problem(""), switch).len(), 49);
    let turning = unmarked(1, |[x, v], u| [(x + 8.7 + 0.1 * u) % 16.0 - 8.0, v + 0.1 * u]);
    let periodic = VARIABLES.replace("\"x\"", "\"x\", range = [-8, 8], edge = \"periodic\"");
    assert_eq!(transitions(&parse(&periodic), &turning).len(), 49);
    refused(&problem(""), turning, &["periodic"]);
}

#[test]
fn shuffled_rows_are_not_paired() {
    let text = unmarked(6, swing);
    let mut lines: Vec<&str> = text.lines().collect();
    lines[1..]
        .sort_by_key(|line| line.bytes().fold(0_u64, |h, b| (h ^ u64::from(b)) * 7919 % 1_000_003));
    refused(&problem(""), lines.join("\n"), &["do not seem to follow one another"]);
}

#[test]
fn runs_that_take_turns_without_an_episode_column_are_not_paired() {
    let text = edited(&unmarked(3, swing), |line, fields| {
        fields.push(if line == 0 { "truncated".into() } else { (line % 50 == 0).to_string() });
    });
    let lines: Vec<&str> = text.lines().collect();
    let in_turn = (0..150).map(|k| lines[1 + k % 3 * 50 + k / 3]);
    let mixed = Vec::from_iter([lines[0]].into_iter().chain(in_turn)).join("\n");
    refused(&problem(""), mixed, &["do not seem to follow one another", "`episode`"]);

    // Neither is an orbit of 12 rows taken for 12 runs.
    let (sin, cos) = (std::f64::consts::PI / 6.0).sin_cos();
    let orbit = std::iter::successors(Some([1.0, 0.0]), |[x, v]| {
        Some([cos * x + sin * v, cos * v - sin * x])
    });
    let rows = orbit.take(200).map(|[x, v]| format!("{x},{v},0,0\n"));
    assert_eq!(
        transitions(&problem(""), "x,v,u,r\n".to_owned() + &String::from_iter(rows)).len(),
        199
    );
}

#[test]
fn a_jump_within_a_marked_episode_is_kept_and_reported() {
    let text = edited(&unmarked(3, swing), |line, fields| {
        fields.push(if line == 0 { "episode".into() } else { u8::from(line > 100).to_string() });
    });
    let account = read(&problem(""), text).unwrap().account;
    assert_eq!(account.steps, 148);
    assert!(account.notes[0].contains("line 52: `x` jumps"), "{:?}", account.notes);
}

#[test]
fn no_step_crosses_a_gap_in_time() {
    let timed = |time: fn(usize) -> usize| {
        edited(&unmarked(1, swing), |line, fields| {
            fields.push(if line == 0 { "time".into() } else { time(line).to_string() });
        })
    };
    let mut expected = transitions(&problem(""), timed(|line| line));
    expected.remove(19);
    let one_row_lost = timed(|line| line + usize::from(line > 20));
    assert_eq!(transitions(&problem(""), &one_row_lost), expected);
    assert!(read(&problem(""), one_row_lost).unwrap().account.notes[0].contains("line 22"));
    let one_step_short = timed(|line| 10 * line - 3 * usize::from(line == 50));
    assert_eq!(read(&problem(""), one_step_short).unwrap().time_step(), Some(10.0));
    let backward = timed(|line| if line == 30 { 25 } else { line });
    refused(&problem(""), backward, &["line 31", "time runs backward", "sort the rows"]);
    refused(&problem(""), timed(|line| line / 2), &["line 4", "time stands still"]);
}

#[test]
fn a_done_that_looks_like_a_time_limit_must_be_explained() {
    let text = edited(&unmarked(3, swing), |line, fields| {
        fields.push(if line == 0 { "done".into() } else { (line % 50 == 0).to_string() });
    });
    refused(&problem(""), &text, &["like a time limit", "truncated = \"done\""]);
    let count = |key: &str| {
        let all = transitions(&problem(&format!("log.{key} = 'done'")), &text);
        (all.len(), all.iter().filter(|(_, next)| next.is_none()).count())
    };
    assert_eq!([count("truncated"), count("terminal")], [(147, 0), (150, 3)]);
}

#[test]
fn a_step_into_an_exit_ends_the_return_with_its_reward() {
    let problem =
        problem("discount = 0.5\nexit = [{ when = 'x >= 1.75 or v >= 1.5', reward = 8 }]");
    let entering = ([0.5, 1.0, 1.0, -0.25 + 0.5 * 8.0], None);
    assert_eq!(transitions(&problem, csv()), [entering, CART[2], CART[3], CART[4]]);
    assert_eq!(transitions(&problem, rows_only("")), [entering, CART[2], CART[3]]);
    let cut_short = "t,x,v,u,r\n0,0,0,1,1\n1,0.5,0,1,1\n2,1,0,1,1\n3,1.5,0,1,1\n3.5,1.75,0,1,1\n";
    assert_eq!(transitions(&problem, cut_short)[3], ([1.5, 0.0, 1.0, 1.0 + 0.5 * 8.0], None));
}

#[test]
fn an_action_that_was_never_logged_is_refused() {
    let problem = problem("policy.sequence = [1, 0]");
    let check = |text: &str| {
        let log = read(&problem, text).unwrap();
        log.stages(&problem).unwrap().check_actions(&problem, &problem.policies[0])
    };
    assert!(check(&csv()).is_ok());
    let error = check(&with_column(&csv(), "u", |_, _| "1".into())).unwrap_err();
    assert!(error.message().contains("u = 0 at stage 1, which was never logged"), "{error}");
}
