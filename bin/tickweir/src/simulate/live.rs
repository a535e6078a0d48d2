//! A simulated market as a live feed.

use super::up_to;
use miette::IntoDiagnostic;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;
use tickweir_client::{Producer, Sequencing};
use tickweir_pipeline::{Pacer, Speed};
use tickweir_schema::{Name, Tick};
use tickweir_simulator::Simulator;
use tickweir_szse::{Faults, Gateway, GatewayConfig};

/// How long the pipeline may take to start, and to take the last tick.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Live")]
#[group(skip)]
pub struct Args {
    /// Push the ticks into a running pipeline
    #[arg(long, group = "feed")]
    pub push: bool,
    /// The pipeline to push into
    #[arg(long, default_value = "default", value_name = "NAME", requires = "push")]
    #[arg(conflicts_with = "serve")]
    instance: String,
    /// Be an SZSE Binary gateway until interrupted; the day starts at the first logon
    #[arg(long, group = "feed")]
    pub serve: bool,
    /// Pace the ticks, as 10x or 50000/s [default: flat out]
    #[arg(long, requires = "feed")]
    speed: Option<Speed>,
    #[command(flatten)]
    gateway: GatewayArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway")]
#[group(requires = "serve", conflicts_with = "push")]
struct GatewayArgs {
    /// The real-time port; port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:8016", value_name = "IP:PORT")]
    address: SocketAddr,
    /// The resend port
    #[arg(long, default_value = "127.0.0.1:8018", value_name = "IP:PORT")]
    resend_address: SocketAddr,
    /// The chance that a frame is not sent
    #[arg(long, default_value = "0", value_name = "CHANCE", value_parser = up_to::<1>)]
    drop: f64,
    /// The chance that a frame is sent twice
    #[arg(long, default_value = "0", value_name = "CHANCE", value_parser = up_to::<1>)]
    duplicate: f64,
    /// The chance that a frame is sent in two parts
    #[arg(long, default_value = "0", value_name = "CHANCE", value_parser = up_to::<1>)]
    split: f64,
    /// The chance that a frame has a bit flipped
    #[arg(long, default_value = "0", value_name = "CHANCE", value_parser = up_to::<1>)]
    corrupt: f64,
    /// The chance that the connection closes within a frame
    #[arg(long, default_value = "0", value_name = "CHANCE", value_parser = up_to::<1>)]
    disconnect: f64,
}

fn paced(day: Simulator, speed: Option<Speed>) -> impl Iterator<Item = (Name, Tick)> {
    let (symbols, mut pacer) = (day.symbols().clone(), speed.map(Pacer::new));
    day.map(move |tick| {
        if let Some(pacer) = &mut pacer {
            pacer.wait(tick.time);
        }
        (*symbols.name(tick.sym), tick)
    })
}

pub fn push(args: &Args, day: Simulator) -> miette::Result<()> {
    let mut producer = Producer::connect(&args.instance, PATIENCE).into_diagnostic()?;
    producer.set_sequencing(Sequencing::Gapless);
    let mut pushed = 0_u64;
    for (name, tick) in paced(day, args.speed) {
        producer.push_tick(&name, &tick).into_diagnostic()?;
        pushed += 1;
    }
    producer.flush(PATIENCE).into_diagnostic()?;
    eprintln!("pushed {pushed} ticks");
    Ok(())
}

pub fn serve(args: &Args, seed: u64, day: Simulator) -> miette::Result<()> {
    let GatewayArgs { address, resend_address, drop, duplicate, split, corrupt, disconnect } =
        args.gateway;
    let faults = Faults { seed, drop, duplicate, split, corrupt, disconnect };
    let config = GatewayConfig { address, resend_address, faults, ..GatewayConfig::default() };
    let gateway = Gateway::bind(config).into_diagnostic()?;
    let (address, resend_address) = (gateway.address(), gateway.resend_address());
    writeln!(
        io::stdout(),
        "[[szse]]\naddress = \"{address}\"\nresend_address = \"{resend_address}\""
    )
    .into_diagnostic()?;

    eprintln!("waiting for a client");
    while !gateway.has_had_client() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut published = 0_u64;
    gateway.publish(paced(day, args.speed).inspect(|_| published += 1)).into_diagnostic()?;
    gateway.end_day();
    eprintln!("published {published} ticks; serving heartbeats and resends until interrupted");
    loop {
        std::thread::park();
    }
}
