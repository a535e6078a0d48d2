//! The same reader in Rust, C and C++, linked into one process so that rounds can interleave
//! faster than the machine's latency drifts. C and C++ call the library as any program does.

use std::ffi::{CString, c_char};
use tickweir_client::schema::{Flow, Name, Tick};
use tickweir_client::{Market, Next, Producer, Subscription};
use zerocopy::{FromZeros, IntoBytes};

extern crate tickweir;

/// Each method gives the sum of `total_amount` over the `flow` rows that it read.
pub trait Reader {
    /// Skips to the next row published.
    fn open(&mut self, instance: &str);
    fn read(&mut self, count: usize) -> i64;
    /// Sixty-four rows a call.
    fn read_batches(&mut self, count: usize) -> i64;
    /// Pushes a trade, and reads its row.
    fn round_trip(&mut self, tick: &Tick) -> i64;
}

pub const LANGUAGES: [&str; 3] = ["Rust", "C", "C++"];

pub fn all() -> [Box<dyn Reader>; 3] {
    [Box::new(Rust(None)), Box::new(C), Box::new(Cpp)]
}

struct Rust(Option<(Subscription<Flow>, Producer)>);

fn row_of<T>(next: Next<T>) -> Option<T> {
    match next {
        Next::Row(row) => Some(row),
        Next::Empty => None,
        _ => panic!("an unexpected notice"),
    }
}

impl Reader for Rust {
    fn open(&mut self, instance: &str) {
        let mut market = Market::connect(instance).unwrap();
        self.0 = Some((market.subscribe().unwrap(), market.producer().unwrap()));
    }

    fn read(&mut self, mut count: usize) -> i64 {
        let ((flow, _), mut sum) = (self.0.as_mut().unwrap(), 0);
        while count > 0 {
            if let Some(row) = row_of(flow.poll().unwrap()) {
                sum += row.total_amount.0;
                count -= 1;
            }
        }
        sum
    }

    fn read_batches(&mut self, mut count: usize) -> i64 {
        let ((flow, _), mut sum) = (self.0.as_mut().unwrap(), 0);
        let mut rows = [Flow::new_zeroed(); 64];
        while count > 0 {
            let copied = row_of(flow.poll_batch(rows.as_mut_bytes()).unwrap()).unwrap_or(0);
            sum += rows[..copied].iter().map(|row| row.total_amount.0).sum::<i64>();
            count -= copied;
        }
        sum
    }

    fn round_trip(&mut self, tick: &Tick) -> i64 {
        let (_, producer) = self.0.as_mut().unwrap();
        producer.push_tick(&Name::new("600519.SH").unwrap(), tick).unwrap();
        self.read(1)
    }
}

macro_rules! foreign {
    ($reader:ident: $open:ident, $read:ident, $read_batches:ident, $round_trip:ident) => {
        struct $reader;

        unsafe extern "C" {
            fn $open(instance: *const c_char);
            safe fn $read(count: usize) -> i64;
            safe fn $read_batches(count: usize) -> i64;
            safe fn $round_trip(tick: &Tick) -> i64;
        }

        impl Reader for $reader {
            fn open(&mut self, instance: &str) {
                // SAFETY: the string outlives the call, and only the main thread reads.
                unsafe { $open(CString::new(instance).unwrap().as_ptr()) }
            }

            fn read(&mut self, count: usize) -> i64 {
                $read(count)
            }

            fn read_batches(&mut self, count: usize) -> i64 {
                $read_batches(count)
            }

            fn round_trip(&mut self, tick: &Tick) -> i64 {
                $round_trip(tick)
            }
        }
    };
}

foreign!(C: c_open, c_read, c_read_batches, c_round_trip);
foreign!(Cpp: cpp_open, cpp_read, cpp_read_batches, cpp_round_trip);
