use control_core::{Interval, for_each_point};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Result;
use crate::error::Place;

/// `text` as a program of the states x, y and z, with named formulas beside it.
fn compile_with(text: &str, definitions: &[(String, String)]) -> Result<Program> {
    let parse = |text: &str| Formula::parse(text, Place::whole("test", text));
    let (mut scope, place) = (Scope::default(), Place::whole("test", ""));
    for (index, name) in ["x", "y", "z"].into_iter().enumerate() {
        scope.declare(name, Meaning::Input(Input::State(index)), &place)?;
    }
    for (name, text) in definitions {
        scope.declare(name, Meaning::Formula(parse(text)?), &place)?;
    }
    scope.build_definitions()?;
    let node = scope.build(&parse(text)?, None)?;
    Ok(scope.program(&[node]))
}

fn compile(text: &str) -> Result<Program> {
    compile_with(text, &[])
}

fn state(input: Input) -> usize {
    let Input::State(index) = input else { return 0 };
    index
}

fn at(program: &Program, point: &[f64]) -> f64 {
    let mut result = [0.0];
    program.at_point(|input| point[state(input)], &mut result);
    result[0]
}

fn value(text: &str) -> f64 {
    at(&compile(text).unwrap(), &[3.0, -2.0, 0.0])
}

#[test]
fn formulas_read_as_on_paper() {
    for (text, expected) in [
        ("-x^2", -9.0),
        ("2^3^2", 512.0),
        ("(x + 1)^-1.5", 0.125),
        ("2^-y*3", 12.0),
        ("1 - x - y", 0.0),
        ("12 / x / y", -2.0),
        ("y^3 + y^-2", -7.75),
        ("x > 0 or y > 0 and z > 0", 1.0),
        ("not x < 0 and y > 0", 0.0),
        ("y < z <= 0 < x", 1.0),
        ("y < x < 2", 0.0),
        ("min(x, y, z) + max(x, 1e1) + .5", 8.5),
        ("clamp(x, -1, 1) * sign(y) + sign(z)", -1.0),
        ("wrap(x + 10, 0, 4) + floor(-0.5)", 0.0),
        ("wrap(x + 1)", 4.0 - std::f64::consts::TAU),
        ("hypot(x, 4) + atan2(-z, y) - pi", 5.0),
    ] {
        assert!((value(text) - expected).abs() < 1e-14, "{text} is {}", value(text));
    }
}

#[test]
fn only_an_untaken_branch_hides_a_value_that_is_not_finite() {
    for text in [
        "1 / (1/z)",
        "min(1/z, 1)",
        "max(sqrt(y), 1)",
        "tanh(1/z)",
        "exp(ln(z))",
        "atan(1/z)",
        "sign(1/z)",
        "(1/z)^0",
        "0 * ln(y)",
        "if(1/z > 0, 1, 2)",
        "x > 0 or 1/z > 0",
        "if(z == 0, 1/0, 2)",
    ] {
        assert!(!value(text).is_finite(), "{text}");
    }
    assert_eq!(value("if(z == 0, 1, sin(z)/z)"), 1.0);
    let program = compile("if(x > 0, 1, ln(z)) + 2*sqrt(y)").unwrap();
    let (cause, place) = program.fault(|input| [3.0, -2.0, 0.0][state(input)]).unwrap();
    assert_eq!((&cause[..], place.text()), ("sqrt(-2)", "sqrt"));
}

