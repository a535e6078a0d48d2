//! `tickweir demo`: the live pipeline, a simulated feed and a strategy's view, in one process.

use crate::options::{Target, duration, stop_on_signal};
use crate::{monitor, run, stdout_error};
use miette::{IntoDiagnostic, Result, ensure};
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};
use tickweir_client::writer::{Claim, Inlets};
use tickweir_client::{Instance, Producer};
use tickweir_monitor::Reader;
use tickweir_pipeline::{Control, Pacer, Pipeline, Speed};
use tickweir_schema::{Flow, Row, Timestamp, Trade};
use tickweir_simulator::{Settings, Simulator, Start};
use zerocopy::FromBytes;

/// With the push rings, this fits in Docker's default `/dev/shm`.
const SHM_BUDGET: usize = 48 << 20;
const STOCKS: usize = 2_000;
const LEADERS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Stop after this long, such as 10s [default: until interrupted]
    #[arg(long, value_parser = duration)]
    duration: Option<Duration>,
    /// Simulated ticks a second; a fifth or so are trades
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    rate: u64,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.target.load()?;
    config.shm_budget.get_or_insert(SHM_BUDGET);
    config.recipe.default_max_symbols(4_096);
    // Made-up ticks must never reach a real journal, or mix with a real feed.
    (config.journal.enabled, config.szse, config.kdb) = (false, Vec::new(), None);
    config.jetstream = None;
    let left = Inlets::left_behind(&Claim::take(&config.instance).into_diagnostic()?);
    ensure!(
        !left.rows && !left.producers,
        "instance `{}` has a feed that waits for `tickweir run`; give the demo another --instance",
        config.instance
    );
    let (pipeline, control) = (Pipeline::new(config)?, stop_on_signal()?);
    let instance = &pipeline.config().instance;
    let _off_pinned_cores = pipeline.keep_off_pinned_cores()?;
    let monitor = monitor::for_demo(&pipeline, &control)?;
    let dashboard = format!("dashboard: http://{}/", monitor.address());
    // Whichever part ends first stops the others. The flags guard no data, so they are relaxed.
    let once_ready = |work: &dyn Fn() -> Result<()>| {
        while !control.ready.load(Relaxed) && !control.is_stopping() {
            thread::sleep(Duration::from_millis(1));
        }
        let outcome = if control.is_stopping() { Ok(()) } else { work() };
        control.stop.store(true, Relaxed);
        outcome
    };
    let outcome = thread::scope(|scope| {
        let feed = scope.spawn(|| once_ready(&|| feed(instance.as_str(), args.rate, &control)));
        let view =
            scope.spawn(|| once_ready(&|| view(instance, &dashboard, args.duration, &control)));
        let served = run::serve(&pipeline, &control);
        control.stop.store(true, Relaxed);
        let others = [feed, view].map(|part| part.join().expect("the demo's threads do not panic"));
        let summary = served?;
        others.into_iter().collect::<Result<()>>().map(|()| summary)
    });
    if control.ready.load(Relaxed) {
        Claim::take(instance).and_then(|claim| claim.remove_tables()).into_diagnostic()?;
    }
    eprintln!("{}", outcome?);
    Ok(())
}

fn feed(instance: &str, rate: u64, control: &Control) -> Result<()> {
    let now = Timestamp::now();
    let midnight = Timestamp(now.0 - now.beijing_time_of_day());
    let from = Timestamp(midnight.0 + 9 * Timestamp::HOUR + 30 * Timestamp::MINUTE);
    let start = Start::Endless { from, events_per_second: rate };
    let market =
        Simulator::new(Settings { stocks: STOCKS, midnight, start, ..Settings::default() });
    let (symbols, mut pacer) =
        (market.symbols().clone(), Pacer::new(Speed::PerSecond(rate as f64)));
    let mut producer = Producer::connect(instance, Duration::ZERO).into_diagnostic()?;
    producer.set_disposable();
    for tick in market.take_while(|_| !control.is_stopping()) {
        pacer.wait(tick.time);
        match producer.push_tick(symbols.name(tick.sym), &tick) {
            Err(_) if control.is_stopping() => break,
            pushed => pushed.into_diagnostic()?,
        }
    }
    Ok(())
}

fn view(
    instance: &Instance,
    dashboard: &str,
    duration: Option<Duration>,
    control: &Control,
) -> Result<()> {
    let mut reader = Reader::connect(instance).into_diagnostic()?;
    let (start, on_terminal) = (Instant::now(), io::stdout().is_terminal());
    let period = Duration::from_millis(if on_terminal { 250 } else { 1_000 });
    let mut next_frame = period;
    while !control.is_stopping() {
        thread::sleep(Duration::from_millis(10));
        let elapsed = start.elapsed();
        let is_last = duration.is_some_and(|duration| elapsed >= duration);
        if is_last || elapsed >= next_frame {
            let clear = if on_terminal { "\x1b[H\x1b[2J" } else { "" };
            writeln!(io::stdout(), "{clear}{}\n\n{dashboard}\n", frame(&mut reader, elapsed)?)
                .map_err(stdout_error)?;
            next_frame = elapsed + period;
        }
        if is_last {
            break;
        }
    }
    Ok(())
}

fn frame(reader: &mut Reader, elapsed: Duration) -> Result<String> {
    let reading = reader.read().into_diagnostic()?;
    let (market, status) = (&mut reader.market, &reading.status);
    let per_second = |count: u64| (count as f64 / elapsed.as_secs_f64()) as u64;
    let trades =
        status.rows.iter().find(|(table, _)| [Flow::TABLE, Trade::TABLE].contains(&table.as_str()));
    let mut text = format!(
        "tickweir demo, instance `{}`: {} stocks, {} ticks/s, {} trades/s\n\n",
        market.instance(),
        status.symbols,
        per_second(reading.counter("ticks")),
        per_second(trades.map_or(0, |(_, rings)| rings.iter().sum())),
    );
    // A configuration may leave `flow` out, or replace it.
    let rows = if market.schema(Flow::TABLE).is_ok_and(|schema| *schema == Flow::schema()) {
        market.cut(Flow::TABLE).into_diagnostic()?.rows
    } else {
        Vec::new()
    };
    let mut flows: Vec<_> =
        rows.chunks(size_of::<Flow>()).flat_map(Flow::read_from_bytes).collect();
    flows.sort_by_key(|flow| std::cmp::Reverse((flow.net_inflow(), flow.total_amount)));
    let _ = writeln!(
        text,
        "{:<16}{:>18}{:>18}{:>12}{:>12}",
        "stock", "net inflow ¥", "turnover ¥", "big buys", "big sells"
    );
    for flow in flows.iter().take(LEADERS) {
        let [buys, sells] = [flow.buy_count, flow.sell_count].map(|count| count[2] + count[3]);
        let (name, inflow, turnover) =
            (market.symbols().name(flow.sym), flow.net_inflow(), flow.total_amount);
        let _ = writeln!(text, "{name:<16}{inflow:>18}{turnover:>18}{buys:>12}{sells:>12}");
    }
    Ok(text + "\n" + &reading.latency_table())
}
