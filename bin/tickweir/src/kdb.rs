//! The kdb+ server's thread.

use miette::{IntoDiagnostic, Result, miette};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::thread;
use std::time::Duration;
use tickweir_kdb::Server;
use tickweir_pipeline::{Control, Pipeline, kdb_journals};

/// Serves kdb+ clients, if the configuration says to, while `run` runs the pipeline.
pub fn beside<T>(
    pipeline: &Pipeline,
    control: &Control,
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let config = pipeline.config();
    let Some(settings) = &config.kdb else { return run() };
    let data_dir = config.journal.enabled.then(|| config.data_dir_or_default()).transpose()?;
    let data = data_dir.as_deref().map(|folder| (folder, kdb_journals(folder.to_owned())));
    let server = Server::bind(settings, &config.instance, data).into_diagnostic()?;
    let server = server.counting_in(control.kdb_clients.clone());
    let drained = AtomicBool::new(false);
    // ORDER: `control`'s flags guard no data.
    let serve = || {
        // Until then, the instance and the log may be another pipeline's.
        while !control.ready.load(Relaxed) && !drained.load(Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| server.serve(&drained)));
        control.stop.store(true, Relaxed);
        outcome
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("kdb".to_owned()).spawn_scoped(scope, serve);
        let thread = thread.into_diagnostic()?;
        let outcome = run();
        // ORDER: pairs with the server's load, after which it reads the last rows.
        drained.store(true, Release);
        let served = thread.join().flatten().map_err(|_| miette!("the kdb+ server's thread died"));
        outcome.and_then(|outcome| served?.into_diagnostic().map(|()| outcome))
    })
}
