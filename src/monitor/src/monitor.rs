//! The monitor's two threads.

use crate::charts::{Charts, Follower};
use crate::{Settings, web};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use tickweir_client::Instance;
use tickweir_pipeline::{Config, Control};
use tickweir_schema::Zone;

/// On a shared core, the journal and the gateways come first.
const NICENESS: i32 = 5;

/// The flags guard no data, so they are relaxed.
pub(crate) struct Shared {
    pub instance: Instance,
    pub zone: Zone,
    pub settings: Settings,
    charts: Mutex<Charts>,
    ready: Arc<AtomicBool>,
    stop: AtomicBool,
}

impl Shared {
    /// Until then, the instance and the data directory may be another pipeline's.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }

    pub fn charts(&self) -> MutexGuard<'_, Charts> {
        self.charts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Serves the dashboard, `/metrics` and `/healthz` until dropped. Its threads inherit the cores of
/// the one that starts it, and their failure never stops the pipeline.
pub struct Monitor {
    address: SocketAddr,
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Monitor {
    /// Answers at once, so that a recovery shows as one; reads the instance once `control` is ready.
    pub fn start(
        listener: TcpListener,
        config: &Config,
        settings: Settings,
        control: &Control,
    ) -> io::Result<Self> {
        let data_dir = config.journal.enabled.then(|| config.data_dir_or_default());
        let data_dir = data_dir.transpose().map_err(io::Error::other)?;
        let shared = Arc::new(Shared {
            instance: config.instance.clone(),
            zone: config.recipe.zone.clone(),
            settings,
            charts: Mutex::default(),
            ready: control.ready.clone(),
            stop: AtomicBool::new(false),
        });
        let mut monitor = Self { address: listener.local_addr()?, shared, threads: Vec::new() };
        monitor.spawn("monitor", move |shared| {
            web::serve(listener, shared)
                .unwrap_or_else(|error| tracing::error!("the monitor has stopped: {error}"))
        })?;
        // Apart, so that a slow disk never silences the metrics that would tell of it.
        monitor.spawn("monitor-charts", move |shared| Follower::run(&shared, data_dir))?;
        Ok(monitor)
    }

    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce(Arc<Shared>) + Send + 'static,
    ) -> io::Result<()> {
        let shared = self.shared.clone();
        self.threads.push(thread::Builder::new().name(name.to_owned()).spawn(move || {
            // On Linux this affects the calling thread alone. It only matters under load.
            let _ = rustix::process::nice(NICENESS);
            work(shared)
        })?);
        Ok(())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        // A panic has been printed already.
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
