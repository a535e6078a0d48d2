//! From configuration to a checked graph of stages.

use crate::code::Library;
use crate::config::{EngineConfig, FunctionConfig};
use crate::engine::{self, Blueprint, Table, Timing};
use crate::error::{PlanError, Result, bail, listed};
use crate::expr::Functions;
use crate::stage::{Engines, Node, Outlet, Reader, Stage};
use std::cell::RefCell;
use tickweir_schema::{Name, Schema, Symbols, TableId, Zone};

/// Rows pass down a chain of engines by recursion, which this keeps within a thread's stack.
const MAX_ENGINES: usize = 256;

/// The pipeline's settings that engines depend on.
#[derive(Clone, Debug)]
pub struct Context {
    pub zone: Zone,
    pub max_symbols: usize,
}

impl Default for Context {
    fn default() -> Self {
        Self { zone: Zone::default(), max_symbols: 1 << 16 }
    }
}

type Factory = Box<dyn Fn(&Symbols) -> Box<dyn Stage> + Send + Sync>;

enum Maker {
    Engine(EngineConfig),
    Custom(Factory),
}

struct Step {
    maker: Maker,
    inputs: Vec<usize>,
    output: usize,
}

/// Checked engines, from which each day starts afresh.
pub struct Plan {
    /// By table id; `None` for an engine that is not compiled yet.
    tables: Vec<Option<Table>>,
    outputs: Vec<Schema>,
    /// Each after the steps that it reads.
    steps: Vec<Step>,
    functions: Functions,
    context: Context,
    literals: Symbols,
    library: Library,
}

impl Plan {
    /// `tables` is indexed by [`TableId`]; of two with one name, the later wins.
    pub fn compile(
        engines: &[EngineConfig],
        functions: &[FunctionConfig],
        tables: &[Schema],
        context: &Context,
    ) -> Result<Self> {
        if let Some(extra) = engines.get(MAX_ENGINES) {
            return Err(extra.error("name", format!("more than {MAX_ENGINES} engines")));
        }
        let mut names: Vec<&str> = tables.iter().map(|table| &*table.name).collect();
        for config in engines {
            let name = config.require("name")?.text()?;
            if names.contains(&name) {
                return Err(config.error("name", format!("there is already a table `{name}`")));
            }
            names.push(name);
        }
        let given = tables.iter().enumerate().map(|(id, schema)| {
            Some(Table { schema: schema.clone(), timing: Timing::of_table(id) })
        });
        let mut plan = Self {
            tables: given.chain(engines.iter().map(|_| None)).collect(),
            outputs: Vec::new(),
            steps: Vec::new(),
            functions: Functions::new(functions)?,
            context: context.clone(),
            literals: Symbols::default(),
            library: Library::default(),
        };
        let (mut waiting, library) = (Vec::new(), RefCell::default());
        for (config, output) in engines.iter().zip(tables.len()..) {
            let inputs = engine::inputs(config)?
                .into_iter()
                .map(|input| find(&names, input.text()?).map_err(|error| error.at(&input.span())));
            waiting.push((config, inputs.collect::<Result<Vec<_>>>()?, output));
        }
        while !waiting.is_empty() {
            let is_ready = |inputs: &[usize]| inputs.iter().all(|&id| plan.tables[id].is_some());
            let Some(next) = waiting.iter().position(|(_, inputs, _)| is_ready(inputs)) else {
                return Err(waiting[0].0.error("name", "engines feed each other in a circle"));
            };
            let (config, inputs, output) = waiting.remove(next);
            let mut literals = std::mem::take(&mut plan.literals);
            plan.tables[output] = Some(plan.build(config, &inputs, &mut literals, &library)?.0);
            plan.literals = literals;
            plan.steps.push(Step { maker: Maker::Engine(config.clone()), inputs, output });
        }
        plan.library = library.into_inner();
        let outputs = plan.tables[tables.len()..].iter().flatten();
        plan.outputs = outputs.map(|table| table.schema.clone()).collect();
        Ok(plan)
    }

