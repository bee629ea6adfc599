//! What small studies find. The snapshots leave out the default solver's sweeps and its own error,
//! which vary with the processor's vector instructions.

use insta::assert_snapshot;

use crate::harness::Folder;

const BOUNDS: &str = "covered error gap printed repaired bandwidth distance envelope cells";

#[test]
fn the_bounds_fall_with_the_bandwidth_but_the_papers_do_not() {
    let folder = Folder::new();
    folder.sweep("--study bandwidth --systems sine --bandwidths 0.8,0.4,0.2 --seeds 0");
    assert_snapshot!("bandwidth", folder.table(&format!("variant b rows {BOUNDS}"), 2));
    for setting in ["feedback", "open loop"] {
        let order = |quantity| folder.order("sine", setting, quantity);
        assert!((order("bandwidth") - 1.0).abs() < 1e-9 && (order("distance") - 1.0).abs() < 0.1);
        assert!(order("error") > 1.0 && order("repaired") < 0.2, "{setting}");
    }
}

#[test]
fn more_rows_bring_coverage_and_the_bounds_that_need_it() {
    let folder = Folder::new();
    folder
        .sweep("--study sample-size --systems sine --bandwidths 0.4 --rows 20,200,1000 --seeds 0");
    assert_snapshot!("sample_size", folder.table(&format!("variant rows {BOUNDS}"), 2));
}

#[test]
fn the_counterexamples_cross_the_printed_bound_and_no_other() {
    let folder = Folder::new();
    let [said, _] =
        folder.sweep("--study bandwidth --systems counterexample-open,counterexample-closed");
    assert_snapshot!("counterexamples", folder.table("system error printed repaired distance", 5));
    assert!(said.contains("1.25 !") && said.contains("crossed: false as printed"), "{said}");
    let checks = folder.rows("bounds.csv");
    assert!(checks.len() >= 20 && checks.iter().all(|row| row["crossed"] != row["sound"]));
    assert!(folder.read("report.html").contains("<td class=\"crossed\">1.25 !</td>"));
}

#[test]
fn the_scheme_is_first_order_where_the_value_is_smooth() {
    let folder = Folder::new();
    let systems = "corridor,whirl,double-integrator,quadratic,noisy-quadratic";
    folder.sweep(&format!("--study grid --systems {systems} --steps 1/8,1/16,1/32"));
    let columns = "system variant delta actions error mean_error 1-contraction 1-beta 1-paper";
    assert_snapshot!("known_model", folder.table(columns, 2));
    for system in ["corridor", "quadratic", "noisy-quadratic"] {
        assert!((folder.order(system, "default form", "error") - 1.0).abs() < 0.1, "{system}");
    }
    assert!(folder.order("double-integrator", "default form", "error") < 0.5);
}

#[test]
fn the_learners_converge_but_single_segments_not_under_noise() {
    let folder = Folder::new();
    folder.sweep("--study learning --systems whirl --steps 3/8,3/16,1/8 --seeds 0");
    assert_snapshot!("learning", folder.table("variant delta error to_scheme floor proven_e", 2));
    for learner in ["single-segment", "pooled", "online", "model-free"] {
        assert!(folder.order("whirl", learner, "to_scheme") > 0.7, "{learner}");
    }
    assert!(folder.order("whirl", "single-segment, noise 0.2", "to_scheme") < 0.3);
    let tests = folder.rows("bounds.csv");
    assert_eq!(tests.iter().filter(|row| row["bound"].starts_with("Theorem 5")).count(), 9);
}
