use crate::support::{Named, day, encoded, framed};
use fastrand::Rng;
use tickweir_schema::{Fault, Kind, Name, SymbolId, Tick, Timestamp};
use tickweir_szse::codec::*;
use zerocopy::{FromBytes, IntoBytes};

fn decode(mut bytes: &[u8]) -> Result<Vec<Result<Named, Fault>>, FrameError> {
    let (mut decoder, mut ticks) = (Decoder::default(), Vec::new());
    while let Some(frame) = Frame::take(&mut bytes)? {
        match Message::parse(frame)? {
            Message::Order(order) => ticks.push(decoder.order(order)),
            Message::Execution(execution) => ticks.push(decoder.execution(execution)),
            _ => {}
        }
    }
    Ok(ticks)
}

fn first<B: FromBytes>(kind: Kind) -> B {
    let named = day(0, 1, 1_000).into_iter().find(|(_, tick)| tick.kind == kind).unwrap();
    B::read_from_prefix(&encoded(&[named])[8..]).ok().unwrap().0
}

fn raw(kind: u32, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame { kind, body }.write(&mut bytes);
    bytes
}

#[test]
fn a_checksum_is_the_sum_of_the_bytes() {
    let mut bytes = [0; 200];
    Rng::with_seed(0).fill(&mut bytes);
    for length in 0..bytes.len() {
        let sum: u32 = bytes[..length].iter().map(|&byte| u32::from(byte)).sum();
        assert_eq!(u32::from(checksum(&bytes[..length])), sum % 256);
    }
}

#[test]
fn a_simulated_day_survives_the_wire() {
    let ticks = day(1, 3, 30_000);
    assert!(decode(&encoded(&ticks)).unwrap().into_iter().eq(ticks.into_iter().map(Ok)));
}

#[test]
fn any_millisecond_survives_the_wire() {
    let (mut rng, (name, order)) = (Rng::with_seed(1), day(0, 1, 1_000)[0]);
    let mut time = 0;
    let ticks = (0..20_000).map(|_| {
        time = if rng.bool() { rng.i64(0..7_000_000_000_000) } else { time + rng.i64(0..70_000) };
        (name, Tick { time: Timestamp(time * Timestamp::MILLISECOND), ..order })
    });
    let ticks: Vec<_> = ticks.collect();
    assert!(decode(&encoded(&ticks)).unwrap().into_iter().eq(ticks.into_iter().map(Ok)));
}

#[test]
fn part_of_a_frame_waits_and_any_flipped_bit_is_noticed() {
    for tick in day(0, 1, 1_000).chunks(1).step_by(50) {
        let whole = encoded(tick);
        (0..whole.len()).for_each(|cut| assert_eq!(Frame::take(&mut &whole[..cut]), Ok(None)));
        for bit in 0..8 * whole.len() {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(!matches!(Frame::take(&mut &damaged[..]), Ok(Some(_))), "bit {bit}");
        }
    }
}

#[test]
fn lengths_are_judged_by_type() {
    let order: Order = first(Kind::ADD);
    let body = order.as_bytes();
    let announcement = raw(390_012, &vec![7; 100_000]);
    let extended = raw(Order::KIND, &[body, b"a later field"].concat());
    assert_eq!(decode(&[announcement, extended].concat()), decode(&framed(&order)));
    let kind = Order::KIND;
    assert_eq!(decode(&raw(kind, &body[..50])), Err(FrameError::TooShort { kind, length: 50 }));
    assert_eq!(decode(&raw(kind, &[0; 600])[..8]), Err(FrameError::TooLong { kind, length: 600 }));
    assert!(matches!(decode(&[0xff; 8]), Err(FrameError::TooLong { .. })));
}

