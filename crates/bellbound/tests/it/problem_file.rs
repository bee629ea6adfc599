//! Problem files: what they mean, and how their mistakes are reported.

use std::path::Path;

use bellbound::problem::{PolicyKind, Problem, Starts};
use control_core::{ContinuousSystem, Exit, Interval, Policy, Quantity, for_each_point};
use ndarray::array;

use crate::harness::{Sandbox, fixture};

const VARIABLES: &str = "[[state]]\nname = 'x'\n[[action]]\nname = 'u'\n";

fn load(name: &str) -> Problem {
    Problem::load(&fixture("problems").join(name), &[]).unwrap()
}

fn parse(text: &str) -> bellbound::Result<Problem> {
    Problem::parse(Path::new("p.toml"), text, &[])
}

fn feedback(problem: &Problem) -> &dyn Policy {
    let PolicyKind::Feedback(policy) = &problem.policies[0].kind else { panic!("no feedback") };
    policy
}

#[test]
fn the_cart_pole_has_its_published_rates() {
    let problem = load("cartpole.toml");
    let (v, th, w, u) = (0.3, 0.7_f64, -1.2, 10.0);
    let push = (u + 0.05 * w * w * th.sin()) / 1.1;
    let spin = (9.8 * th.sin() - push * th.cos()) / (0.5 * (4.0 / 3.0 - th.cos().powi(2) / 11.0));
    let (system, mut rate) = (problem.system().unwrap(), [0.0; 4]);
    system.rate(&[1.0, v, th, w], &[u], &mut rate);
    for (found, expected) in rate.iter().zip([v, push - spin * th.cos() / 22.0, w, spin]) {
        assert!((found - expected).abs() < 1e-13);
    }
    let dependence = system.dependence(Quantity::Rate(3)).unwrap();
    assert_eq!((dependence.states, dependence.action), (vec![2, 3], true));
}

#[test]
fn tables_match_the_system_at_each_point() {
    for name in ["cartpole.toml", "hill.toml", "dubins.toml", "diffusion.toml", "whirl.toml"] {
        let problem = load(name);
        let (system, axes) = (problem.system().unwrap(), problem.axes().unwrap());
        let mesh: Vec<_> = axes.iter().zip([5, 3, 1, 4]).map(|(axis, n)| axis.points(n)).collect();
        let mesh: Vec<&[f64]> = mesh.iter().map(Vec::as_slice).collect();
        let points = mesh.iter().map(|axis| axis.len()).product();
        let (mut tables, mut exits) = (vec![0.0; 3 * points], vec![None; points]);
        let quantities = [Quantity::Reward, Quantity::Rate(1), Quantity::Diffusion(1)];
        system.tabulate(&quantities, &mesh, &[0.5], &mut tables);
        system.tabulate_exits(&mesh, &mut exits);
        for_each_point(&mesh, |point, state| {
            let (mut rate, mut diffusion) = (state.to_vec(), state.to_vec());
            system.rate(state, &[0.5], &mut rate);
            system.diffusion(state, &[0.5], &mut diffusion);
            let expected = [system.reward(state, &[0.5]), rate[1], diffusion[1]];
            assert_eq!([0, 1, 2].map(|table| tables[table * points + point]), expected);
            assert_eq!(exits[point], system.exit(state));
        });
    }
}

#[test]
fn the_first_exit_that_holds_counts() {
    let problem = load("hill.toml");
    let system = problem.system().unwrap();
    assert_eq!(system.exit(&[1.0, 0.0]), Some(Exit { index: 0, reward: 1.0 }));
    assert_eq!(system.exit(&[1.0, 3.0]), Some(Exit { index: 1, reward: -1.0 }));
    assert_eq!(system.exit(&[0.9, 2.9]), None);
    assert!(!system.may_exit(&[Interval::new(-0.9, 0.9); 2]));
    assert!(system.may_exit(&[Interval::new(0.0, 1.0); 2]));
}

#[test]
fn set_changes_a_constant_and_those_that_follow_from_it() {
    let text = format!("starts = [['b']]\n{VARIABLES}[constants]\nb = '2*a'\na = 1");
    let set = |name: &str| Problem::parse(Path::new("p"), &text, &[(name.into(), "3/2".into())]);
    assert_eq!(set("a").unwrap().starts, Some(Starts::Given(array![[3.0]])));
    assert!(set("c").unwrap_err().message().contains("`c` is not under [constants]"));
}

#[test]
fn the_time_step_converts_a_discount() {
    let per_step = parse(&format!("discount = 0.5\n{VARIABLES}")).unwrap();
    assert_eq!(per_step.discount_rate(Some(0.25)).unwrap(), 4.0 * 2_f64.ln());
    assert!(per_step.discount_rate(None).unwrap_err().message().contains("no time step"));
    let rate = parse(&format!("discount_rate = 'ln(2)'\n{VARIABLES}[log]\ndt = 2")).unwrap();
    assert_eq!(rate.discount(None).unwrap(), 0.25);
}

