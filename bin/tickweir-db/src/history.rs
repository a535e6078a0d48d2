//! `history serve` and `history seal`.

use crate::{Place, on_query_threads};
use jiff::civil::Date;
use miette::{Context, IntoDiagnostic, Result, ensure};
use std::net::SocketAddr;
use std::path::Path;
use tickweir_history::Keeper;
use tickweir_sql::postgres::Server;
use tickweir_sql::{Engine, Limits};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow the journal, seal each day as it ends, and answer PostgreSQL's clients
    Serve {
        #[command(flatten)]
        place: Place,
        /// Where to listen [default: `[history] listen`, or 127.0.0.1:5433]
        #[arg(long, value_name = "ADDRESS:PORT")]
        listen: Option<SocketAddr>,
    },
    /// Seal every day that is not yet sealed, and merge late ticks
    Seal {
        #[command(flatten)]
        place: Place,
        /// Only this day; any of its tables that is missing is written again
        #[arg(long, value_name = "YYYY-MM-DD")]
        date: Option<Date>,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve { place, listen } => on_query_threads(serve(place, listen)),
        Command::Seal { place, date } => seal(place, date),
    }
}

fn seal(place: Place, date: Option<Date>) -> Result<()> {
    let ((data_dir, settings), mut is_idle) = (place.find()?, true);
    let report = |sealed| {
        eprintln!("{sealed}");
        is_idle = false;
    };
    tickweir_history::seal(&data_dir, settings.as_ref(), date, report).into_diagnostic()?;
    if is_idle {
        eprintln!("nothing to seal");
    }
    Ok(())
}

async fn serve(place: Place, listen: Option<SocketAddr>) -> Result<()> {
    let (data_dir, given) = place.find()?;
    let settings = given.clone().unwrap_or_default();
    let password = settings.password_file.as_deref().map(read_password).transpose()?;
    let keeper = Keeper::claim(&data_dir, given).into_diagnostic()?;
    let address = listen.unwrap_or(settings.listen);
    let server = Server::bind(address, password.as_deref()).await;
    let server = server.into_diagnostic().wrap_err(format!("cannot listen on {address}"))?;
    let (memory, timeout) =
        (settings.query_memory.as_u64() as usize, settings.query_timeout.unsigned_abs());
    let engine = Engine::new(&data_dir, Limits { memory, timeout: Some(timeout), spill: false })
        .into_diagnostic()?;
    let mut interrupt = signal(SignalKind::interrupt()).into_diagnostic()?;
    let mut terminate = signal(SignalKind::terminate()).into_diagnostic()?;
    keeper.start().into_diagnostic()?;
    tracing::info!("listening on {}", server.address().into_diagnostic()?);
    // Nothing needs finishing: the next start takes up from the journal.
    tokio::select! {
        () = server.run(engine) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}

fn read_password(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .into_diagnostic()
        .wrap_err(format!("cannot read {}", path.display()))?;
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "{} holds no password", path.display());
    Ok(password.to_owned())
}
