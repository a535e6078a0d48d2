//! SZSE Binary: decoding beside a pass that only checks checksums, and the client over loopback
//! beside a bare read of the same bytes.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use tickweir_bench::{Report, interleave, seconds, seed};
use tickweir_schema::{Name, Tick};
use tickweir_simulator::{Exchanges, Settings, Simulator};
use tickweir_szse::codec::{Decoder, Encoder, Frame, Message, checksum};
use tickweir_szse::{ClientConfig, Downstream, Note};

const ROUNDS: usize = 5;

struct Feed {
    bytes: Vec<u8>,
    frames: u64,
    shares: i64,
}

fn feed(market: Simulator) -> Feed {
    let (symbols, mut encoder) = (market.symbols().clone(), Encoder::default());
    let mut feed = Feed { bytes: Vec::new(), frames: 0, shares: 0 };
    for tick in market {
        encoder.tick(symbols.name(tick.sym), &tick, &mut feed.bytes).expect("an SZSE tick");
        feed.frames += 1;
        feed.shares += tick.qty;
    }
    feed
}

fn checksums_only(feed: &Feed) {
    let (mut bytes, mut sound) = (black_box(&feed.bytes[..]), 0);
    while let [_, _, _, _, a, b, c, d, ..] = *bytes {
        let end = 8 + u32::from_be_bytes([a, b, c, d]) as usize;
        sound += u64::from(checksum(&bytes[..end]) == bytes[end + 3]);
        bytes = &bytes[end + 4..];
    }
    assert_eq!(sound, feed.frames);
}

fn decode(feed: &Feed) {
    let (mut bytes, mut decoder, mut shares) = (black_box(&feed.bytes[..]), Decoder::default(), 0);
    while let Some(frame) = Frame::take(&mut bytes).expect("a sound frame") {
        let decoded = match Message::parse(frame) {
            Ok(Message::Order(order)) => decoder.order(order),
            Ok(Message::Execution(execution)) => decoder.execution(execution),
            _ => panic!("not a tick"),
        };
        shares += black_box(&decoded).as_ref().expect("a possible tick").1.qty;
    }
    assert_eq!(shares, feed.shares);
}

/// Runs `receive` against a server that writes the feed as fast as the socket takes it.
fn over_loopback(feed: &Feed, receive: impl FnOnce(SocketAddr)) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut socket, _) = listener.accept()?;
            socket.write_all(&feed.bytes)?;
            io::copy(&mut socket, &mut io::sink())
        });
        receive(listener.local_addr().expect("a bound port"));
    });
}

fn read_only(feed: &Feed) {
    over_loopback(feed, |address| {
        let mut socket = TcpStream::connect(address).expect("a listener");
        let mut buffer = vec![0; 128 << 10];
        for part in feed.bytes.chunks(buffer.len()) {
            socket.read_exact(&mut buffer[..part.len()]).expect("the whole feed");
        }
    });
}

struct Countdown {
    frames: u64,
    shares: i64,
}

static DONE: AtomicBool = AtomicBool::new(false);

impl Downstream for Countdown {
    fn tick(&mut self, name: &Name, tick: &Tick) {
        self.shares -= black_box((name, tick)).1.qty;
        self.frames -= 1;
        // ORDER: one thread both sets and reads it.
        DONE.store(self.frames == 0, Ordering::Relaxed);
    }

    fn note(&mut self, note: Note) {
        assert!(!note.is_warning(), "{note}");
    }
}

fn client(feed: &Feed) {
    over_loopback(feed, |address| {
        let mut left = Countdown { frames: feed.frames, shares: feed.shares };
        // ORDER: one thread both sets and reads it.
        DONE.store(false, Ordering::Relaxed);
        tickweir_szse::run(&ClientConfig::new(address), &[], &mut left, &DONE).expect("no refusal");
        assert_eq!(left.shares, 0);
    });
}

fn main() {
    let mut report = Report::default();
    let (seed, exchanges) = (seed(), Exchanges::Szse);
    let market = |events| {
        Simulator::new(Settings {
            seed,
            exchanges,
            events,
            stocks: 2_900,
            channels: 4,
            ..Settings::default()
        })
    };
    let rate = |feed: &Feed, pass: fn(&Feed)| feed.frames as f64 / seconds(|| pass(feed)) / 1e6;

    let [small, large] = [20_000, 8_000_000].map(|events| feed(market(events)));
    for (size, feed) in [("small", &small), ("large", &large)] {
        let [limit, decoding] =
            interleave(ROUNDS, [&mut || rate(feed, checksums_only), &mut || rate(feed, decode)]);
        report.figure(&format!("{size}_checksums_only_m_per_s"), limit);
        report.figure(&format!("{size}_decode_m_per_s"), decoding);
        report.at_least(
            &format!("SZSE decoding, M frames a second, {size} day"),
            decoding.median,
            10.0,
        );
    }

    let mut simulate = || 8.0 / seconds(|| market(8_000_000).for_each(|tick| _ = black_box(tick)));
    let [limit, receiving, simulating] = interleave(
        ROUNDS,
        [&mut || rate(&large, read_only), &mut || rate(&large, client), &mut simulate],
    );
    report.figure("loopback_read_only_m_per_s", limit);
    report.figure("loopback_client_m_per_s", receiving);
    report.figure("simulator_m_per_s", simulating);
    report.at_least("SZSE client over loopback, M frames a second", receiving.median, 10.0);
    report.finish();
}
