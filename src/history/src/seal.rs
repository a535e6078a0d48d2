//! Sealing: a day's journals become one Parquet file for each table.
//!
//! All the files are written and synced out of sight, then renamed into place, and last a marker
//! says that the journal is done. Stopped anywhere, sealing can simply be done again.

use crate::bundle::Bundle;
use crate::columns::Converter;
use crate::encode::write_sorted;
use crate::error::{At, HistoryError, Result};
use crate::journal::{Journal, check_table_name};
use crate::piece::Part;
use crate::sealed::{self, Contents};
use crate::settings::Settings;
use crate::unsealed::Unsealed;
use jiff::civil::Date;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use tickweir_client::TableSpec;
use tickweir_schema::{Schema, Symbols, Zone};

const FIRST_FILE: &str = "data.parquet";

/// What sealing one journal did, or several that were merged.
#[derive(Debug)]
pub struct Sealed {
    pub journal: String,
    /// Each table that was written, and the rows that its file now has.
    pub tables: Vec<(String, u64)>,
}

impl fmt::Display for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tables: Vec<_> =
            self.tables.iter().map(|(name, rows)| format!("{name} {rows}")).collect();
        let tables = if tables.is_empty() { "nothing new".to_owned() } else { tables.join(", ") };
        write!(f, "sealed {}: {tables}", self.journal)
    }
}

/// Seals every journal that is not yet sealed. Given a date, it looks at that date's journals
/// even if they are, and writes any table that is missing.
///
/// Without `settings`, each journal's own configuration says which tables are kept.
pub fn seal(
    data_dir: &Path,
    settings: Option<&Settings>,
    date: Option<Date>,
    mut report: impl FnMut(Sealed),
) -> Result<()> {
    let mut journals = Journal::list(data_dir)?;
    journals.retain(|journal| date.map_or(!journal.is_sealed, |date| journal.day.date == date));
    if let Some(date) = date.filter(|_| journals.is_empty()) {
        return Err(HistoryError::NoJournal { data_dir: data_dir.to_owned(), date });
    }
    let mut dates: Vec<_> = journals.iter().map(|journal| journal.day.date).collect();
    dates.dedup();
    // One damaged journal must not hold up the days after it.
    let (wanted, mut outcome) = (|journal: &Journal| date.is_some() || !journal.is_sealed, Ok(()));
    for date in dates {
        outcome = outcome.and(seal_date(data_dir, date, settings, wanted, &mut report));
    }
    outcome
}

/// Seals the `wanted` journals of a date, and whichever others they belong with.
pub(crate) fn seal_date(
    data_dir: &Path,
    date: Date,
    settings: Option<&Settings>,
    wanted: impl Fn(&Journal) -> bool,
    mut report: impl FnMut(Sealed),
) -> Result<()> {
    let mut staging = Staging::lock(data_dir)?;
    // They may have grown during the wait, and must not replace a longer seal with a shorter one.
    let journals = Journal::list(data_dir)?;
    let files = sealed::load_date(data_dir, date)?.into_iter().collect::<Result<_>>()?;
    let mut outcome = Ok(());
    for bundle in Bundle::all(date, &journals, files)? {
        if bundle.journals.iter().any(&wanted) {
            let sealed = seal_bundle(data_dir, bundle, settings, &mut staging);
            outcome = outcome.and(sealed.map(&mut report));
        }
    }
    outcome
}

fn seal_bundle(
    data_dir: &Path,
    bundle: Bundle,
    settings: Option<&Settings>,
    staging: &mut Staging,
) -> Result<Sealed> {
    // What a failure left behind must not go in with these.
    (staging.moves, staging.syncs) = Default::default();
    let mut day = Unsealed::new(data_dir, bundle.clone(), settings, None)?;
    day.narrow(|table| !bundle.file(table).is_some_and(|file| bundle.is_held_by(file)));
    let (provenance, mut tables) = (bundle.provenance()?, Vec::new());
    for TableSpec { schema, .. } in &day.catalog.tables {
        let path = match bundle.file(&schema.name) {
            Some(file) => file.file.path.clone(),
            None => unused_name(&sealed::day_folder(data_dir, &schema.name, bundle.date)),
        };
        let (journals, provenance) = (bundle.extents.clone(), Some(provenance.clone()));
        let contents = Contents { journals, provenance, ..Contents::default() };
        let parts = day.parts(schema, None)?;
        let rows =
            staging.add(path, |draft| write_sorted(draft, schema, &day.zone, contents, &parts))?;
        tables.push((schema.name.clone(), rows));
    }
    staging.commit()?;
    let markers = sealed::markers(data_dir);
    fs::create_dir_all(&markers).at(&markers)?;
    for journal in &bundle.journals {
        File::create(markers.join(journal.marker())).at(&markers)?;
    }
    let names: Vec<_> = bundle.journals.iter().map(|journal| journal.day.to_string()).collect();
    Ok(Sealed { journal: names.join(" with "), tables })
}

