//! Starting the monitor beside a pipeline.

use miette::{IntoDiagnostic, Result, miette};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use tickweir_monitor::{Monitor, Settings};
use tickweir_pipeline::{Control, Pipeline};

const USUAL_PORT: u16 = 9464;

/// If the configuration says to listen.
pub fn as_configured(pipeline: &Pipeline, control: &Control) -> Result<Option<Monitor>> {
    let settings = Settings::of(pipeline.config())?;
    let Some(address) = settings.listen else { return Ok(None) };
    let listener = TcpListener::bind(address)
        .map_err(|error| miette!("`[monitor] listen`: cannot listen on {address}: {error}"))?;
    let monitor = start(listener, pipeline, settings, control)?;
    tracing::info!("the dashboard is at http://{}/", monitor.address());
    if !address.ip().to_canonical().is_loopback() {
        tracing::warn!("it asks for no password: whoever can reach {address} can see every book");
    }
    Ok(Some(monitor))
}

/// Always on loopback, and on any free port if the usual one is taken.
pub fn for_demo(pipeline: &Pipeline, control: &Control) -> Result<Monitor> {
    let settings = Settings::of(pipeline.config())?.always_open();
    let port = settings.listen.map_or(USUAL_PORT, |address| address.port());
    let addresses = [port, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    start(TcpListener::bind(&addresses[..]).into_diagnostic()?, pipeline, settings, control)
}

fn start(
    listener: TcpListener,
    pipeline: &Pipeline,
    settings: Settings,
    control: &Control,
) -> Result<Monitor> {
    let _off_pinned_cores = pipeline.keep_off_pinned_cores()?;
    Monitor::start(listener, pipeline.config(), settings, control).into_diagnostic()
}