#[test]
fn labels_belong_to_their_own_action() {
    let problem = parse(
        r#"state = [{ name = "x" }]
        action = [
          { name = "fan", values = ["off", "on"] },
          { name = "heat", values = ["off", "a little", "on"] },
          { name = "turn", values = ["-pi", "pi"] },
        ]
        policy.feedback = ["on", "if(x > t, on, 'a little')", "pi*sign(x)"]"#,
    )
    .unwrap();
    assert_eq!(problem.action_table().unwrap().dim(), (12, 3));
    let (policy, mut actions) = (feedback(&problem), [0.0; 6]);
    policy.act_many(1, 2, &[2.0, -1.0], &mut actions).unwrap();
    assert_eq!(problem.describe_action(&actions[..3]), "fan = on, heat = on, turn = 3.14159");
    assert_eq!(
        problem.describe_action(&actions[3..]),
        "fan = on, heat = a little, turn = -3.14159"
    );
    let mut ranges = [Interval::ALL; 3];
    assert!(policy.enclose(1, &[Interval::new(0.5, 2.0)], &mut ranges));
    assert_eq!(ranges[1..], [Interval::new(1.0, 2.0), Interval::point(std::f64::consts::PI)]);
    assert!(
        policy.act(0, &[0.0], &mut actions[..3]).unwrap_err().0.contains("not among the values")
    );
    assert_eq!((policy.first_stage_like(4), policy.is_open_loop()), (4, false));
    assert_eq!(feedback(&load("damped.toml")).first_stage_like(4), 0);
}

#[test]
fn a_value_that_is_not_finite_is_traced_to_its_cause() {
    let text = "reward = '2*root'\n[define]\nroot = 'sqrt(x - u)'\n".to_owned() + VARIABLES;
    let problem = parse(&text).unwrap();
    let error = problem.known_parts().unwrap().not_finite(Quantity::Reward, &[1.0], &[3.0]);
    insta::assert_snapshot!(error, @r"
    error: the reward is not finite at x = 1, u = 3
     --> p.toml:1:10
      |
    1 | reward = '2*root'
      |          ^^^^^^^^
      |
      = help: it needs sqrt(-2), at p.toml:3
      = help: change the formula, or guard it with `if(condition, a, b)`
    ");
}

#[test]
fn mistakes_are_refused_at_their_line() {
    // Each case is the top of the file, and what follows the action's name on line 5.
    for (top, bottom, line, phrase) in [
        ("horizn = 3", "", 1, "did you mean `horizon`"),
        ("horizon = 2.5", "", 1, "whole number"),
        ("horizon = 1e12", "", 1, "100,000"),
        ("horizon = ", "", 1, "not valid TOML"),
        ("format = 2", "", 1, "format = 1"),
        ("discount = 1.5", "", 1, "at most 1"),
        ("discount = nan", "", 1, "finite"),
        ("discount_rate = '1/0'", "", 1, "it needs 1 / 0"),
        ("starts = [[1, 2]]", "", 1, "2 numbers, for 1 state"),
        ("starts = [['x']]", "", 1, "cannot depend on the state `x`"),
        ("", "horizon = 3", 6, "top of the file"),
        ("", "values = [1, 1]", 6, "all different"),
        ("", "range = [1, 0]", 6, "low to high"),
        ("", "range = [0, 1]\nedge = 'peridic'", 7, "did you mean `periodic`"),
        ("", "[constants]\nx = 1", 7, "`x` has two meanings"),
        ("", "[constants]\npi = 3", 7, "`pi` has two meanings"),
        ("", "[constants]\nt = 3\n[policy]\nfeedback = 't'", 9, "`t` has two meanings"),
        ("", "[define]\na = 'b'\nb = 'a + 1'", 8, "refers to itself"),
        ("", "[define]\nspeed = 'x'\nb = 'sped'", 8, "did you mean `speed`"),
        ("", "[kernel]\nbandwidth = 0", 7, "above 0"),
        ("", "[policy]\nfeedback = 'u'", 7, "cannot depend on the action `u`"),
        ("", "values = [0, 1]\n[policy]\nsequence = [0, 2]", 8, "not among the values"),
        ("horizon = 3", "[policy]\nsequence = [0, 2]", 7, "the horizon is 3"),
        ("", "[[exit]]\nwhen = 'x - 1'", 7, "a condition"),
        ("", "[lipschitz]\nreward = 1", 6, "`dynamics` or `step`"),
    ] {
        let error = parse(&format!("{top}\n{VARIABLES}{bottom}")).unwrap_err();
        let shown = error.to_string();
        assert!(shown.contains(phrase) && shown.contains(&format!("p.toml:{line}:")), "{shown}");
        assert_eq!(error.status(), 2);
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let text =
        format!("# Température de la pièce, en °C\n{VARIABLES}column = 'Débit à l’entrée'\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        encoding_rs::WINDOWS_1252.encode(&text).0.into_owned(),
    ] {
        let problem = Problem::load(&Sandbox::new().write("p.toml", bytes), &[]).unwrap();
        assert_eq!(problem.actions[0].column.as_ref().unwrap().name, "Débit à l’entrée");
    }
}
