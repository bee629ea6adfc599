//! Shards, resuming, problem files and bad requests.

use std::fs;

use bellbound::builtin::{Builtin, LogFile, Logged, ProblemFile, System};
use sim::Sampler;

use crate::harness::Folder;

const SMALL: &str = "--study grid,learning --systems corridor --steps 1/8,1/16 --learners online";

/// Writes `name`.toml and its log, as `bellbound sample` does.
fn sample(folder: &Folder, name: &str, rows: usize) -> String {
    let (builtin, sampler) = (Builtin::new(name, &[]).unwrap(), Sampler::new(0));
    let (logged, mut csv) = (Logged { path: "log.csv", rows, noise: None }, Vec::new());
    let text = match &builtin.system {
        System::Discrete(system, _) => {
            let (log, facts) = (sampler.uniform(&**system, rows).unwrap(), system.facts().unwrap());
            LogFile::of_transitions(&log, &facts, None).write_csv(&mut csv).unwrap();
            ProblemFile::for_evaluating(&builtin, &**system, false, &logged)
        }
        System::Continuous(system, equations) => {
            let (log, facts) =
                (sampler.trajectories(&**system, rows).unwrap(), system.facts().unwrap());
            LogFile::of_trajectories(&log, &facts).unwrap().write_csv(&mut csv).unwrap();
            ProblemFile::for_learning(&builtin, &**system, *equations, &logged)
        }
    };
    let text = text.unwrap().to_string();
    fs::write(folder.path("log.csv"), csv).unwrap();
    fs::write(folder.path(&format!("{name}.toml")), &text).unwrap();
    text
}

#[test]
fn shards_and_thread_counts_give_the_report_of_one_run() {
    let (whole, split) = (Folder::new(), Folder::new());
    let [tables, _] = whole.sweep(&format!("{SMALL} --threads 1"));
    for shard in ["3/3", "1/3"] {
        assert!(split.sweep(&format!("{SMALL} --shard {shard}"))[0].contains("the report waits"));
        assert!(!split.path("report.html").exists());
    }
    assert_eq!(split.sweep(&format!("{SMALL} --shard 2/3 --threads 3"))[0], tables);
    assert_eq!(split.read("report.html"), whole.read("report.html"));
}

#[test]
fn a_second_run_measures_only_what_is_missing_damaged_or_stale() {
    let folder = Folder::new();
    let [tables, progress] = folder.sweep(SMALL);
    assert!(progress.contains("10 cases, of which 0 kept") && progress.contains("10 of 10 done"));
    let mut cases = fs::read_dir(folder.path("cases")).unwrap().map(|entry| entry.unwrap().path());
    fs::remove_file(cases.next().unwrap()).unwrap();
    fs::write(cases.next().unwrap(), "{\"val").unwrap();
    let [again, progress] = folder.sweep(SMALL);
    assert!(progress.contains("of which 8 kept") && again == tables);
    for change in ["--fresh", "--set left_reward=2"] {
        assert!(folder.sweep(&format!("{SMALL} {change}"))[1].contains("of which 0 kept"));
    }
}

#[test]
fn a_problem_file_is_compared_with_its_finest_grid() {
    let folder = Folder::new();
    let text = sample(&folder, "corridor", 8192);
    let [said, _] = folder.sweep("corridor.toml");
    assert!(said.contains("errors from the finest grid, delta = 0.0078125"), "{said}");
    for variant in ["default form", "single-segment", "pooled"] {
        assert!(
            (folder.order("corridor.toml", variant, "mean_error") - 1.0).abs() < 0.1,
            "{variant}"
        );
    }

    // Without rates there is only the learner's own finest grid. An edit leaves nothing kept.
    fs::write(folder.path("corridor.toml"), text.replace("rate = \"u\"", "")).unwrap();
    let [said, progress] = folder.sweep("corridor.toml");
    assert!(!said.contains("grid: ") && progress.contains("of which 0 kept"));
    assert!((folder.order("corridor.toml", "pooled", "mean_error") - 1.0).abs() < 0.1);
}

#[test]
fn a_users_policy_is_studied_on_its_log_and_a_files_name_stays_text() {
    let folder = Folder::new();
    sample(&folder, "sine", 2000);
    fs::rename(folder.path("sine.toml"), folder.path("=1+<b>.toml")).unwrap();
    folder.sweep("=1+<b>.toml --bandwidths 0.4,0.2 --rows 500,2000 --seeds 0,1");
    let cases = folder.rows("cases.csv");
    assert_eq!(cases.len(), (2 + 4) + 2 * 4);
    assert!(cases.iter().all(|case| case["system"] == "_1__b_.toml" && !case["cells"].is_empty()));
    assert!(folder.order("_1__b_.toml", "policy 1, b = 0.4", "envelope") < -0.2);
    let page = folder.read("report.html");
    assert!(page.contains("<svg") && !page.contains("<b>") && !page.contains(" src="));
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let folder = Folder::new();
    for (arguments, phrase) in [
        ("--systems whril", "did you mean `whirl`?"),
        ("--systems sine --study grid", "`grid` needs a system in continuous time"),
        ("--systems whirl --set swirls=1", "did you mean `swirl`?"),
        ("--shard 0/4", "K from 1 to N"),
        ("--steps 1/0", "above 0"),
        ("--seeds 5-2", "a range such as 0-9"),
        ("--systems corridor --study grid --steps 1e-12", "nodes"),
        ("--systems sine --study bandwidth --bandwidths 1e-6", "number of rows"),
        ("absent.toml", "cannot read absent.toml"),
    ] {
        let [_, said] = folder.ending(2, arguments);
        assert!(said.contains(phrase), "{arguments}: {said}");
    }
}
