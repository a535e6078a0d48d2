//! Handing `history` and `sql` over to `tickweir-db`, which alone links the query engine.

use miette::miette;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

const PROGRAM: &str = "tickweir-db";

/// Everything after the subcommand, `--help` included.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    arguments: Vec<OsString>,
}

/// The command line, with `help sql` turned into `sql --help`, which only `tickweir-db` can answer.
pub fn command_line() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    if matches!(&words[..], [_, help, of, ..] if help == "help" && (of == "history" || of == "sql"))
    {
        words.remove(1);
        words.push("--help".into());
    }
    words
}

/// Becomes the `tickweir-db` beside this program, or else the one on `PATH`.
pub fn run(subcommand: &str, args: Args) -> miette::Result<()> {
    let beside = std::env::current_exe().map(|this| this.with_file_name(PROGRAM));
    let program = beside.ok().filter(|path| path.is_file()).unwrap_or(PROGRAM.into());
    let error = Command::new(&program).arg(subcommand).args(args.arguments).exec();
    Err(match error.kind() {
        ErrorKind::NotFound => miette!(
            help = "install it with `cargo install --locked --path bin/tickweir-db`",
            "`tickweir {subcommand}` needs {PROGRAM}, which is neither beside tickweir nor on PATH"
        ),
        _ => miette!("cannot run {}: {error}", program.display()),
    })
}
