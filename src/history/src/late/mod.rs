//! Working a day out again from the inputs of all its journals, as if they had come in order.
//!
//! Each journal's inputs are taken as the sequencer passed them on: from a replay or, once the
//! journal has been retired, from the sealed `tick` and the user's tables. `union` joins them a
//! symbol at a time, and `interleave` gives them to the stages. A row that two journals have counts
//! once, so merging a journal again changes nothing.

mod interleave;
mod union;

use crate::bundle::Bundle;
use crate::columns::append_rows;
use crate::error::{At, HistoryError, Result};
use crate::journal::{Recording, Replay};
use crate::piece::{PIECE_ROWS, Part, Piece, by_name};
use crate::sealed::SealedFile;
use crate::setup::Setup;
use crate::survey::Survey;
use crate::write_down::Files;
use interleave::{Input, Spill};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use tickweir_client::{Catalog, TableSpec};
use tickweir_pipeline::{Rerun, RowInput};
use tickweir_schema::{Rejected, Row, Schema, Symbols, Tick};
use zerocopy::FromBytes;

/// Inputs between looks at the clock and the disk.
const CHECK_EVERY: u32 = 1 << 14;

/// Gives the tables of `catalog`.
pub(crate) fn replay(
    data_dir: &Path,
    bundle: &Bundle,
    catalog: &Catalog,
    deadline: Option<Instant>,
) -> Result<Files> {
    let setup = bundle.setup()?;
    let merge = Merge { data_dir, bundle, setup: &setup, catalog, deadline };
    let (mut spill, mut symbols) = (Spill::new(data_dir).at(data_dir)?, Symbols::default());
    merge.gather(&mut spill, &mut symbols)?;
    merge.run(spill, &symbols)
}

struct Merge<'a> {
    data_dir: &'a Path,
    bundle: &'a Bundle,
    setup: &'a Setup,
    catalog: &'a Catalog,
    deadline: Option<Instant>,
}

impl<'a> Merge<'a> {
    fn refusal(&self, problem: impl ToString) -> HistoryError {
        let journal = self.bundle.newest().day.to_string();
        HistoryError::Unmergeable { journal, problem: problem.to_string() }
    }

    fn wants(&self, schema: &Schema) -> bool {
        self.catalog.tables.iter().any(|table| table.schema == *schema)
    }

