//! Lists every page as the documentation of a module, so that none can be forgotten.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let docs = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    println!("cargo::rerun-if-changed={}", docs.display());
    let mut pages = vec![docs.join("../README.md")];
    for entry in fs::read_dir(&docs)? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.is_file() && page.extension().is_some_and(|kind| kind == "md"));
    let module = |page: &PathBuf| {
        let name = page.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
        format!("#[doc = include_str!({page:?})] mod r#{} {{}}\n", name.to_lowercase())
    };
    let modules: String = pages.iter().map(module).collect();
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