#[test]
fn impossible_ticks_name_their_column() {
    let (order, cancel): (Order, Execution) = (first(Kind::ADD), first(Kind::CANCEL));
    let cases = [
        ("side", framed(&Order { side: b'G', ..order })),
        ("order_type", framed(&Order { order_type: b'?', ..order })),
        ("qty", framed(&Order { qty: 150.into(), ..order })),
        ("price", framed(&Order { price: 0.into(), ..order })),
        ("seq", framed(&Order { seq: 0.into(), ..order })),
        ("sym", framed(&Order { code: Chars::BLANK, ..order })),
        ("time", framed(&Order { time: 20240230093000000.into(), ..order })),
        ("time", framed(&Order { time: 20240102093060000.into(), ..order })),
        ("time", framed(&Order { time: i64::MIN.into(), ..order })),
        ("kind", framed(&Execution { exec_type: b'8', ..cancel })),
        ("side", framed(&Execution { buy_order: 1.into(), sell_order: 2.into(), ..cancel })),
    ];
    for (column, bytes) in cases {
        assert_eq!(decode(&bytes).unwrap()[0].unwrap_err().column, column);
    }
}

#[test]
fn padding_and_junk_prices_make_no_difference() {
    let order = Order { order_type: b'1', code: Chars(*b"000001  "), ..first(Kind::ADD) };
    let other = Order { price: (-1).into(), code: Chars(*b"000001\0\0"), ..order };
    assert!(decode(&framed(&order)).unwrap()[0].is_ok());
    assert_eq!(decode(&framed(&order)), decode(&framed(&other)));
}

#[test]
fn what_the_wire_cannot_carry_is_refused() {
    let (name, order) = day(0, 1, 1_000)[0];
    let encode = |name: &Name, tick| Encoder::default().tick(name, &tick, &mut Vec::new());
    assert_eq!(encode(&Name::new("600000.SH").unwrap(), order), Err(Unencodable));
    assert_eq!(encode(&name, Tick { kind: Kind::STATUS, ..order }), Err(Unencodable));
    assert_eq!(encode(&name, Tick { channel: Tick::NULL.channel, ..order }), Err(Unencodable));
}

/// Bodies are damaged and then given a right checksum, so that the damage reaches the decoder.
#[test]
fn fuzzed_frames_give_a_valid_tick_or_an_error() {
    let (ticks, mut rng) = (day(2, 1, 2_000), Rng::with_seed(7));
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..100_000 {
        let sound = encoded(&[ticks[rng.usize(..ticks.len())]]);
        let frame = Frame::take(&mut &sound[..]).unwrap().unwrap();
        let mut body = frame.body.to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..body.len() - 7);
            let extreme = rng.choice([i64::MIN, i64::MAX, -1, 0, 22620411234716000]).unwrap();
            if rng.bool() {
                body[at..at + 8].copy_from_slice(&extreme.to_be_bytes());
            } else {
                body[at + rng.usize(..8)] = rng.u8(..);
            }
        }
        match decode(&raw(frame.kind, &body)).unwrap()[0] {
            Ok((name, tick)) => {
                let mut normal = Tick { sym: SymbolId(1), ..tick };
                assert_eq!(
                    (normal.normalize(), normal),
                    (Ok(()), Tick { sym: SymbolId(1), ..tick })
                );
                assert!(name.is_well_formed());
                assert_eq!(decode(&encoded(&[(name, tick)])), Ok(vec![Ok((name, tick))]));
                accepted += 1;
            }
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 5_000 && refused > 5_000, "{accepted} {refused}");
}

/// Inserted bytes move the trailer, so only zeros with a sum of zero can pass for one.
#[test]
fn noise_in_a_stream_stops_it_as_surely_as_a_one_byte_checksum_can() {
    let (ticks, mut rng) = (day(3, 1, 20), Rng::with_seed(8));
    let sound = encoded(&ticks);
    let unnoticed = (0..20_000).filter(|_| {
        let (mut bytes, at) = (sound.clone(), rng.usize(..sound.len() - 4));
        let noise: Vec<u8> = (0..rng.usize(1..30)).map(|_| rng.u8(..)).collect();
        bytes.splice(at..at, noise);
        decode(&bytes).is_ok_and(|decoded| decoded.len() >= ticks.len())
    });
    assert!(unnoticed.count() < 20_000 / 256);
}