    /// Adds a stage written in Rust, which reads the tables named `inputs` and writes `output`.
    /// `start` makes each day's state.
    ///
    /// ```
    /// use tickweir_engines::{Context, Output, Plan, Stage};
    /// use tickweir_schema::{Origin, Row, Schema, Trade};
    /// use zerocopy::FromBytes;
    ///
    /// struct Blocks;
    ///
    /// impl Stage for Blocks {
    ///     fn on_row(&mut self, _input: usize, origin: &Origin, row: &[u8], out: &mut Output) {
    ///         if Trade::read_from_bytes(row).is_ok_and(|trade| trade.qty >= 100_000) {
    ///             out.emit(origin, row);
    ///         }
    ///     }
    /// }
    ///
    /// let mut plan = Plan::compile(&[], &[], &[Trade::schema()], &Context::default())?;
    /// let blocks = Schema { name: "blocks".to_owned(), ..Trade::schema() };
    /// plan.add_stage(&["trade"], blocks, |_symbols| Blocks)?;
    /// # Ok::<(), tickweir_engines::PlanError>(())
    /// ```
    pub fn add_stage<S: Stage + 'static>(
        &mut self,
        inputs: &[&str],
        output: Schema,
        start: impl Fn(&Symbols) -> S + Send + Sync + 'static,
    ) -> Result<TableId> {
        let names: Vec<&str> = self.tables.iter().flatten().map(|t| &*t.schema.name).collect();
        if names.contains(&&*output.name) {
            bail!("there is already a table `{}`", output.name);
        }
        let inputs = inputs.iter().map(|name| find(&names, name)).collect::<Result<_>>()?;
        let maker = Maker::Custom(Box::new(move |symbols| Box::new(start(symbols))));
        let id = self.tables.len();
        self.steps.push(Step { maker, inputs, output: id });
        self.outputs.push(output.clone());
        self.tables.push(Some(Table { schema: output, timing: Timing::Own }));
        Ok(TableId(id as u16))
    }

    /// Output `i` has the id `tables.len() + i`.
    pub fn outputs(&self) -> &[Schema] {
        &self.outputs
    }

    /// The tables that the plan reads and does not write, in order of id.
    pub fn inputs(&self) -> Vec<TableId> {
        let is_read = |id: &usize| self.steps.iter().any(|step| step.inputs.contains(id));
        (0..self.given()).filter(is_read).map(|id| TableId(id as u16)).collect()
    }

    /// The symbols that expressions name. Intern them before [`Plan::start`].
    pub fn symbols(&self) -> &[Name] {
        self.literals.names()
    }

    /// Fresh state for a day.
    ///
    /// # Panics
    /// If `symbols` lacks one of [`Plan::symbols`].
    pub fn start(&self, symbols: &Symbols) -> Engines {
        let is_interned = |name| symbols.id(name).is_some();
        assert!(self.symbols().iter().all(is_interned), "the plan's symbols are not interned");
        // Code that names a symbol is compiled again if the symbol has another id here.
        let (mut dictionary, library) = (symbols.clone(), RefCell::new(self.library.clone()));
        let nodes = self.steps.iter().enumerate().map(|(position, step)| Node {
            stage: match &step.maker {
                Maker::Custom(start) => start(symbols),
                Maker::Engine(config) => {
                    self.build(config, &step.inputs, &mut dictionary, &library)
                        .expect("it compiled before")
                        .1
                }
            },
            outlet: Outlet {
                table: TableId(step.output as u16),
                readers: readers(&self.steps[position + 1..], step.output),
            },
        });
        let readers = (0..self.given()).map(|table| readers(&self.steps, table));
        Engines { nodes: nodes.collect(), readers: readers.collect() }
    }

    fn given(&self) -> usize {
        self.tables.len() - self.outputs.len()
    }

    fn build(
        &self,
        config: &EngineConfig,
        inputs: &[usize],
        symbols: &mut Symbols,
        library: &RefCell<Library>,
    ) -> Result<(Table, Box<dyn Stage>)> {
        let inputs: Vec<_> = inputs.iter().filter_map(|&id| self.tables[id].as_ref()).collect();
        let (functions, context) = (&self.functions, &self.context);
        engine::build(Blueprint { config, inputs: &inputs, functions, context, library }, symbols)
            .map_err(|error| error.at(&config.span()))
    }
}

fn find(names: &[&str], name: &str) -> Result<usize> {
    let unknown = || format!("unknown table `{name}`; the tables are {}", listed(names));
    names.iter().rposition(|&known| known == name).ok_or_else(|| PlanError::new(unknown()))
}

/// A join of a table with itself gets each row on its right side first, as a batch would see it.
fn readers(steps: &[Step], table: usize) -> Vec<Reader> {
    let of_step = |(skip, step): (usize, &Step)| {
        let inputs = (0..step.inputs.len()).rev().filter(|&input| step.inputs[input] == table);
        inputs.map(|input| Reader { skip, input }).collect::<Vec<_>>()
    };
    steps.iter().enumerate().flat_map(of_step).collect()
}
