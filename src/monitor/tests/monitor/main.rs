//! Health against made-up readings and a stuck pipeline, and the doctor against made-up hosts.

mod doctor;
mod health;
mod stalls;

use std::path::Path;
use tickweir_pipeline::Config;

fn config(text: &str) -> Config {
    Config::parse(text, Path::new("test.toml")).unwrap()
}
