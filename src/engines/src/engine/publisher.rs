//! An engine's output rows.

use super::Blueprint;
use crate::Output;
use crate::code::Machine;
use crate::error::Result;
use crate::expr::{Columns, Compiler, Val, Writer};
use crate::word::Word;
use tickweir_schema::{Origin, Reason, Rejected, Schema};

pub(super) struct Publisher {
    writer: Writer,
    engine: String,
}

impl Publisher {
    pub fn new(
        blueprint: Blueprint,
        compiler: &Compiler,
        columns: &Columns,
    ) -> Result<(Schema, Self)> {
        let schema = columns.schema(blueprint.name())?;
        let writer = Writer::new(&compiler.graph, &schema, &columns.values());
        Ok((schema, Self { writer, engine: blueprint.name().to_owned() }))
    }

    /// Makes a routine write the next row.
    pub fn write(&self, compiler: &Compiler, values: &[Val]) {
        compiler.write(&self.writer, values);
    }

    /// Publishes the row that a routine has written.
    #[inline(always)]
    pub fn publish(&self, machine: &Machine, origin: &Origin, out: &mut Output) {
        match self.writer.overflow(machine) {
            None => out.emit(origin, self.writer.row(machine)),
            Some(capacity) => self.publish_overflow(machine, capacity, origin, out),
        }
    }

    #[cold]
    fn publish_overflow(
        &self,
        machine: &Machine,
        capacity: Word,
        origin: &Origin,
        out: &mut Output,
    ) {
        out.emit(origin, self.writer.row(machine));
        let detail =
            format_args!("a list of more than {capacity} values is null; raise its capacity");
        out.reject(origin, &Rejected::new(Reason::LIMIT, &self.engine, detail));
    }
}