#[test]
fn mistakes_are_named() {
    for (text, phrase) in [
        ("", "the formula ends"),
        ("2x", "write a product"),
        ("x**2", "x^2"),
        ("(x", "expected `)`"),
        ("log(x)", "did you mean `ln`"),
        ("sin(x, y)", "takes 1 argument, not 2"),
        ("clamp(x, 1, -1)", "above the high end"),
        ("1e999", "too large"),
        (&"(".repeat(100_000), "nested more than 200"),
        (&"-".repeat(100_000), "nested more than 200"),
        (&"2^".repeat(100_000), "nested more than 200"),
    ] {
        let error = compile(text).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
}

#[test]
fn long_sums_and_chains_of_definitions_stay_small() {
    assert_eq!(value(&vec!["x"; 20_000].join("+")), 60_000.0);
    let link = |k: usize| (format!("d{k}"), format!("(d{0} + d{0}) / 2", k + 1));
    let mut chain: Vec<_> = (0..20_000).map(link).collect();
    chain.push(("d20000".into(), "x".into()));
    assert_eq!(at(&compile_with("d0", &chain).unwrap(), &[3.0]), 3.0);
    chain[20_000].1 = "d19999".into();
    let error = compile_with("x", &chain).unwrap_err();
    assert_eq!(error.message(), "`d19999` refers to itself: d19999 -> d20000 -> d19999");
}

fn formulas() -> impl Strategy<Value = String> {
    let leaves = ["x", "y", "z", "x", "y", "0", "1", "2", "3", "0.5", "18", "(-17)", "pi", "1e200"];
    prop::sample::select(leaves.to_vec()).prop_map(String::from).prop_recursive(4, 24, 3, |inner| {
        let one = "- not abs sign floor sqrt exp ln sin cos tan tanh asin acos atan wrap";
        let pick = |list: &'static str| prop::sample::select(list.split(' ').collect::<Vec<_>>());
        let three = [inner.clone(), inner.clone(), inner];
        (pick(one), pick("+ - * / ^ < >= == != and or"), pick("min max atan2 hypot"), three, 0..7)
            .prop_map(|(one, infix, two, [a, b, c], form)| match form {
                0 | 1 => format!("({one}({a}))"),
                2..=4 => format!("({a} {infix} {b})"),
                5 => format!("{two}({a}, {b})"),
                _ => format!("if({a}, {b}, {c})"),
            })
    })
}

fn meshes() -> impl Strategy<Value = [Vec<f64>; 3]> {
    let coordinate = prop_oneof![-7.0..7.0, (-3..3).prop_map(f64::from), -0.01..0.01];
    prop::array::uniform3(prop::collection::vec(coordinate, 1..5))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_way_of_evaluating_agrees_with_the_point(text in formulas(), mesh in meshes()) {
        let program = compile(&text).unwrap();
        let mesh = mesh.each_ref().map(Vec::as_slice);
        let mut points = Vec::new();
        for_each_point(&mesh, |_, point| points.extend_from_slice(point));
        let (mut on_mesh, mut on_columns) = (Vec::new(), vec![0.0; points.len() / 3]);
        program.on_mesh(&[0], &mesh, &[], |_, values| on_mesh = values.to_vec());
        let column = |input| Column::Strided { values: &points[state(input)..], stride: 3 };
        program.on_columns(column, &mut on_columns);
        let hull = |axis: &[f64]| axis.iter().map(|&x| Interval::point(x)).reduce(Interval::hull);
        let mut range = [Interval::ALL];
        program.on_box(|input| hull(mesh[state(input)]).unwrap(), &mut range);
        for (index, point) in points.chunks(3).enumerate() {
            let expected = at(&program, point);
            let same = |other: f64| other == expected || other.is_nan() && expected.is_nan();
            prop_assert!(same(on_mesh[index]) && same(on_columns[index]));
            prop_assert!(!expected.is_finite() || range[0].contains(expected), "{range:?}");
            prop_assert_eq!(program.fault(|i| point[state(i)]).is_none(), expected.is_finite());
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic(text in "([-+*/^<>=!(),.'`xe1 é]|if|not|and|min|wrap){0,14}") {
        match compile(&text) {
            Ok(program) => drop(at(&program, &[1.0; 3])),
            Err(error) => prop_assert!(error.to_string().starts_with("error: ")),
        }
    }
}

#[test]
fn enclosures_are_tight() {
    let program = compile("clamp(-0.3*x - y, -1, 1) + cos(z) + if(x > 2, 9, z^2)").unwrap();
    let mut range = [Interval::ALL];
    program.on_box(|_| Interval::new(-0.1, 0.2), &mut range);
    assert!((range[0].lower - (0.2_f64.cos() - 0.26)).abs() < 1e-13);
    assert!((range[0].upper - 1.17).abs() < 1e-13);
}
