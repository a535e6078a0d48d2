use super::*;
use tickweir_schema::Exchange;

fn tick(seq: i64, sym: u32) -> Tick {
    Tick { seq, sym: SymbolId(sym), ..Tick::NULL }
}

/// A head with a timer and a row, and a part with a tick on either side of the timer.
fn batch() -> [Vec<u8>; 2] {
    let (mut head, mut part) = (Draft::default(), Draft::default());
    head.add_name(&Name::new("note").unwrap());
    part.add_name(&Name::new("600000.SH").unwrap());
    part.add_tick(0, &tick(1, 9), SymbolId(1), Sequencing::Gapless, false);
    head.add_timer(1, Timestamp(7));
    part.add_tick(3, &tick(2, 9), SymbolId::NULL, Sequencing::Split, true);
    head.add_row(4, TableId(11), &[1; 8]);
    let day = DayId::new(9, 8, jiff::civil::date(2024, 1, 2), 1);
    let (stamp, to) = (Stamp { day, ..Stamp::default() }, Point { inputs: 5, digest: 6 });
    let part = part.part();
    let listing = Listing::of(Channel::new(Exchange::SSE, 1), &part);
    [head.head(Span { stamp, to, ..Span::default() }, &[listing], "zone = 'UTC'"), part]
}

fn merge([head, part]: &[Vec<u8>; 2]) -> Result<Merged, Malformed> {
    let mut merged = Merged::new(&Head::decode(head)?)?;
    merged.add_part(Body::of_part(part)?).map(|()| merged)
}

#[test]
fn a_batch_comes_back_in_the_journals_order() {
    let merged = merge(&batch()).unwrap();
    let wanted = [
        Some(Input::Tick { tick: tick(1, 2), sequencing: Sequencing::Gapless, sorted: false }),
        Some(Input::Timer(Timestamp(7))),
        None,
        Some(Input::Tick { tick: tick(2, 0), sequencing: Sequencing::Split, sorted: true }),
        Some(Input::Row { table: TableId(11), bytes: 0..8 }),
    ];
    assert_eq!((&merged.places[..], &merged.rows[..]), (&wanted[..], &[1; 8][..]));
    assert_eq!(merged.names.name(SymbolId(2)).as_str(), "600000.SH");
}

/// Streams outlive programs, so a change here needs a new `FORMAT`.
#[test]
fn format_1_keeps_its_bytes() {
    assert_eq!(
        batch().map(|message| (message.len(), crc32fast::hash(&message))),
        [(204, 3_813_741_624), (192, 2_129_809_258)]
    );
}

#[test]
fn every_changed_bit_and_every_cut_is_refused() {
    for which in 0..2 {
        for bit in 0..8 * batch()[which].len() {
            let (mut flipped, mut cut) = (batch(), batch());
            flipped[which][bit / 8] ^= 1 << (bit % 8);
            cut[which].truncate(bit / 8);
            assert!(merge(&flipped).is_err() && merge(&cut).is_err(), "{which} {bit}");
        }
    }
}

#[test]
fn nonsense_with_a_good_checksum_gives_an_error_or_inputs_that_are_safe_to_apply() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut messages = batch();
        let message = &mut messages[random.usize(..2)];
        for _ in 0..random.usize(1..4) {
            let at = random.usize(CHECKED_FROM..message.len());
            message[at] = [0, 1, 0x80, 0xff, random.u8(..)][random.usize(..5)];
        }
        let checksum = crc32fast::hash(&message[CHECKED_FROM..]);
        message[8..12].copy_from_slice(checksum.as_bytes());
        let Ok(merged) = merge(&messages) else {
            refused += 1;
            continue;
        };
        assert!(merged.places.len() as u64 <= MAX_INPUTS);
        assert!(merged.names.names().iter().all(Name::is_well_formed));
        assert!(merged.places.iter().flatten().all(|input| match input {
            Input::Tick { tick, .. } => tick.sym.index() <= merged.names.len(),
            Input::Row { bytes, .. } => bytes.end <= merged.rows.len(),
            Input::Timer(wall) => wall.0 >= 0,
        }));
    }
    assert!((5_000..19_000).contains(&refused), "{refused}");
}