    /// The inputs that the wanted tables may depend on. `None` is the ticks.
    fn inputs(&self) -> Vec<Option<&'a RowInput>> {
        let inputs = &self.setup.tables.row_inputs;
        let is_input = |schema: &Schema| inputs.iter().any(|input| input.schema == *schema);
        let derives = self.catalog.tables.iter().any(|table| !is_input(&table.schema));
        let has_engines = self.setup.engine_outputs().iter().any(|schema| self.wants(schema));
        let feeds = |schema: &Schema| has_engines && schema.name != Rejected::TABLE;
        let rows = inputs.iter().filter(|input| self.wants(&input.schema) || feeds(&input.schema));
        rows.map(Some).chain(derives.then_some(None)).collect()
    }

    fn gather(&self, spill: &mut Spill<'a>, symbols: &mut Symbols) -> Result<()> {
        for (table, file) in &self.bundle.files {
            let is_made = |schema: &Schema| schema.name == *table && file.has_columns_of(schema);
            if !self.setup.tables.all.iter().any(is_made) {
                return Err(self.refusal(format!(
                    "its configuration does not give the columns of {}",
                    file.file.path.display()
                )));
            }
        }
        let (inputs, tick) = (self.inputs(), Tick::schema());
        let schemas: Vec<_> =
            inputs.iter().map(|input| input.map_or(&tick, |input| &input.schema)).collect();
        let retired = schemas.iter().map(|schema| self.of_retired(schema).map(Vec::from_iter));
        let mut parts = retired.collect::<Result<Vec<_>>>()?;
        self.add_journals(&schemas, &mut parts)?;
        for ((input, schema), parts) in inputs.into_iter().zip(schemas).zip(parts) {
            self.spill_table(input, schema, &parts, spill, symbols)?;
        }
        Ok(())
    }

    /// An input's rows from the journals that have gone.
    fn of_retired(&self, schema: &Schema) -> Result<Option<Part>> {
        let Self { bundle, .. } = self;
        if !bundle.has_retired() {
            return Ok(None);
        }
        let holds_all = |file: &&Arc<SealedFile>| {
            bundle
                .retired()
                .all(|gone| file.contents.journals.iter().any(|held| held.id == gone.id))
        };
        if let Some(file) = bundle.file(&schema.name).filter(holds_all)
            && file.has_columns_of(schema)
        {
            let part = file.part()?;
            if part.spans.iter().any(|span| !bundle.has(span.journal)) {
                let path = file.file.path.display();
                return Err(self.refusal(format!("another program has rewritten {path}")));
            }
            return Ok(Some(part));
        }
        let had_none = match bundle.sealed_provenance() {
            _ if schema.name == Rejected::TABLE => true,
            Some(sealed) if *schema == Tick::schema() => sealed.tick_day.is_none(),
            Some(sealed) => {
                let setup = Setup::parse(sealed.recipe.clone(), bundle.newest())?;
                setup.own_tables().all(|own| own != schema)
            }
            None => false,
        };
        if had_none {
            return Ok(None);
        }
        Err(self.refusal(format!(
            "the day's earlier journal has been deleted and `{}` was not kept, so the other \
             tables cannot be worked out again",
            schema.name
        )))
    }

    /// Adds each journal's rows of `schemas` to `parts`, which has an entry for each.
    fn add_journals(&self, schemas: &[&Schema], parts: &mut [Vec<Part>]) -> Result<()> {
        for journal in &self.bundle.journals {
            let theirs = Setup::of(journal)?;
            if !theirs.tables.all.contains(&Tick::schema())
                && schemas.contains(&&Tick::schema())
                && Survey::of(journal)?.tick_day.is_some()
            {
                return Err(self.refusal("a table of your own has taken the place of `tick`"));
            }
            let is_foreign = |schema: &Schema| {
                theirs.own_tables().any(|own| own == schema)
                    && self.setup.own_tables().all(|own| own != schema)
            };
            let catalog =
                theirs.catalog(|_, schema| schemas.contains(&schema) || is_foreign(schema));
            let recording = Recording::private(self.data_dir, &catalog)?;
            let files = Replay::start(journal, recording)?.finish(self.deadline)?;
            for TableSpec { schema, .. } in &catalog.tables {
                let (zone, id) = (&theirs.recipe.zone, journal.extent.id);
                let found = files.open(schema)?.parts(schema, zone, id, None)?;
                match schemas.iter().position(|wanted| *wanted == schema) {
                    Some(place) => parts[place].extend(found),
                    None if found.iter().all(|part| part.spans.is_empty()) => {}
                    None => {
                        return Err(self.refusal(format!(
                            "the day's journals do not declare table `{}` alike",
                            schema.name
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    fn spill_table(
        &self,
        input: Option<&'a RowInput>,
        schema: &Schema,
        parts: &[Part],
        spill: &mut Spill<'a>,
        symbols: &mut Symbols,
    ) -> Result<()> {
        let columns: Vec<_> = schema.columns.iter().map(|column| &column.name).collect();
        for (name, spans) in by_name(parts) {
            self.bundle.newest().check(self.deadline)?;
            let (mut rows, mut ticks) = (Vec::new(), Vec::new());
            for same in spans.chunk_by(|(a, x), (b, y)| {
                x.journal == y.journal && a.source.is_sealed() == b.source.is_sealed()
            }) {
                let mut later = Vec::new();
                let spans = same.iter().map(|&(part, span)| (&part.source, *span));
                for piece in Piece::group(spans, PIECE_ROWS).iter().flatten() {
                    for batch in piece.read(&columns)? {
                        append_rows(&batch?, schema, symbols, &mut later).at(self.data_dir)?;
                    }
                }
                if input.is_some() {
                    self.drop_engines_rejections(schema, &mut later);
                    rows = union::rows(&rows, &later, schema);
                } else {
                    let journal =
                        self.bundle.extents.iter().position(|e| e.id == same[0].1.journal);
                    ticks = union::ticks(ticks, &later, journal.unwrap_or(0) as u16)
                        .map_err(|problem| self.refusal(format!("{name} {problem}")))?;
                }
            }
            match input {
                Some(input) => spill.add_rows(input, &rows),
                None => spill.add_ticks(&ticks),
            }
            .at(self.data_dir)?;
        }
        Ok(())
    }

    /// The engines will have their say again.
    fn drop_engines_rejections(&self, schema: &Schema, rows: &mut Vec<u8>) {
        let is_engines = |row: &[u8]| {
            let engines = self.setup.engine_outputs();
            Rejected::read_from_bytes(row)
                .is_ok_and(|row| engines.iter().any(|engine| engine.name == row.table.as_str()))
        };
        if schema.name == Rejected::TABLE {
            let kept = rows.chunks_exact(schema.row_size).filter(|row| !is_engines(row));
            *rows = kept.flatten().copied().collect();
        }
    }

    fn run(&self, spill: Spill, symbols: &Symbols) -> Result<Files> {
        let (journal, recording) =
            (self.bundle.newest(), Recording::private(self.data_dir, self.catalog)?);
        let mut day =
            Rerun::start(self.bundle.date, &self.setup.recipe, symbols, &recording.output)
                .map_err(|error| self.refusal(error))?;
        let (mut inputs, mut count) = (spill.interleave(), 0_u32);
        while let Some(input) = inputs.next().at(self.data_dir)? {
            match input {
                Input::Row(table, row) => day.row(table, row),
                Input::Tick(tick, sequencing) => day.tick(&tick, sequencing),
                Input::Clash(Tick { sym, seq, .. }) => {
                    return Err(self.refusal(format!(
                        "two journals have different ticks numbered {seq} in the channel of {}",
                        symbols.name(sym)
                    )));
                }
            }
            .map_err(|error| self.refusal(error))?;
            count = count.wrapping_add(1);
            if count.is_multiple_of(CHECK_EVERY) {
                journal.check(self.deadline)?;
                recording.rows().check()?;
            }
        }
        day.finish().map_err(|error| self.refusal(error))?;
        recording.close()
    }
}
