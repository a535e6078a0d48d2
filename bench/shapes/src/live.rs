//! A day pushed into a journalling pipeline.

use crate::CONFIG;
use crate::day::Day;
use crate::files::in_python;
use std::ffi::{CString, c_char};
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use tickweir_bench::{PATIENCE, Running, seconds};
use tickweir_client::Sequencing;
use tickweir_kdb::rows::{self, Table};
use tickweir_kdb::wire::{Header, MessageKind, Put, Type, Value};
use tickweir_schema::{Flow, Name, Row, Tick, Zone};
use zerocopy::IntoBytes;

extern crate tickweir;

unsafe extern "C" {
    fn push_day(
        instance: *const c_char,
        ticks: *const Tick,
        count: usize,
        names: *const Name,
    ) -> i32;
}

/// Times `push` on a fresh pipeline, whose flow must then add up to the day's.
fn through(day: &Day, config: &str, push: impl FnOnce(&mut Running) -> f64) -> f64 {
    let mut pipeline = Running::start(config);
    pipeline.market();
    let (took, mut market) = (push(&mut pipeline), pipeline.market());
    let latest = day.symbols.names().iter().map(|name| market.latest::<Flow>(name.as_str()));
    let turnover: i64 = latest.flat_map(Result::unwrap).map(|flow| flow.total_amount.0).sum();
    assert_eq!(turnover, day.turnover.0);
    took
}

fn push(day: &Day, pipeline: &Running) -> f64 {
    let mut producer = pipeline.market().producer().unwrap();
    producer.set_sequencing(Sequencing::Gapless);
    seconds(|| {
        for tick in &day.ticks {
            producer.push_tick(day.symbols.name(tick.sym), tick).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    })
}

pub fn rust(day: &Day) -> f64 {
    through(day, CONFIG, |pipeline| push(day, pipeline))
}

pub fn restart(day: &Day) -> f64 {
    through(day, CONFIG, |pipeline| {
        push(day, pipeline);
        pipeline.crash_and_restart();
        seconds(|| _ = pipeline.market())
    })
}

pub fn c(day: &Day) -> f64 {
    through(day, CONFIG, |pipeline| {
        let (instance, ticks) = (CString::new(&*pipeline.instance).unwrap(), &day.ticks);
        let names = day.symbols.names().as_ptr();
        // SAFETY: everything outlives the call, and every tick's symbol is among the names.
        let push = || unsafe { push_day(instance.as_ptr(), ticks.as_ptr(), ticks.len(), names) };
        seconds(|| assert!(push() >= 0))
    })
}

pub fn python(day: &Day) -> f64 {
    day.file("ticks.bin", |mut file| file.write_all(day.ticks.as_bytes()).unwrap());
    day.file("symbols.txt", |mut file| {
        day.symbols.names().iter().for_each(|name| writeln!(file, "{name}").unwrap())
    });
    through(day, CONFIG, |pipeline| in_python(day, "push", &pipeline.instance).parse().unwrap())
}

/// A feed handler sends a hundred ticks a message, until a subscriber has every `flow` row.
pub fn kdb(day: &Day) -> f64 {
    let (table, mut feed) = (Table::new(Tick::schema(), Type::Timestamp), Vec::new());
    let names = [&[Name::NULL], day.symbols.names()].concat();
    let calendar = rows::Day::new(jiff::civil::date(2024, 1, 2), Zone::default()).unwrap();
    for ticks in day.ticks.chunks(100) {
        feed.put_message(MessageKind::Async, |out| {
            out.put_list(3).put_string(".u.upd").put_symbol("tick");
            table.write_columns(ticks.as_bytes(), &names, &calendar, out);
        });
    }
    through(day, &format!("kdb.listen = '127.0.0.1:0'\n{CONFIG}"), |pipeline| {
        let [mut publisher, mut subscriber] = [(); 2].map(|()| {
            let mut stream = TcpStream::connect(pipeline.logged_after("connect to ")).unwrap();
            stream.write_all(b"bench\x03\0").and_then(|()| stream.read_exact(&mut [0])).unwrap();
            stream
        });
        let mut request = Vec::new();
        request.put_message(MessageKind::Sync, |out| _ = out.put_string(".u.sub[`flow;`]"));
        subscriber.write_all(&request).unwrap();
        let (mut subscriber, mut rows) = (BufReader::with_capacity(1 << 18, subscriber), 0);
        rows_in_next_message(&mut subscriber);
        seconds(|| {
            std::thread::scope(|scope| {
                scope.spawn(|| publisher.write_all(&feed).unwrap());
                while rows < day.trades {
                    rows += rows_in_next_message(&mut subscriber) as u64;
                }
            })
        })
    })
}

fn rows_in_next_message(subscriber: &mut impl Read) -> usize {
    let (mut start, mut expanded) = ([0; Header::BYTES], Vec::new());
    subscriber.read_exact(&mut start).expect("the subscriber stays connected");
    let header = Header::parse(&start).unwrap();
    let mut body = vec![0; header.len - Header::BYTES];
    subscriber.read_exact(&mut body).unwrap();
    if let Ok(Value::List(call)) = header.value(&body, usize::MAX, &mut expanded)
        && let Some(Value::Table { mut columns, .. }) = call.iter().last()
        && let Some(Value::Vector(times)) = columns.pop()
    {
        return times.len();
    }
    panic!("a message held no table")
}
