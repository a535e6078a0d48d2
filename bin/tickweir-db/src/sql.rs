//! `sql`.

use crate::{Place, on_query_threads};
use bytesize::ByteSize;
use miette::{Result, ensure, miette};
use std::fs::Permissions;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tickweir_sql::{
    Engine, Limits, Rows, SqlError, describe_error, write_csv, write_parquet, write_table,
};

#[derive(clap::Args)]
pub struct Args {
    /// One statement, or `-` to read it from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    place: Place,
    /// Write the result to a .parquet or .csv file [default: a table on a terminal, or else CSV]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Beyond this, sorts and groupings use temporary files [default: `[history] query_memory`]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn run(Args { query, place, out, memory }: Args) -> Result<()> {
    let is_known = |path: &Path| has_extension(path, "parquet") || has_extension(path, "csv");
    ensure!(out.as_deref().is_none_or(is_known), "--out must end in .parquet or .csv");
    let (data_dir, settings) = place.find()?;
    let memory = memory.unwrap_or(settings.unwrap_or_default().query_memory).as_u64() as usize;
    let answer = async move {
        let query = if query == "-" { io::read_to_string(io::stdin())? } else { query };
        let rows = Engine::new(&data_dir, Limits { memory, timeout: None, spill: true })?
            .query(&query)
            .await?;
        match out {
            Some(path) => {
                save(rows, &path).await.map(|count| eprintln!("{count} rows in {}", path.display()))
            }
            None if io::stdout().is_terminal() => write_table(rows, io::stdout()).await.map(drop),
            None => write_csv(rows, io::stdout()).await.map(drop),
        }
    };
    on_query_threads(async {
        match answer.await {
            // The reader has had enough, as `head` does.
            Err(SqlError::IoError(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.map_err(|error| miette!("{}", describe_error(&error))),
        }
    })
}

/// The file appears whole, or not at all.
async fn save(rows: Rows, path: &Path) -> Result<usize, SqlError> {
    let path = std::path::absolute(path)?;
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    let count = match has_extension(&path, "parquet") {
        true => write_parquet(rows, &mut draft).await?,
        false => write_csv(rows, &mut draft).await?,
    };
    draft.persist(&path).map_err(|failure| failure.error)?;
    Ok(count)
}
