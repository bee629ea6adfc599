//! Solutions in files.

use std::fs::{self, File};
use std::io::Write;

use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::harness::{Sandbox, fixture};
use crate::solve::{edited, figure};

const ROLLOUT: &str = "rollout p.toml --solution V.npz --from -1.5,0.5 --json";

/// A folder with the first release's solution and its problem. Neither may ever be written again.
fn first_format() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.toml", fs::read(fixture("solutions/format-1.toml")).unwrap());
    sandbox.write("V.npz", fs::read(fixture("solutions/format-1.npz")).unwrap());
    sandbox
}

/// Packs `V.npz` again, compressed, with each array's bytes passed through `change`.
fn repack(sandbox: &Sandbox, change: impl Fn(&str, Vec<u8>) -> Option<Vec<u8>>) {
    let mut old = ZipArchive::new(File::open(fixture("solutions/format-1.npz")).unwrap()).unwrap();
    let mut new = ZipWriter::new(File::create(sandbox.path("V.npz")).unwrap());
    for index in 0..old.len() {
        let (mut entry, mut bytes) = (old.by_index(index).unwrap(), Vec::new());
        std::io::copy(&mut entry, &mut bytes).unwrap();
        let name = entry.name().unwrap().to_string();
        if let Some(bytes) = change(&name, bytes) {
            new.start_file(name, SimpleFileOptions::default()).unwrap();
            new.write_all(&bytes).unwrap();
        }
    }
    new.finish().unwrap();
}

fn replaced(mut bytes: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    if let Some(at) = bytes.windows(from.len()).position(|window| window == from) {
        bytes[at..at + to.len()].copy_from_slice(to);
    }
    bytes
}

#[test]
fn a_file_of_the_first_format_opens_and_means_the_same() {
    let sandbox = first_format();
    let old = sandbox.run(ROLLOUT).json();
    assert!((figure(&old, "/predicted") - 0.4977113122417067).abs() < 1e-12, "{old}");
    assert_eq!(old["exit"], 0);
    repack(&sandbox, |_, bytes| Some(bytes));
    assert_eq!(sandbox.run(ROLLOUT).json()["achieved"], old["achieved"]);
    sandbox.run("solve p.toml --out V.npz").success();
    let new = sandbox.run(ROLLOUT).json();
    assert!((figure(&new, "/predicted") - figure(&old, "/predicted")).abs() < 1e-5);
}

#[test]
fn damaged_foreign_and_later_files_are_refused() {
    let sandbox = first_format();
    let refused = |phrase| sandbox.run(ROLLOUT).failure(2, &["cannot read V.npz", phrase]);
    let whole = fs::read(sandbox.path("V.npz")).unwrap();
    sandbox.write("V.npz", &whole[..whole.len() / 2]);
    refused("damaged");
    sandbox.write("V.npz", replaced(whole, &1_f64.to_le_bytes(), &2_f64.to_le_bytes()));
    refused("array `value`");
    repack(&sandbox, |name, bytes| (name != "policy.npy").then_some(bytes));
    refused("no array `policy`");
    repack(&sandbox, |_, bytes| Some(replaced(bytes, b"\n\x01\0\0\0\0\0\0\0", b"\n\x02")));
    refused("format 2");
    repack(&sandbox, |_, bytes| Some(replaced(bytes, b"(16, 13)", b"(999999999, 999999999)}")));
    refused("cut short");
    repack(&sandbox, |name, bytes| {
        Some(if name == "exit.npy" { replaced(bytes, b"(16, 13)", b"(13, 16)") } else { bytes })
    });
    refused("shape of its grid");
}

#[test]
fn a_solution_with_other_states_or_actions_is_refused() {
    for (from, to, phrase) in [
        ("speed", "pace", "the states are `angle`, `speed` there, and `angle`, `pace` here"),
        ("boost", "extra", "the actions are"),
        ("\"periodic\"", "\"wall\"", "the period of `angle`"),
        ("[\"left\", \"right\"]", "[\"right\", \"left\"]", "has labels"),
        ("[0, 0.5]", "[0, 0.25]", "boost = 0.5"),
    ] {
        let sandbox = first_format();
        let text = sandbox.read("p.toml");
        sandbox.write("p.toml", text.replace(from, to));
        sandbox.run(ROLLOUT).failure(2, &["solves another problem", phrase, "p.toml:"]);
    }
    let sandbox = edited("pendulum.toml", "[-3, 3]", "[-2, 2]");
    sandbox.run("solve pendulum.toml --nodes 9 --out V.npz").success();
    sandbox.run(ROLLOUT).failure(2, &["u = -3, outside the range"]);
}
