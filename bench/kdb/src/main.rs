//! A feed handler and a subscriber on loopback, through `tickweir run` with its journal on, and
//! through a process that only copies bytes from the one to the other.

mod servers;

use fastrand::Rng;
use servers::Ends;
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;
use tickweir_bench::{Report, Spread, interleave, seconds, seed};
use tickweir_kdb::wire::{Header, MessageKind, Put, Type, Value};

const ROUNDS: usize = 5;
const SYMBOLS: u32 = 5_000;
/// Rows that are made once, and sent again and again.
const DISTINCT_ROWS: usize = 100_000;

/// Updates of (time, sym, price, size), back to back.
struct Feed {
    bytes: Vec<u8>,
    rows: usize,
    rows_a_message: usize,
    total_size: i64,
}

impl Feed {
    fn new(rng: &mut Rng, messages: usize, rows: usize) -> Self {
        let mut feed =
            Self { bytes: Vec::new(), rows: messages * rows, rows_a_message: rows, total_size: 0 };
        let head = |out: &mut Vec<u8>, kind| match rows {
            1 => _ = out.put_atom(kind),
            _ => _ = out.put_vector(kind, rows),
        };
        for message in 0..messages as i64 {
            let sizes: Vec<_> = (0..rows).map(|_| 100 * rng.i64(1..100)).collect();
            feed.total_size += sizes.iter().sum::<i64>();
            feed.bytes.put_message(MessageKind::Async, |out| {
                out.put_list(3).put_string(".u.upd").put_symbol("trade").put_list(4);
                head(out, Type::Timespan);
                out.put_integers(Type::Timespan, (0..rows).map(|_| 1_000_000 * message));
                head(out, Type::Symbol);
                for _ in 0..rows {
                    out.put_text(format!("{}.SH", 600_000 + rng.u32(..SYMBOLS)));
                }
                head(out, Type::Float);
                out.put_floats(Type::Float, (0..rows).map(|_| f64::from(rng.u16(1..)) / 100.0));
                head(out, Type::Long);
                out.put_integers(Type::Long, sizes.into_iter());
            });
        }
        feed
    }
}

fn read_message(subscriber: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> Header {
    let mut start = [0; Header::BYTES];
    subscriber.read_exact(&mut start).expect("the subscriber stays connected");
    let header = Header::parse(&start).expect("a header");
    body.resize(header.len - Header::BYTES, 0);
    subscriber.read_exact(body).expect("a whole message");
    header
}

/// Millions of rows a second, until the subscriber has them all.
fn throughput(Ends { publisher, subscriber }: &mut Ends, feed: &Feed, repeats: usize) -> f64 {
    let (mut rows, mut total_size, mut body) = (0, 0, Vec::new());
    let elapsed = seconds(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| (0..repeats).for_each(|_| publisher.write_all(&feed.bytes).unwrap()));
            while rows < repeats * feed.rows {
                let header = read_message(subscriber, &mut body);
                // `size` is the last column, so it ends both an update and its publication.
                let count = match rows {
                    0 => rows_in(header.value(&body, usize::MAX, &mut Vec::new()).unwrap()),
                    _ => feed.rows_a_message,
                };
                assert_eq!(count, feed.rows_a_message);
                let sizes = body[body.len() - 8 * count..].as_chunks().0;
                total_size += sizes.iter().map(|&size| i64::from_le_bytes(size)).sum::<i64>();
                rows += count;
            }
        });
    });
    assert_eq!(total_size, repeats as i64 * feed.total_size, "every row arrived as it was sent");
    rows as f64 / elapsed / 1e6
}

fn rows_in(message: Value) -> usize {
    let Value::List(call) = message else { panic!("got {message}") };
    let Some(Value::Table { mut columns, .. } | Value::List(mut columns)) = call.iter().last()
    else {
        panic!("no data");
    };
    let Some(Value::Atom(times) | Value::Vector(times)) = columns.pop() else { panic!("no times") };
    times.len()
}

/// The median microseconds from writing one row to having read it, with nothing else in flight.
fn latency(Ends { publisher, subscriber }: &mut Ends, feed: &Feed) -> f64 {
    let mut body = Vec::new();
    let trip = |message: &[u8]| {
        let start = Instant::now();
        publisher.write_all(message).unwrap();
        read_message(subscriber, &mut body);
        let micros = start.elapsed().as_secs_f64() * 1e6;
        assert_eq!(body.last_chunk::<8>(), message.last_chunk());
        micros
    };
    let messages = feed.bytes.chunks(feed.bytes.len() / feed.rows);
    Spread::of(messages.take(5_000).map(trip).collect()).median
}

fn main() {
    if std::env::args().any(|argument| argument == servers::RELAY) {
        return servers::relay();
    }
    let (mut report, mut rng) = (Report::default(), Rng::with_seed(seed()));
    let (_tickweir, mut ours) = servers::start_tickweir();
    // The pipeline spins on the last core. Its server, the relay and both clients share the first.
    core_affinity::set_for_current(core_affinity::get_core_ids().expect("cores")[0]);
    let (_relay, mut bare) = servers::start_relay();

    let singles = Feed::new(&mut rng, DISTINCT_ROWS, 1);
    let [floor, delay] = interleave(
        3 * ROUNDS,
        [&mut || latency(&mut bare, &singles), &mut || latency(&mut ours, &singles)],
    );
    report.figure("relay_p50_us", floor);
    report.figure("publish_to_subscriber_p50_us", delay);
    report.at_most(
        "kdb+ publish to subscriber, p50 over a bare relay's",
        delay.median / floor.median,
        1.5,
    );

    let [hundreds, huge] =
        [100, 10_000].map(|rows| Feed::new(&mut rng, DISTINCT_ROWS / rows, rows));
    let shapes =
        [("single", &singles, 5, 1.0), ("100", &hundreds, 40, 10.0), ("10000", &huge, 20, 0.0)];
    for (name, feed, repeats, target) in shapes {
        let [limit, rate] = interleave(
            ROUNDS,
            [&mut || throughput(&mut bare, feed, repeats), &mut || {
                throughput(&mut ours, feed, repeats)
            }],
        );
        report.figure(&format!("relay_{name}_m_rows_per_s"), limit);
        report.figure(&format!("publish_{name}_m_rows_per_s"), rate);
        if target > 0.0 {
            let rows = feed.rows_a_message;
            report.at_least(
                &format!("kdb+ publishing, M rows a second, {rows} a message"),
                rate.median,
                target,
            );
        }
    }
    report.finish();
}
