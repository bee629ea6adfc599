//! NumPy archives and Parquet, as `fixtures/logs/save_cart.py` wrote them.

use super::*;

#[test]
fn every_type_and_shape_gives_the_same_transitions() {
    for form in [
        "plain.npz",
        "float32.npz",
        "odd-types.npz",
        "flat.parquet",
        "lists.parquet",
        "odd-types.parquet",
    ] {
        assert_eq!(transitions(&problem(""), saved(&format!("cart-{form}"))), CART, "{form}");
    }
    assert_eq!(transitions(&problem(""), saved("cart-no-next.npz")), without_truncated());
}

#[test]
fn labels_and_timestamps() {
    let problem = problem_with_labels();
    for file in ["cart-labels.npz", "cart-labels.parquet"] {
        assert_eq!(transitions(&problem, saved(file)), labelled(), "{file}");
        assert_eq!(read(&problem, saved(file)).unwrap().time_step(), Some(0.5), "{file}");
    }
}

#[test]
fn a_state_may_pick_its_element() {
    let swapped = parse(
        r#"state = [{ name = "v", column = "observations[1]" }, { name = "x", column = "observations[0]" }]
        action = [{ name = "u" }]"#,
    );
    for file in ["cart-plain.npz", "cart-lists.parquet"] {
        assert_eq!(
            transitions(&swapped, saved(file))[0],
            ([1.0, 0.5, 1.0, -0.25], Some([1.5, 0.75]))
        );
    }
}

#[test]
fn wrong_shapes_and_missing_values_are_named() {
    for (form, phrases) in [
        ("length.npz", ["`rewards` has 6 rows", "`observations` has 7"]),
        ("shape.npz", ["`observations`", "[7, 2, 2]"]),
        ("objects.npz", ["`rewards`", "Python objects"]),
        ("list.parquet", ["`observations`", "row 6"]),
        ("null.parquet", ["`v` is missing", "row 3"]),
    ] {
        refused(&problem(""), saved(&format!("cart-bad-{form}")), &phrases);
    }
    let three = parse(&VARIABLES.replace("\"v\" }", "\"v\" }, { name = \"w\" }"));
    refused(&three, saved("cart-plain.npz"), &["has 2 columns", "3 states"]);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for file in ["cart-float32.npz", "cart-lists.parquet"] {
        let whole = saved(file);
        for length in (16..whole.len()).step_by(97) {
            refused(&problem(""), &whole[..length], &["damaged"]);
        }
    }
}

#[test]
fn a_changed_value_fails_the_checksum() {
    let mut archive = saved("cart-plain.npz");
    let at = archive.windows(8).position(|bytes| bytes == 3.5_f64.to_le_bytes()).unwrap();
    archive[at] ^= 1;
    refused(&problem(""), archive, &["`rewards` is damaged"]);
}