/// Names sort in the order that they are given.
fn unused_name(folder: &Path) -> PathBuf {
    let later = (2..).map(|number| format!("data_{number:03}.parquet"));
    let mut paths = [FIRST_FILE.to_owned()].into_iter().chain(later).map(|name| folder.join(name));
    paths.find(|path| !path.exists()).expect("the names do not run out")
}

/// Makes `rows` the whole of one day of a table that no journal feeds, at one stroke.
pub fn replace_day(
    data_dir: &Path,
    schema: &Schema,
    date: Date,
    rows: &[u8],
    symbols: &Symbols,
    zone: &Zone,
) -> Result<()> {
    check_table_name(&schema.name)?;
    let converter = Arc::new(Converter::new(schema, zone, Arc::new(symbols.clone())));
    let parts = [Part::of_rows(&converter, rows, 0, |_| true)];
    let mut staging = Staging::lock(data_dir)?;
    let path = sealed::day_folder(data_dir, &schema.name, date).join(FIRST_FILE);
    staging.add(path, |draft| write_sorted(draft, schema, zone, Contents::default(), &parts))?;
    staging.commit()
}

/// The right to change the sealed days, and the files that are about to.
struct Staging {
    folder: PathBuf,
    /// The open `history` folder, which is what is locked.
    root: File,
    moves: Vec<(PathBuf, PathBuf)>,
    /// Each file goes to disk while the next is encoded.
    syncs: Vec<JoinHandle<Result<()>>>,
}

impl Staging {
    fn lock(data_dir: &Path) -> Result<Self> {
        let path = sealed::root(data_dir);
        let root = fs::create_dir_all(&path).and_then(|()| File::open(&path)).at(&path)?;
        root.lock().at(&path)?;
        let folder = path.join(".staging");
        if folder.exists() {
            fs::remove_dir_all(&folder).at(&folder)?;
        }
        fs::create_dir(&folder).at(&folder)?;
        Ok(Self { folder, root, moves: Vec::new(), syncs: Vec::new() })
    }

    /// Has `write` make what will become `path`, under a name that no pattern for Parquet matches.
    fn add<T>(
        &mut self,
        path: PathBuf,
        write: impl FnOnce(&Path) -> Result<(File, T)>,
    ) -> Result<T> {
        let draft = self.folder.join(format!("{}.draft", self.moves.len()));
        let (file, outcome) = write(&draft)?;
        self.moves.push((draft.clone(), path));
        self.syncs.push(thread::spawn(move || file.sync_all().at(&draft)));
        Ok(outcome)
    }

    fn commit(&mut self) -> Result<()> {
        self.syncs.drain(..).try_for_each(|sync| sync.join().expect("syncing does not panic"))?;
        let folders =
            |depth| self.moves.iter().filter_map(move |(_, path)| path.ancestors().nth(depth));
        // Whatever can fail for want of space comes before the first file shows.
        folders(1).try_for_each(|day| fs::create_dir_all(day).at(day))?;
        self.moves.iter().try_for_each(|(draft, path)| fs::rename(draft, path).at(path))?;
        for folder in folders(1).chain(folders(2)) {
            File::open(folder).and_then(|folder| folder.sync_all()).at(folder)?;
        }
        self.root.sync_all().at(&self.folder)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // Gives a full disk its space back. Whatever stays is cleared by the next sealing.
        let _ = fs::remove_dir_all(&self.folder);
    }
}
