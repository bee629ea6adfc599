//! Runs what the README and the manual show.
//!
//! Each page has a scratch folder with a copy of `fixtures/`. A `toml` or `csv` block whose first
//! line is `# NAME.toml` or `# NAME.csv` is written there. In a `console` block each `$` line is
//! run by `sh`, and must print what follows it on its two streams together: `[..]` stands for any
//! text within a line, and `...` for any lines. It must succeed unless an `error` line is shown.
//!
//! `PAGE=logs cargo test -p bellbound --test it docs` runs one page.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use rayon::prelude::*;

use crate::harness::{Run, Sandbox, fixture};

/// Blocks that are only shown. Those in Rust are run as doctests.
const NOT_RUN: [&str; 6] = ["rust", "sh", "python", "text", "json", "math"];

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(fixture("../docs")).unwrap().map(|entry| entry.unwrap().path());
    let wanted = env::var("PAGE").unwrap_or_default();
    let is_wanted = |page: &PathBuf| {
        let name = page.file_name().unwrap().to_string_lossy();
        page.is_file() && name.ends_with(".md") && name.starts_with(&wanted)
    };
    docs.chain([fixture("../README.md")]).filter(is_wanted).collect()
}

struct Block<'a> {
    language: &'a str,
    line: usize,
    lines: Vec<&'a str>,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut lines, mut blocks) = (page.lines().enumerate(), Vec::new());
    while let Some((number, line)) = lines.next() {
        let Some(info) = line.trim_start().strip_prefix("```") else { continue };
        let indent = &line[..line.len() - line.trim_start().len()];
        let body = lines.by_ref().map(|(_, line)| line.strip_prefix(indent).unwrap_or(line));
        blocks.push(Block {
            language: info.split(',').next().unwrap_or_default(),
            line: number + 1,
            lines: body.take_while(|line| *line != "```").collect(),
        });
    }
    blocks
}

fn line_fits(pattern: &str, line: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once("[..]") else { return pattern == line };
    line.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|rest| line_fits(pattern, rest))
    })
}

fn lines_fit(patterns: &[&str], lines: &[&str]) -> bool {
    match (patterns, lines) {
        ([], _) => lines.is_empty(),
        (["...", rest @ ..], _) => (0..=lines.len()).any(|at| lines_fit(rest, &lines[at..])),
        ([pattern, rest @ ..], [line, others @ ..]) => {
            line_fits(pattern.trim_end(), line.trim_end()) && lines_fit(rest, others)
        }
        (_, []) => false,
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// Runs the `$` line that starts `lines`, and compares its output with the others.
fn run_command(sandbox: &Sandbox, lines: &[&str]) -> Result<(), String> {
    let length = 1 + lines.iter().take_while(|line| line.ends_with('\\')).count();
    let (command, shown) = (lines[..length].join("\n"), lines[length..].join("\n"));
    let script = command.strip_prefix("$ ").ok_or("a console block starts with `$ `")?;
    let built = Path::new(env!("CARGO_BIN_EXE_bellbound")).parent().unwrap();
    let run = Run::of(
        Command::new("sh")
            .args(["-c", &format!("exec 2>&1\n{script}")])
            .env("PATH", format!("{}:{}", built.display(), env::var("PATH").unwrap()))
            .current_dir(sandbox.path(""))
            .stdin(Stdio::null()),
    );
    let [shown, printed] =
        [&shown, &run.stdout].map(|text| Vec::from_iter(text.trim_end().lines()));
    let should_fail = shown.iter().any(|line| line.starts_with("error"));
    if lines_fit(&shown, &printed) && (run.status != Some(0)) == should_fail {
        return Ok(());
    }
    Err(format!("{command}\nended with {:?}, and printed:\n{}", run.status, run.stdout))
}

fn run_block(sandbox: &Sandbox, Block { language, lines, .. }: &Block<'_>) -> Result<(), String> {
    let text = lines.join("\n") + "\n";
    let name = lines.first().and_then(|line| line.strip_prefix("# "));
    match (*language, name.filter(|name| name.ends_with(&format!(".{language}")))) {
        ("toml" | "csv", Some(name)) => drop(sandbox.write(name, text)),
        ("toml", None) => drop(text.parse::<toml::Table>().map_err(|cause| cause.to_string())?),
        ("console", _) => {
            let mut commands = lines.chunk_by(|_, next| !next.starts_with("$ "));
            commands.try_for_each(|lines| run_command(sandbox, lines))?;
        }
        (language, _) if NOT_RUN.contains(&language) => {}
        _ => return Err(format!("tag this block `console`, `toml`, or one of {NOT_RUN:?}")),
    }
    Ok(())
}

/// What goes wrong on a page.
fn run_page(name: &str, page: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    copy_folder(&fixture(""), &sandbox.path("fixtures"));
    let fault = |block: &Block<'_>| {
        run_block(&sandbox, block).err().map(|fault| format!("{name}:{}: {fault}", block.line))
    };
    blocks(page).iter().filter_map(fault).collect()
}

#[test]
fn every_command_prints_what_its_page_shows() {
    let run = |page: &PathBuf| {
        run_page(&page.file_name().unwrap().to_string_lossy(), &fs::read_to_string(page).unwrap())
    };
    let pages = pages();
    let faults: Vec<String> = pages.par_iter().with_max_len(1).flat_map(run).collect();
    assert!(!pages.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_page_that_shows_something_else_fails() {
    let faults = |block: &str| run_page("page", &format!("```{block}\n```")).len();
    assert_eq!(faults("console\n$ bellbound --version\nbellbound [..].[..]\n$ seq 3\n1\n..."), 0);
    assert_eq!(faults("toml\n# a.toml\nb = 1\n```\n```console\n$ tail -n 1 \\\n a.toml\nb = 1"), 0);
    assert_eq!(faults("console\n$ bellbound --bad\nerror: [..]\n..."), 0);
    for wrong in ["$ seq 2\n1", "$ seq 2\n1\n2\n3", "$ echo abc\na[..]b", "$ bellbound --bad\n..."]
    {
        assert_eq!(faults(&format!("console\n{wrong}")), 1, "{wrong}");
    }
    assert_eq!((faults("shell\n$ true"), faults("toml\na = ")), (1, 1));
}
