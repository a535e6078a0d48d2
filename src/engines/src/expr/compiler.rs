//! Resolves names, and adds each distinct operation to the graph once.

use super::call::{Call, Functions};
use super::io::Saved;
use super::syntax::{Expr, MAX_DEPTH, Node};
use super::texts::Texts;
use super::types::{Term, Val};
use super::windows::Over;
use crate::aggregate::{Keeping, Metric, Metrics};
use crate::code::{Arguments, Backend, Graph, Ir, Program, Reg, Scattered, State};
use crate::error::{Result, bail, listed};
use crate::word::{Word, word};
use foldhash::{HashMap, HashSet};
use std::mem::{replace, swap, take};
use std::panic::Location;
use std::sync::Arc;
use tickweir_schema::{Column, ColumnType, Schema, Symbols, Zone};

/// Functions that call functions can multiply without end.
const MAX_STEPS: usize = 500_000;
const MAX_VALUES: usize = 1 << 16;

/// What an expression may use where it stands.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// The inputs whose columns may be named, in order of preference.
    pub sides: Vec<usize>,
    /// The same inside an aggregate. If there are none, aggregates are refused.
    pub aggregated: Vec<usize>,
    /// An input whose columns, outside an aggregate, stand for lists of at most this many values.
    pub listed: Option<(usize, usize)>,
    pub allows_state: bool,
    pub allows_ranks: bool,
    /// Which of the engine's window sizes its aggregates cover.
    pub window: usize,
    /// What a plain aggregate means inside a function such as `moving`.
    pub over: Option<Over>,
}

impl Scope {
    pub fn stateless(sides: &[usize]) -> Self {
        Self { sides: sides.to_vec(), ..Self::default() }
    }

    pub fn stateful(sides: &[usize]) -> Self {
        Self { allows_state: true, ..Self::stateless(sides) }
    }

    /// For what is computed when a window of the only input closes.
    pub fn closing() -> Self {
        Self { aggregated: vec![0], ..Self::stateful(&[]) }
    }
}

/// How many other keys have a lower sortable `input`.
pub(crate) struct Rank {
    pub input: Val,
    pub out: Val,
}

/// The operations with state in one program, by where they are made and what they depend on.
type Emitted = HashMap<(&'static Location<'static>, Vec<Word>), Reg>;

struct Side<'a> {
    schema: &'a Schema,
    /// By column, if it is used.
    loaded: Vec<Option<Val>>,
}

pub(crate) struct Compiler<'a> {
    pub(super) functions: &'a Functions,
    pub(super) zone: &'a Zone,
    pub(super) symbols: &'a mut Symbols,
    pub(super) scope: Scope,
    pub graph: Graph,
    pub(super) texts: State<Texts>,
    pub(super) grouped: HashMap<Vec<Word>, Val>,
    pub metrics: Vec<Metric>,
    /// The result of each metric.
    pub results: Saved,
    pub ranks: Vec<Rank>,
    /// Names that mean something where no input's columns do, such as the keys.
    pub named: Vec<(String, Val)>,
    pub(super) aliases: Vec<(String, Expr)>,
    /// By side: whether a column was named outside any aggregate, and inside one.
    pub uses_side: [bool; 2],
    pub aggregates_side: [bool; 2],
    sides: Vec<Side<'a>>,
    emitted: Emitted,
    /// Computes the inputs of the metrics.
    pub arguments: Program,
    emitted_arguments: Emitted,
    /// Terms by the address of their node, which the `Expr` keeps alive.
    cache: HashMap<*const Node, (Expr, Term)>,
    values: HashSet<Reg>,
    steps: usize,
    depth: usize,
}

impl<'a> Compiler<'a> {
    pub fn new(
        inputs: &[&'a Schema],
        functions: &'a Functions,
        zone: &'a Zone,
        symbols: &'a mut Symbols,
    ) -> Self {
        let side = |&schema: &&'a Schema| Side { schema, loaded: vec![None; schema.columns.len()] };
        let graph = Graph::default();
        Self {
            functions,
            zone,
            symbols,
            scope: Scope::default(),
            grouped: HashMap::default(),
            texts: graph.share(Texts::default()),
            graph,
            results: Saved::default(),
            metrics: Vec::new(),
            ranks: Vec::new(),
            named: Vec::new(),
            aliases: Vec::new(),
            uses_side: [false; 2],
            aggregates_side: [false; 2],
            sides: inputs.iter().map(side).collect(),
            emitted: Emitted::default(),
            arguments: Program::default(),
            emitted_arguments: Emitted::default(),
            cache: HashMap::default(),
            values: HashSet::default(),
            steps: 0,
            depth: 0,
        }
    }

    /// Compiles `body` into a program of its own.
    pub fn program<T>(
        &mut self,
        scope: Scope,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Program, T)> {
        let (mut program, outer) = (Program::default(), take(&mut self.emitted));
        self.graph.swap_program(&mut program);
        let result = self.scoped(scope, body);
        self.graph.swap_program(&mut program);
        self.emitted = outer;
        Ok((program, result?))
    }

    pub fn scoped<T>(&mut self, scope: Scope, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (replace(&mut self.scope, scope), take(&mut self.cache));
        let result = body(self);
        (self.scope, self.cache) = outer;
        result
    }

    /// Compiles `body` into the program that feeds the metrics.
    pub(super) fn per_row<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let scope = Scope::stateful(&self.scope.aggregated);
        let swap_sections = |this: &mut Self| {
            this.graph.swap_program(&mut this.arguments);
            swap(&mut this.emitted, &mut this.emitted_arguments);
            swap(&mut this.uses_side, &mut this.aggregates_side);
        };
        swap_sections(self);
        let result = self.scoped(scope, body);
        swap_sections(self);
        result
    }

