//! Mutated messages through everything that reads a client's bytes. Whatever is accepted must be
//! well-formed rows that survive being sent and received again.
//!
//! `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another run.

use crate::conversion::{convert, samples, table_of, today};
use crate::q::*;
use fastrand::Rng;
use tickweir_kdb::request::Request;
use tickweir_kdb::wire::{Greeting, Header, Order, Reader, WireError};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn mutate(rng: &mut Rng, seeds: &[Vec<u8>], seed: usize) -> Vec<u8> {
    const EDGES: [u8; 12] = [0, 1, 11, 98, 99, 100, 101, 104, 127, 128, 245, 255];
    let mut bytes = seeds[seed].clone();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        let end = (at + rng.usize(1..9)).min(bytes.len());
        match rng.u8(..7) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = rng.u8(..20),
            2 => bytes[at] = rng.choice(EDGES).unwrap(),
            3 => bytes[at..end].fill(rng.choice(EDGES).unwrap()),
            4 => bytes[at] ^= 1 << rng.u8(..8),
            5 => drop(bytes.splice(at..end, [rng.u8(..)])),
            _ => {
                let other = rng.choice(seeds).unwrap();
                bytes.splice(at..end, other[rng.usize(..other.len())..].iter().copied());
            }
        }
    }
    bytes
}

#[test]
fn updates() {
    let (mut rng, day) = (Rng::with_seed(setting("FUZZ_SEED", 1)), today());
    let (mut seeds, mut subjects) = (Vec::new(), Vec::new());
    for (kind, sent_as, column) in samples() {
        let counts = longs(&vec![1; column.items().len()]);
        let row = list([counts.item(0), column.item(0)]);
        let columns = [counts, column];
        for data in [row, table(&["n", "x"], columns.clone()), list(columns)] {
            for order in [Order::Little, Order::Big] {
                seeds.push(data.bytes(order));
                subjects.push((table_of(kind, sent_as), order));
            }
        }
    }
    let (rounds, mut accepted) = (setting("FUZZ_ROUNDS", 40_000), 0);
    for _ in 0..rounds {
        let seed = rng.usize(..seeds.len());
        let bytes = mutate(&mut rng, &seeds, seed);
        let (table, order) =
            &subjects[if rng.u8(..4) == 0 { rng.usize(..seeds.len()) } else { seed }];
        match convert(table, &day, &bytes, *order) {
            Ok((rows, columns)) => {
                accepted += 1;
                assert_eq!(columns.item(1).items().len() * table.schema().row_size, rows.len());
                if let Ok((_, again)) =
                    convert(table, &day, &columns.bytes(Order::Little), Order::Little)
                {
                    assert_eq!(again.item(0), columns.item(0), "{bytes:02x?}");
                }
            }
            Err(problem) => assert!(!problem.contains('\0'), "{bytes:02x?}"),
        }
    }
    assert!((rounds / 20..rounds / 2).contains(&accepted), "{accepted}");
}

#[test]
fn frames_and_requests() {
    let mut rng = Rng::with_seed(setting("FUZZ_SEED", 2));
    let requests = [
        string("(.u.sub[`;`];`.u `i`L)"),
        string("(.u.add[`trade;`$(\"A-B\";\"C\")];(.u.i;.u[`L`d]));"),
        string(".u.sub[`trade;enlist`A`B.N]"),
        call(".u.sub", "trade", list([symbol("A"), string("B")])),
        symbols(&[".u.sub", "trade", ""]),
        call("upd", "trade", list(crate::plant::trades(0, &["A", "B"]))),
    ];
    let mut seeds = Vec::from(requests.map(|request| request.message(1)));
    seeds.push(
        [&[1, 0, 1, 0, 26, 0, 0, 0, 20, 0, 0, 0][..], &from_hex("800a000600000061610200")].concat(),
    );
    let (rounds, mut understood, mut scratch) = (setting("FUZZ_ROUNDS", 100_000), 0, Vec::new());
    for _ in 0..rounds {
        let seed = rng.usize(..seeds.len());
        let bytes = mutate(&mut rng, &seeds, seed);
        if let Ok(Some(greeting)) = Greeting::parse(&bytes) {
            assert!(greeting.len <= bytes.len() && greeting.capability <= 3);
        }
        let Some(Ok(header)) = bytes.first_chunk().map(Header::parse) else { continue };
        match header.value(&bytes[8..], 4096, &mut scratch).map(Request::parse) {
            Ok(Ok(_)) => understood += 1,
            Ok(Err(unsupported)) => assert!(!unsupported.text.contains('\0'), "{bytes:02x?}"),
            Err(_) => {}
        }
        assert!(scratch.len() <= 4096 + 257);
    }
    assert!((rounds / 100..rounds / 2).contains(&understood), "{understood}");
}

#[test]
fn counts_and_nesting_are_bounded_by_the_bytes() {
    let read = |bytes: &[u8]| Reader::new(bytes, Order::Little).value().map(drop);
    for kind in [0, 2, 7, 11] {
        assert_eq!(read(&[kind, 0, 255, 255, 255, 255, 101, 0]), Err(WireError::Truncated));
    }
    for opening in [&[0, 0, 1, 0, 0, 0][..], &[99], &[98, 0, 99], &[100, 0], &[106]] {
        assert_eq!(read(&opening.repeat(1_000_000)), Err(WireError::TooDeep));
    }
    let source = string(&"(".repeat(1_000_000)).bytes(Order::Little);
    assert!(Request::parse(Reader::new(&source, Order::Little).value().unwrap()).is_err());
}
