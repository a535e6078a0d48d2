//! Resolves names, hands out registers, and emits each distinct operation once.

use super::call::{Call, Functions};
use super::io::{Loader, width};
use super::program::{Frame, Keyed, Op, Program, Pure, Reg, Registers};
use super::syntax::{Expr, MAX_DEPTH, Node};
use super::types::{Term, Val};
use super::windows::Over;
use crate::aggregate::Grouped;
use crate::error::{Result, bail, listed};
use crate::word::{Word, word};
use foldhash::HashMap;
use std::any::TypeId;
use std::mem::{replace, swap, take};
use std::sync::Arc;
use tickweir_schema::{ColumnType, Schema, Symbols, Zone};

/// Functions that call functions can multiply without end.
const MAX_STEPS: usize = 500_000;
const MAX_REGISTERS: usize = 1 << 16;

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

/// An aggregate that the engine keeps.
pub(crate) struct Metric {
    pub state: Box<dyn Grouped>,
    pub inputs: [Reg; 2],
    pub out: Reg,
    pub width: usize,
    pub window: usize,
}

/// How many other keys have a lower sortable `input`.
pub(crate) struct Rank {
    pub input: Reg,
    pub out: Reg,
}

/// Operations that run together, and so may share results.
#[derive(Default)]
pub(super) struct Section {
    program: Program,
    emitted: HashMap<(TypeId, Vec<Word>), Reg>,
}

struct Side<'a> {
    schema: &'a Schema,
    loader: Loader,
    loaded: HashMap<usize, Val>,
}

