//! What the joins share: two inputs, one set of keys, and a `select` over a pair of rows.

use super::Blueprint;
use super::intake::{Entered, Intake, Terms, TimeColumn, constant};
use super::keys::Keys;
use super::publisher::Publisher;
use crate::Output;
use crate::code::{Backend, Machine, Place, Program, Routine};
use crate::config::Plain;
use crate::error::Result;
use crate::expr::{Compiler, Expr, Scope, Val};
use crate::word::Word;
use tickweir_schema::{ColumnType, Origin, Schema, Symbols};

pub(super) const KEYS: &[&str] = &[
    "left",
    "right",
    "select",
    "left_by",
    "right_by",
    "left_time",
    "right_time",
    "right_where",
    "null_fill",
];

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

pub(super) struct Join {
    pub intakes: [Intake; 2],
    pub keys: Keys,
    pub machine: Machine,
    /// How many words a saved row of each side takes.
    pub widths: [usize; 2],
    /// The saved right row of no match.
    nulls: Vec<Word>,
    save: [Routine; 2],
    publisher: Publisher,
}

/// A join whose engine has yet to choose its routines.
pub(super) struct Draft<'a> {
    pub compiler: Compiler<'a>,
    pub intakes: [Intake; 2],
    keys: Keys,
    program: Program,
    values: Vec<Val>,
    filter: Option<Val>,
    publisher: Publisher,
}

impl<'a> Draft<'a> {
    /// With `matches_time`, the time is one of the keys.
    pub fn new(
        blueprint: Blueprint,
        mut compiler: Compiler<'a>,
        scope: Scope,
        matches_time: bool,
    ) -> Result<(Schema, Self)> {
        let config = blueprint.config;
        let [left_by, right_by] = ["left_by", "right_by"]
            .map(|key| config.get(key).map_or(config.items("by"), |by| by.items()));
        if left_by.len() != right_by.len() {
            return Err(config.error("right_by", "both sides need the same number of keys"));
        }
        let time_of = |side, key| match config.get(key) {
            None if side == RIGHT => {
                Ok(TimeColumn::find(compiler.schema(side), config.get("time")).unwrap_or(None))
            }
            setting => TimeColumn::find(compiler.schema(side), setting.or(config.get("time"))),
        };
        let (left_time, right_time) = (time_of(LEFT, "left_time")?, time_of(RIGHT, "right_time")?);
        // A `where` that needs the right row has to wait for it.
        let (filter, symbols) = (config.get("where"), &mut Default::default());
        let mut trial = Compiler::new(
            &[compiler.schema(LEFT)],
            blueprint.functions,
            &blueprint.context.zone,
            symbols,
        );
        let early = filter.filter(|filter| {
            trial.program(Scope::stateless(&[LEFT]), |c| c.condition(&filter.expr()?)).is_ok()
        });
        let terms =
            |side, by, like, filter, time| Terms { side, by, like, filter, time, matches_time };
        let left =
            Intake::new(blueprint, &mut compiler, terms(LEFT, left_by, None, early, left_time))?;
        let right = terms(RIGHT, right_by, Some(&left.keys), config.get("right_where"), right_time);
        let right = Intake::new(blueprint, &mut compiler, right)?;
        let keys = Keys::new(blueprint, &compiler.graph, left.key_values.clone())?;
        let time = left_time.map(|time| compiler.column(LEFT, time.index));
        let mut columns = left.leading(time.as_ref())?;
        let leading = columns.0.len();
        compiler.named = left.keys.0.clone();
        let (program, filter) = compiler.program(scope, |compiler| {
            match config.items("select") {
                [] => compiler.select_all(None, &mut columns)?,
                select => compiler.select(select, &mut columns)?,
            }
            fill_nulls(blueprint, compiler, &mut columns.0[leading..])?;
            filter
                .filter(|_| early.is_none())
                .map(|filter| compiler.condition(&filter.expr()?))
                .transpose()
        })?;
        let (schema, publisher) = Publisher::new(blueprint, &compiler, &columns)?;
        let (intakes, values) = ([left, right], columns.values());
        Ok((schema, Self { compiler, intakes, keys, program, values, filter, publisher }))
    }

