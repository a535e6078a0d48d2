//! Journals that are cut, flipped and filled with noise.

use jiff::civil::date;
use std::fs;
use std::sync::Arc;
use std::time::Duration;
use tickweir_client::Sequencing;
use tickweir_journal::*;
use tickweir_schema::{Name, TableId, Tick, Timestamp};

const ROW: [u8; 24] = *b"TWfb looks like a frame!";

fn record(number: usize) -> Record<'static> {
    match number % 4 {
        0 => Record::Symbol(Name::new(number.to_string()).unwrap()),
        1 => Record::Tick {
            tick: Tick { seq: number as i64, ..Tick::NULL },
            sequencing: Sequencing::Split,
            sorted: true,
        },
        2 => Record::Row { table: TableId(number as u16), row: &ROW },
        _ => Record::Timer(Timestamp(number as i64)),
    }
}

struct Sample {
    _dir: tempfile::TempDir,
    store: Store,
    day: DayJournal,
}

impl Sample {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::lock(dir.path()).unwrap();
        let start = DayStart { shards: 1, files: 0, recipe: "zone = 'UTC'".to_owned() };
        Self { day: store.create(date(2024, 1, 2), &start).unwrap(), store, _dir: dir }
    }

    /// Appends these records through a ring so small that they wrap round it.
    fn append(&self, numbers: std::ops::Range<usize>, seal: bool) {
        let end = self.day.open().unwrap().skip_to_end().unwrap();
        self.store.cut(&self.day, &end).unwrap();
        let ring = InputRing::private(256, &end);
        let mut writer =
            Writer::start(&self.day, &end, ring, Duration::from_secs(1), Arc::default()).unwrap();
        for number in numbers {
            writer.append(&record(number));
            writer.commit().unwrap();
        }
        writer.close(seal).unwrap();
    }

    /// Reads `bytes` as the journal. Whatever it gives must be the records written, from the first.
    fn read(&self, bytes: &[u8]) -> (usize, Result<End, JournalError>) {
        fs::write(self.day.file(), bytes).unwrap();
        let mut count = 0;
        let mut read_all = || {
            let mut reader = self.day.open()?;
            while let Some(read) = reader.next_record()? {
                assert_eq!(read, record(count));
                count += 1;
            }
            Ok(reader.end())
        };
        let end = read_all();
        (count, end)
    }
}

/// A sealed journal of 40 records, and the length of its header and first frame.
fn sample() -> (Sample, Vec<u8>, usize) {
    let sample = Sample::new();
    let empty = sample.day.file().metadata().unwrap().len() as usize;
    sample.append(0..40, true);
    let bytes = fs::read(sample.day.file()).unwrap();
    (sample, bytes, empty)
}

#[test]
fn a_journal_cut_at_any_byte_gives_a_prefix() {
    let (sample, bytes, empty) = sample();
    let mut most = 0;
    for length in 0..=bytes.len() {
        let (count, end) = sample.read(&bytes[..length]);
        if length < empty {
            assert!(matches!(end, Err(JournalError::NotAJournal(_))));
            continue;
        }
        let end = end.unwrap();
        assert!(count >= most && end.inputs == count as u64 && end.offset <= length as u64);
        assert_eq!([end.sealed, sample.day.is_ended().unwrap()], [length == bytes.len(); 2]);
        most = count;
    }
    assert_eq!(most, 40);
}

#[test]
fn a_torn_tail_is_kept_aside_and_the_journal_goes_on() {
    let (sample, bytes, empty) = sample();
    for length in (empty..bytes.len()).step_by(97) {
        let (count, end) = sample.read(&bytes[..length]);
        let (end, mut kept) = (end.unwrap(), Vec::new());
        if let Some(torn) = sample.store.cut(&sample.day, &end).unwrap() {
            kept = fs::read(torn.kept_in).unwrap();
        }
        assert_eq!(kept, bytes[end.offset as usize..length]);
        sample.append(count..44, false);
        assert_eq!(sample.read(&fs::read(sample.day.file()).unwrap()).0, 44);
    }
}

#[test]
fn a_flipped_bit_is_refused_unless_it_is_in_the_last_frame() {
    let (sample, bytes, empty) = sample();
    for place in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[place] ^= 1 << (place % 8);
        match sample.read(&flipped) {
            (count, Ok(end)) => assert!(count == 40 && !end.sealed && place as u64 >= end.offset),
            (count, Err(JournalError::Damaged { offset, inputs, .. })) => {
                assert!((offset..offset + 300).contains(&(place as u64)) && inputs == count as u64);
            }
            (_, Err(JournalError::NotAJournal(_) | JournalError::Format { .. })) => {
                assert!(place < empty)
            }
            (_, Err(other)) => panic!("{other}"),
        }
    }
}

#[test]
fn spliced_and_random_bytes_never_give_a_wrong_record() {
    let ((sample, bytes, _), mut random) = (sample(), fastrand::Rng::with_seed(1));
    let mut refusals = 0;
    for _ in 0..3_000 {
        let mut fuzzed = bytes.clone();
        for _ in 0..random.usize(1..4) {
            let (at, from) = (random.usize(..=fuzzed.len()), random.usize(..bytes.len()));
            let replaced = at..fuzzed.len().min(at + random.usize(..200));
            let patch: Vec<u8> = match random.u8(..3) {
                0 => bytes[from..bytes.len().min(from + random.usize(..400))].into(),
                1 => vec![0; replaced.len()],
                _ => (0..random.usize(..40)).map(|_| random.u8(..)).collect(),
            };
            fuzzed.splice(replaced, patch);
        }
        refusals += usize::from(sample.read(&fuzzed).1.is_err());
    }
    assert!(refusals > 2_000);
}

#[test]
fn a_later_format_is_refused_with_both_versions() {
    let (sample, mut bytes, _) = sample();
    bytes[8] = 9;
    let message = sample.read(&bytes).1.unwrap_err().to_string();
    assert!(message.contains("format 9") && message.contains("up to 1"), "{message}");
}

/// A producer's batch is skipped after a restart if the journal reaches the position that it had.
#[test]
fn a_record_that_a_failed_disk_left_no_room_for_lies_beyond_the_journal() {
    let Sample { _dir, day, .. } = Sample::new();
    let end = day.open().unwrap().skip_to_end().unwrap();
    fs::remove_file(day.file()).unwrap();
    std::os::unix::fs::symlink("/dev/full", day.file()).unwrap();
    let (ring, row) = (InputRing::private(256, &end), [0; 120]);
    let mut writer = Writer::start(&day, &end, ring, Duration::ZERO, Arc::default()).unwrap();
    (0..2).for_each(|_| writer.append(&Record::Row { table: TableId(0), row: &row }));
    writer.commit().unwrap();
    let committed = writer.position();
    writer.append(&record(1));
    assert!(writer.commit().is_err() && writer.position() > committed);
}