    /// Lays out the metrics, given how each of the engine's windows is kept.
    pub fn keep_metrics(&self, windows: &[Keeping]) -> Metrics {
        Metrics::new(&self.graph, &self.metrics, windows)
    }

    /// The columns of a side that have been used.
    pub fn loaded(&self, side: usize) -> impl Iterator<Item = (&Column, &Val)> {
        let columns = self.schema(side).columns.iter().zip(&self.sides[side].loaded);
        columns.filter_map(|(column, value)| Some((column, value.as_ref()?)))
    }

    /// All that must be kept of a side's row.
    pub fn row(&self, side: usize) -> Saved {
        Saved(self.loaded(side).map(|(_, value)| value.clone()).collect())
    }

    pub fn schema(&self, side: usize) -> &'a Schema {
        self.sides[side].schema
    }

    pub(super) fn val(&mut self, reg: Reg, kind: ColumnType) -> Val {
        self.values.insert(reg);
        Val { reg, kind, constant: self.graph.constant_of(reg) }
    }

    pub fn variable(&mut self, kind: ColumnType) -> Val {
        self.val(self.graph.variable(), kind)
    }

    pub fn constant(&mut self, kind: ColumnType, word: Word) -> Val {
        self.val(self.graph.constant(word), kind)
    }

    pub(super) fn int(&mut self, number: i64) -> Val {
        self.constant(ColumnType::I64, number)
    }

    /// The word that stands for a text.
    pub fn intern(&self, text: &str) -> Word {
        self.graph.with_shared(self.texts, |texts| texts.intern(text.as_bytes()))
    }

    /// Instructions that compute a value from others. If they are all constant, so is the result.
    pub(super) fn apply<const N: usize>(
        &mut self,
        args: [&Val; N],
        kind: ColumnType,
        compute: impl FnOnce([Ir<'_>; N]) -> Ir<'_>,
    ) -> Val {
        self.val(compute(args.map(|arg| arg.ir(&self.graph))).id, kind)
    }

    /// The same by a call.
    pub(super) fn function<const N: usize>(
        &mut self,
        args: [&Val; N],
        kind: ColumnType,
        function: impl Fn([Word; N]) -> Word + Send + 'static,
    ) -> Val
    where
        [Word; N]: Arguments,
    {
        self.val(self.graph.function(args.map(|arg| arg.ir(&self.graph)), function).id, kind)
    }

    /// Adds an operation, unless the program has the caller's with these arguments and `parameters`,
    /// which must cover everything that `make` captures.
    #[track_caller]
    pub(super) fn once<const N: usize>(
        &mut self,
        args: [&Val; N],
        parameters: &[Word],
        kind: ColumnType,
        make: impl for<'g> FnOnce(&'g Graph, [Ir<'g>; N]) -> Ir<'g>,
    ) -> Val {
        let identity = (Location::caller(), [&args.map(|arg| arg.reg.id()), parameters].concat());
        let make = || make(&self.graph, args.map(|arg| arg.ir(&self.graph))).id;
        let reg = *self.emitted.entry(identity).or_insert_with(make);
        self.val(reg, kind)
    }

    /// A call with a state that each key has to itself.
    #[track_caller]
    pub(super) fn stateful<const N: usize, S: Default + Send + 'static>(
        &mut self,
        args: [&Val; N],
        parameters: &[Word],
        kind: ColumnType,
        step: impl FnMut(&mut S, [Word; N]) -> Word + Send + 'static,
    ) -> Result<Val>
    where
        [Word; N]: Arguments,
    {
        self.require_state()?;
        Ok(self
            .once(args, parameters, kind, |graph, args| graph.call(graph.key_state(), args, step)))
    }

    /// The same, for a state whose parts on the heap are worth prefetching.
    #[track_caller]
    pub(super) fn scattered<const N: usize, S: Scattered + Default + Send + 'static>(
        &mut self,
        args: [&Val; N],
        parameters: &[Word],
        kind: ColumnType,
        step: impl FnMut(&mut S, [Word; N]) -> Word + Send + 'static,
    ) -> Result<Val>
    where
        [Word; N]: Arguments,
    {
        self.require_state()?;
        Ok(self.once(args, parameters, kind, |graph, args| {
            graph.call(graph.key_state_with_parts(), args, step)
        }))
    }

    pub(super) fn require_state(&self) -> Result<()> {
        if !self.scope.allows_state {
            bail!("a function that remembers earlier rows cannot be used here");
        }
        Ok(())
    }

    pub(super) fn term(&mut self, expr: &Expr) -> Result<Term> {
        if let Some((_, term)) = self.cache.get(&Arc::as_ptr(&expr.node)) {
            return Ok(term.clone());
        }
        self.steps += 1;
        if self.steps > MAX_STEPS || self.depth > MAX_DEPTH {
            bail!("the expression is too large or too deep; does a function call itself?");
        }
        if self.values.len() > MAX_VALUES {
            bail!("these expressions need more than {MAX_VALUES} values; split the engine");
        }
        self.depth += 1;
        let term = self.lower(expr);
        self.depth -= 1;
        let term = term.map_err(|error| error.at(&expr.span))?;
        self.cache.insert(Arc::as_ptr(&expr.node), (expr.clone(), term.clone()));
        Ok(term)
    }

    fn lower(&mut self, expr: &Expr) -> Result<Term> {
        Ok(match &*expr.node {
            Node::Name { table, name } => self.resolve(table.as_deref(), name, expr)?,
            Node::Int(number) => self.int(*number).into(),
            Node::Float(number) => self.constant(ColumnType::F64, word(*number)).into(),
            Node::Bool(flag) => self.constant(ColumnType::Bool, (*flag).into()).into(),
            Node::Term(term) => term.clone(),
            Node::List(items) => {
                Term::Tuple(items.iter().map(|item| self.term(item)).collect::<Result<_>>()?)
            }
            Node::Call { name, args } => self.call(&Call::new(name, args))?,
            Node::All(_) => bail!("`*` must stand alone in a `select`"),
        })
    }

    pub(super) fn is_called(&self, side: usize, table: Option<&str>) -> bool {
        let by_place = |table: &str| table.eq_ignore_ascii_case(["left", "right"][side]);
        table.is_none_or(|table| by_place(table) || self.schema(side).name == table)
    }

    /// The first of `sides` with such a column: by exact name, or else in any letter case.
    fn find(&self, sides: &[usize], table: Option<&str>, name: &str) -> Option<(usize, usize)> {
        let search = |matches: fn(&str, &str) -> bool| {
            sides.iter().filter(|&&side| self.is_called(side, table)).find_map(|&side| {
                let mut columns = self.schema(side).columns.iter();
                Some((side, columns.position(|column| matches(&column.name, name))?))
            })
        };
        let is_alias = table.is_none() && self.aliases.iter().any(|(alias, _)| alias == name);
        search(str::eq).or_else(|| search(str::eq_ignore_ascii_case).filter(|_| !is_alias))
    }

    fn resolve(&mut self, table: Option<&str>, name: &str, expr: &Expr) -> Result<Term> {
        if let Some((side, index)) = self.find(&self.scope.sides, table, name) {
            return Ok(self.column(side, index).into());
        }
        if let Some((side, capacity)) = self.scope.listed
            && self.find(&[side], table, name).is_some()
        {
            return self
                .term(&Expr::call("list", [expr.clone(), Expr::new(Node::Int(capacity as i64))]));
        }
        if let Some((_, value)) = self.named.iter().find(|(known, _)| known == name) {
            return Ok(value.clone().into());
        }
        if let Some((_, alias)) = self.aliases.iter().find(|(alias, _)| alias == name) {
            return self.term(&alias.clone());
        }
        if self.find(&self.scope.aggregated, table, name).is_some() {
            bail!("`{name}` has many values in a window; use an aggregate, such as `last({name})`");
        }
        let sides =
            if self.scope.sides.is_empty() { &self.scope.aggregated } else { &self.scope.sides };
        let known = sides.iter().map(|&side| self.schema(side)).map(|schema| {
            format!("`{}` has {}", schema.name, listed(schema.columns.iter().map(|c| &c.name)))
        });
        let table = table.map_or(String::new(), |table| format!("{table}."));
        bail!("unknown column `{table}{name}`; {}", known.collect::<Vec<_>>().join(", and "))
    }

    pub fn column(&mut self, side: usize, index: usize) -> Val {
        self.uses_side[side] = true;
        if let Some(value) = &self.sides[side].loaded[index] {
            return value.clone();
        }
        let column = &self.schema(side).columns[index];
        let is_narrow_int = column.kind == ColumnType::I32;
        let value =
            self.variable(if is_narrow_int { ColumnType::I64 } else { column.kind.clone() });
        self.sides[side].loaded[index].insert(value).clone()
    }
}
