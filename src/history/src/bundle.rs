//! Which journals of a date belong together.
//!
//! Late ticks come as a further journal, and must go through the stages with the first as one
//! input. Two journals stay apart only if they cannot be parts of one input: their ticks are of
//! different days, or they have no table in common.

use crate::error::Result;
use crate::journal::Journal;
use crate::sealed::{Extent, Provenance, SealedFile, TableFile};
use crate::settings::Settings;
use crate::setup::Setup;
use crate::survey::{self, Survey};
use jiff::civil::Date;
use std::cmp::Reverse;
use std::sync::Arc;
use tickweir_client::Catalog;
use tickweir_schema::Schema;

/// Journals that are sealed together, into one file for each table.
#[derive(Clone)]
pub(crate) struct Bundle {
    pub date: Date,
    /// Of every journal, retired or not, oldest first.
    pub extents: Vec<Extent>,
    /// Those that are still there.
    pub journals: Vec<Journal>,
    /// What has been sealed of it.
    pub files: Vec<TableFile>,
    /// Sealed lengths after which a merged journal has only timers, which a merge leaves out.
    as_good: Vec<Extent>,
}

impl Bundle {
    /// Those that have a journal among `journals`. `files` are the date's.
    pub fn all(date: Date, journals: &[Journal], files: Vec<TableFile>) -> Result<Vec<Self>> {
        let mut bundles = Self::of_files(date, files);
        for journal in journals.iter().filter(|journal| journal.day.date == date) {
            let mut place = bundles.iter().position(|bundle| bundle.has(journal.extent.id));
            if place.is_none() && !bundles.is_empty() {
                let survey = Survey::of(journal)?;
                if survey.is_idle {
                    continue;
                }
                let verdicts = bundles.iter().map(|bundle| bundle.takes(journal, &survey));
                place = verdicts.collect::<Result<Vec<_>>>()?.iter().position(|&takes| takes);
            }
            Self::at(&mut bundles, place, date).add(journal)?;
        }
        bundles.retain(|bundle| !bundle.journals.is_empty());
        Ok(bundles)
    }

    fn of_files(date: Date, mut files: Vec<TableFile>) -> Vec<Self> {
        // After a crash between two renames, some have more journals than others.
        files.sort_by_key(|(_, file)| Reverse(file.contents.journals.len()));
        let mut bundles = Vec::<Self>::new();
        for (table, file) in files {
            let extents = &file.contents.journals;
            let Some(first) = extents.first() else { continue };
            let place = bundles.iter().position(|bundle| bundle.has(first.id));
            let bundle = Self::at(&mut bundles, place, date);
            let unseen: Vec<_> = extents.iter().filter(|extent| !bundle.has(extent.id)).collect();
            bundle.extents.extend(unseen);
            bundle.files.push((table, file));
        }
        bundles
    }

    /// The one at `place`, or else a new one.
    fn at(bundles: &mut Vec<Self>, place: Option<usize>, date: Date) -> &mut Self {
        let (extents, journals, files, as_good) = Default::default();
        match place {
            Some(place) => &mut bundles[place],
            None => bundles.push_mut(Self { date, extents, journals, files, as_good }),
        }
    }

    fn add(&mut self, journal: &Journal) -> Result<()> {
        let (now, is_merged) = (journal.extent, self.is_merged());
        self.journals.push(journal.clone());
        match self.extents.iter_mut().find(|extent| extent.id == now.id) {
            None => self.extents.push(now),
            Some(extent) => {
                let sealed = std::mem::replace(extent, now);
                if is_merged
                    && sealed.length < now.length
                    && survey::rows_end(journal)? <= sealed.length
                {
                    self.as_good.push(sealed);
                }
            }
        }
        Ok(())
    }