    /// Lets a routine use a pair of rows. It is given either the row that has just come on a side
    /// and then the other side's saved row, or else the saved left and right rows.
    pub fn pair(&self, arrived: Option<usize>) {
        let (compiler, first) = (&self.compiler, arrived.unwrap_or(LEFT));
        match arrived {
            Some(side) => compiler.load(side),
            None => compiler.row(LEFT).restore(&compiler.graph, Place::FIRST),
        }
        compiler.row(RIGHT - first).restore(&compiler.graph, Place::SECOND);
    }

    /// A routine for [`Join::publish`]. `aggregates` gives the metrics their values.
    pub fn publishing(&self, arrived: Option<usize>, aggregates: impl FnOnce()) -> Routine {
        let graph = &self.compiler.graph;
        graph.query(|| {
            self.pair(arrived);
            aggregates();
            graph.run(&self.program);
            self.publisher.write(&self.compiler, &self.values);
            self.filter.as_ref().map_or(graph.int(1), |filter| filter.ir(graph))
        })
    }

    pub fn link(self, blueprint: Blueprint) -> Result<Join> {
        let Self { compiler, intakes, keys, publisher, .. } = self;
        let rows = [LEFT, RIGHT].map(|side| compiler.row(side));
        let save = [LEFT, RIGHT].map(|side| {
            compiler.graph.routine(|| {
                compiler.load(side);
                rows[side].save(&compiler.graph, Place::TARGET);
            })
        });
        let (widths, nulls) = (rows.each_ref().map(|row| row.width()), rows[RIGHT].nulls());
        let machine = blueprint.link(compiler, [keys.limit, 0])?;
        Ok(Join { intakes, keys, machine, widths, nulls, save, publisher })
    }
}

impl Join {
    /// `None` if the row is filtered out or refused.
    #[inline(always)]
    pub fn enter(
        &mut self,
        side: usize,
        row: &[u8],
        origin: &Origin,
        out: &mut Output,
    ) -> Option<Entered> {
        self.intakes[side].enter(&mut self.keys, &mut self.machine, row, origin, out)
    }

    #[inline(always)]
    pub fn save(&mut self, side: usize, row: &[u8], words: &mut [Word], symbols: &Symbols) {
        self.machine.keyless().first(row).target(words).run(self.save[side], symbols);
    }

    /// Publishes a pair of rows, as [`Draft::pair`] describes them. With no second, the right is null.
    #[inline(always)]
    pub fn publish(
        &mut self,
        routine: Routine,
        key: usize,
        (first, second): (&[u8], Option<&[Word]>),
        origin: &Origin,
        out: &mut Output,
    ) {
        let run = self.machine.key(key).first(first).second(second.unwrap_or(&self.nulls));
        if run.run(routine, out.symbols()) > 0 {
            self.publisher.publish(&self.machine, origin, out);
        }
    }
}

/// One value fills every number; a list has one for each result.
fn fill_nulls(
    blueprint: Blueprint,
    compiler: &mut Compiler,
    results: &mut [(String, Val)],
) -> Result<()> {
    let Some(fill) = blueprint.config.get("null_fill") else { return Ok(()) };
    let is_list = matches!(fill.plain(), Plain::List(_));
    if is_list && fill.items().len() != results.len() {
        return Err(
            fill.error(format!("give one value, or one for each of the {} results", results.len()))
        );
    }
    for ((_, value), fill) in results.iter_mut().zip(fill.items().iter().cycle()) {
        let is_number = value.is_number() && value.kind != ColumnType::Bool;
        if is_number || is_list && !matches!(value.kind, ColumnType::List(..)) {
            let both = [value.clone(), constant(compiler, fill, &value.kind)?];
            *value = compiler.value(&Expr::call("coalesce", both.map(Expr::known)))?;
        }
    }
    Ok(())
}