pub(crate) struct Compiler<'a> {
    pub(super) functions: &'a Functions,
    pub(super) zone: &'a Zone,
    pub(super) symbols: &'a mut Symbols,
    pub(super) scope: Scope,
    pub(super) grouped: HashMap<Vec<Word>, Reg>,
    pub frame: Frame,
    pub metrics: Vec<Metric>,
    pub ranks: Vec<Rank>,
    /// Names that mean something where no input's columns do, such as the keys.
    pub named: Vec<(String, Val)>,
    pub(super) aliases: Vec<(String, Expr)>,
    /// By side: whether a column was named outside any aggregate, and inside one.
    pub uses_side: [bool; 2],
    pub aggregates_side: [bool; 2],
    sides: Vec<Side<'a>>,
    section: Section,
    /// Computes the inputs of the metrics.
    arguments: Section,
    /// Terms by the address of their node, which the `Expr` keeps alive.
    cache: HashMap<*const Node, (Expr, Term)>,
    constants: HashMap<Word, Reg>,
    registers: usize,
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
        let side = |&schema| Side { schema, loader: Loader::default(), loaded: HashMap::default() };
        Self {
            functions,
            zone,
            symbols,
            scope: Scope::default(),
            grouped: HashMap::default(),
            frame: Frame::default(),
            metrics: Vec::new(),
            ranks: Vec::new(),
            named: Vec::new(),
            aliases: Vec::new(),
            uses_side: [false; 2],
            aggregates_side: [false; 2],
            sides: inputs.iter().map(side).collect(),
            section: Section::default(),
            arguments: Section::default(),
            cache: HashMap::default(),
            constants: HashMap::default(),
            registers: 0,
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
        let outer = take(&mut self.section);
        let result = self.scoped(scope, body);
        let section = replace(&mut self.section, outer);
        if self.registers > MAX_REGISTERS {
            bail!("these expressions need more than {MAX_REGISTERS} values; split the engine");
        }
        Ok((section.program, result?))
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
            swap(&mut this.section, &mut this.arguments);
            swap(&mut this.uses_side, &mut this.aggregates_side);
        };
        swap_sections(self);
        let result = self.scoped(scope, body);
        swap_sections(self);
        result
    }

    pub fn take_arguments(&mut self) -> Program {
        take(&mut self.arguments).program
    }

    pub fn take_loader(&mut self, side: usize) -> Loader {
        take(&mut self.sides[side].loader)
    }

    pub fn schema(&self, side: usize) -> &'a Schema {
        self.sides[side].schema
    }

    /// Running out is reported when the program is finished.
    pub fn allocate(&mut self, width: usize) -> Reg {
        self.registers += width;
        Reg((self.registers - width) as u16)
    }

    pub fn variable(&mut self, kind: ColumnType) -> Val {
        Val { reg: self.allocate(width(&kind)), kind, constant: None }
    }

    pub fn constant(&mut self, kind: ColumnType, word: Word) -> Val {
        let reg = self.constants.get(&word).copied().unwrap_or_else(|| self.allocate(1));
        self.constants.insert(word, reg);
        self.frame.registers[reg] = word;
        Val { reg, kind, constant: Some(word) }
    }

    pub(super) fn int(&mut self, number: i64) -> Val {
        self.constant(ColumnType::I64, number)
    }

    /// Appends an operation with `width` results, unless one of its type and `identity` is there.
    /// The identity must cover everything that the operation captures.
    pub(super) fn emit<O: Op>(
        &mut self,
        identity: &[Word],
        width: usize,
        make: impl FnOnce(Reg) -> O,
    ) -> Reg {
        let key = (TypeId::of::<O>(), identity.to_vec());
        if let Some(&out) = self.section.emitted.get(&key) {
            return out;
        }
        let out = self.allocate(width);
        self.section.program.0.push(Box::new(make(out)));
        self.section.emitted.insert(key, out);
        out
    }

    /// A function of its arguments alone, which is computed now if they are all constant.
    pub(super) fn apply<const N: usize, F>(
        &mut self,
        args: [&Val; N],
        kind: ColumnType,
        f: F,
    ) -> Val
    where
        F: Fn([Word; N]) -> Word + Send + 'static,
    {
        const { assert!(size_of::<F>() == 0, "pass parameters as constants") };
        if args.iter().all(|arg| arg.constant.is_some()) {
            return self.constant(kind, f(args.map(|arg| arg.constant.unwrap_or_default())));
        }
        let regs = args.map(|arg| arg.reg);
        let reg = self.emit(&regs.map(Reg::id), 1, |out| {
            Pure(move |registers: &mut Registers| {
                registers[out] = f(regs.map(|reg| registers[reg]))
            })
        });
        Val { reg, kind, constant: None }
    }

    /// A function of its arguments and of a state that each key has to itself.
    pub(super) fn stateful<const N: usize, S, F>(
        &mut self,
        args: [&Val; N],
        parameters: &[Word],
        kind: ColumnType,
        fresh: S,
        step: F,
    ) -> Result<Val>
    where
        S: Clone + Send + 'static,
        F: Fn(&mut S, [Word; N]) -> Word + Send + 'static,
    {
        self.scattered(args, parameters, kind, (fresh, None::<fn(&S)>), step)
    }

    /// The same, with a function that prefetches the parts of a state that are on the heap.
    pub(super) fn scattered<const N: usize, S, F>(
        &mut self,
        args: [&Val; N],
        parameters: &[Word],
        kind: ColumnType,
        (fresh, reach): (S, Option<impl Fn(&S) + Send + 'static>),
        step: F,
    ) -> Result<Val>
    where
        S: Clone + Send + 'static,
        F: Fn(&mut S, [Word; N]) -> Word + Send + 'static,
    {
        self.require_state()?;
        let regs = args.map(|arg| arg.reg);
        let reg = self.emit(&[&regs.map(Reg::id), parameters].concat(), 1, |out| {
            Keyed::new(fresh, move |state, registers| {
                registers[out] = step(state, regs.map(|reg| registers[reg]));
            })
            .reaching(reach)
        });
        Ok(Val { reg, kind, constant: None })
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
        if let Some(value) = self.sides[side].loaded.get(&index) {
            return value.clone();
        }
        let column = &self.schema(side).columns[index];
        let is_narrow_int = column.kind == ColumnType::I32;
        let value =
            self.variable(if is_narrow_int { ColumnType::I64 } else { column.kind.clone() });
        self.sides[side].loader.add(column, value.reg);
        self.sides[side].loaded.insert(index, value.clone());
        value
    }
}