    /// Whether `journal` is more of the same input.
    fn takes(&self, journal: &Journal, survey: &Survey) -> Result<bool> {
        let (sealed, theirs) = (self.sealed_provenance(), Setup::of(journal)?);
        match (self.tick_day()?, survey.tick_day) {
            (Some(ours), Some(theirs)) => return Ok(ours == theirs),
            // These files do not say whether the day had ticks.
            (None, Some(_)) if sealed.is_none() && self.has_retired() => return Ok(true),
            _ => {}
        }
        let ours = self.setups(journal)?;
        let is_ours = |schema: &Schema| {
            ours.iter().flat_map(Setup::own_tables).any(|own| own == schema)
                || self.file(&schema.name).is_some_and(|file| file.has_columns_of(schema))
        };
        let mut fed = (theirs.tables.row_inputs[1..].iter())
            .filter(|input| survey.tick_day.is_some() || survey.tables.contains(&input.id))
            .peekable();
        // With no settings of its own, or no input, it has nothing to lose by joining.
        let is_plain =
            theirs.text.is_empty() || (fed.peek().is_none() && survey.tick_day.is_none());
        Ok(is_plain || fed.any(|input| is_ours(&input.schema)))
    }

    pub fn has(&self, journal: u64) -> bool {
        self.extents.iter().any(|extent| extent.id == journal)
    }

    pub fn is_merged(&self) -> bool {
        self.extents.len() > 1
    }

    /// The journals whose rows are only in the files now.
    pub fn retired(&self) -> impl Iterator<Item = &Extent> {
        let is_there = |id| self.journals.iter().any(|journal| journal.extent.id == id);
        self.extents.iter().filter(move |extent| !is_there(extent.id))
    }

    pub fn has_retired(&self) -> bool {
        self.retired().next().is_some()
    }

    pub fn newest(&self) -> &Journal {
        self.journals.last().expect("a bundle without journals is not given out")
    }

    pub fn file(&self, table: &str) -> Option<&Arc<SealedFile>> {
        self.files.iter().find(|(name, _)| name == table).map(|(_, file)| file)
    }

    /// Whether `file` is up to date.
    pub fn is_held_by(&self, file: &SealedFile) -> bool {
        let (held, has_provenance) = (&file.contents.journals, file.contents.provenance.is_some());
        let is_held = |extent: &Extent| {
            let mut forms = self.as_good.iter().filter(|sealed| sealed.id == extent.id);
            held.contains(extent) || forms.any(|sealed| held.contains(sealed))
        };
        // Files without one have each journal's rows as it gave them alone.
        self.extents.iter().all(is_held) && (has_provenance || !self.is_merged())
    }

    pub fn sealed_provenance(&self) -> Option<&Provenance> {
        self.files.iter().find_map(|(_, file)| file.contents.provenance.as_ref())
    }

    pub fn provenance(&self) -> Result<Provenance> {
        let recipe = if self.is_merged() { self.setup()?.text } else { self.newest().recipe()? };
        Ok(Provenance { recipe, tick_day: self.tick_day()? })
    }

    fn tick_day(&self) -> Result<Option<i64>> {
        let sealed = self.sealed_provenance().and_then(|sealed| sealed.tick_day).map(Ok);
        let surveyed = (self.journals.iter())
            .filter_map(|journal| Survey::of(journal).map(|survey| survey.tick_day).transpose());
        sealed.into_iter().chain(surveyed).next().transpose()
    }

    /// Oldest first. Errors name `blamed`.
    fn setups(&self, blamed: &Journal) -> Result<Vec<Setup>> {
        let sealed = self.sealed_provenance().map(|sealed| Ok(sealed.recipe.clone()));
        let texts = sealed.into_iter().chain(self.journals.iter().map(Journal::recipe));
        texts.map(|text| Setup::parse(text?, blamed)).collect()
    }

    /// A merged day keeps the settings that it began with, unless later ones only add tables.
    pub fn setup(&self) -> Result<Setup> {
        let adds = |old: &[Schema], new: &[Schema]| {
            new.len() > old.len() && old.iter().all(|schema| new.contains(schema))
        };
        let choose =
            |old: Setup, new: Setup| if adds(&old.tables.all, &new.tables.all) { new } else { old };
        Ok(self.setups(self.newest())?.into_iter().reduce(choose).expect("it has a journal"))
    }

    /// Whatever has been sealed is among them, so that no file is left out of date.
    pub fn kept(&self, settings: Option<&Settings>) -> Result<Catalog> {
        let setup = if self.is_merged() { self.setup()? } else { Setup::of(self.newest())? };
        setup.kept(settings, &self.files.iter().map(|(name, _)| &**name).collect::<Vec<_>>())
    }
}
