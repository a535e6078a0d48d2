//! Runs a configuration on rows written as CSV, and gives its rows back the same way.

use serde::Deserialize;
use tickweir_engines::{Context, EngineConfig, Engines, FunctionConfig, Plan, PlanError};
use tickweir_schema::*;

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    engine: Vec<EngineConfig>,
    #[serde(default)]
    function: Vec<FunctionConfig>,
}

/// The day of times that are written without one.
const DATE: &str = "2024-01-02T";

/// A table's name and its columns, such as `time timestamp, qty i64`.
pub type Declared<'a> = (&'a str, &'a str);

pub fn compile(declared: &[Declared], toml: &str) -> Result<(Plan, Vec<Schema>), PlanError> {
    let unused = |id| Schema { name: format!("built_in_{id}"), ..Trade::schema() };
    let mut tables: Vec<_> = (0..TableId::BUILT_IN).map(unused).collect();
    tables[TableId::RESTORED.index()] = Restored::schema();
    tables[TableId::TRADE.index()] = Trade::schema();
    tables[TableId::QUOTE.index()] =
        Schema::declare("quote", &["time timestamp", "sym symbol", "bid_price money"]).unwrap();
    tables[TableId::REJECTED.index()] = Rejected::schema();
    for (name, columns) in declared {
        tables.push(Schema::declare(name, &columns.split(", ").collect::<Vec<_>>()).unwrap());
    }
    let config: Config = toml::from_str(toml).unwrap();
    let plan = Plan::compile(&config.engine, &config.function, &tables, &Context::default())?;
    tables.extend_from_slice(plan.outputs());
    Ok((plan, tables))
}

pub fn instant(text: &str) -> Timestamp {
    let full = if text.contains('T') { text.to_owned() } else { format!("{DATE}{text}") };
    Zone::default().instant(full.parse().unwrap()).unwrap()
}

pub struct Rig {
    pub engines: Engines,
    pub symbols: Symbols,
    pub tables: Vec<Schema>,
    /// The number of the input that caused each row, its table, and its cells.
    pub rows: Vec<(u64, TableId, Vec<String>)>,
    number: u64,
    /// Each lane's previous time and its clock, kept as the sequencer keeps them.
    lanes: Vec<(Timestamp, Timestamp)>,
    zone: Zone,
}

impl Rig {
    pub fn new(declared: &[Declared], toml: &str) -> Self {
        let (plan, tables) =
            compile(declared, toml).unwrap_or_else(|error| panic!("{error}\nin {toml}"));
        Self::of(&plan, tables)
    }

    pub fn of(plan: &Plan, tables: Vec<Schema>) -> Self {
        let mut symbols = Symbols::default();
        plan.symbols().iter().for_each(|name| _ = symbols.intern(name).unwrap());
        let (engines, lanes) = (plan.start(&symbols), vec![(Timestamp::NULL, Timestamp::NULL); 8]);
        Self { engines, symbols, tables, rows: Vec::new(), number: 0, lanes, zone: Zone::default() }
    }

    /// One engine, named `out`, whose other keys are `settings`.
    pub fn single(columns: &str, settings: &str) -> Self {
        Self::new(&[("t", columns)], &format!("[[engine]]\nname = 'out'\ninput = 't'\n{settings}"))
    }

    pub fn joining(left: &str, right: &str, settings: &str) -> Self {
        let toml = format!("[[engine]]\nname = 'out'\nleft = 'l'\nright = 'r'\n{settings}");
        Self::new(&[("l", left), ("r", right)], &toml)
    }

    pub fn id(&self, table: &str) -> TableId {
        TableId(self.tables.iter().rposition(|schema| schema.name == table).expect(table) as u16)
    }

    /// Columns beyond the last cell are null.
    pub fn encode(&mut self, table: &str, line: &str) -> Vec<u8> {
        let schema = &self.tables[self.id(table).index()];
        let mut row = schema.null_row();
        for (column, cell) in schema.columns.iter().zip(line.split(',')) {
            let value = match column.kind {
                _ if cell.is_empty() || cell == "\"\"" => Value::Null,
                ColumnType::Bool => Value::Bool(cell == "true"),
                ColumnType::I32 | ColumnType::I64 => Value::Int(cell.parse().expect(cell)),
                ColumnType::F64 => Value::Float(cell.parse().expect(cell)),
                ColumnType::Money => {
                    Value::Money(Money::from_f64(cell.parse().expect(cell)).unwrap())
                }
                ColumnType::Timestamp => Value::Timestamp(instant(cell)),
                ColumnType::Symbol => {
                    Value::Symbol(self.symbols.intern(&Name::new(cell).unwrap()).unwrap())
                }
                _ => Value::Text(cell),
            };
            column.set(&mut row, value).unwrap();
        }
        row
    }

    fn show(&mut self, value: Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            Value::Money(money) => money.to_f64().to_string(),
            Value::Timestamp(time) => {
                self.zone.format(time).replace(DATE, "").trim_end_matches(".000").to_owned()
            }
            Value::Symbol(id) => self.symbols.name(id).to_string(),
            Value::Text(text) => text.to_owned(),
            Value::List(list) => format!(
                "[{}]",
                list.iter().map(|item| self.show(item)).collect::<Vec<_>>().join(";")
            ),
        }
    }

    fn run(
        &mut self,
        origin: Origin,
        event: impl FnOnce(&mut Engines, &Origin, &Symbols, &mut Collector),
    ) -> &mut Self {
        self.number += 1;
        let mut collector = Collector(Vec::new());
        event(
            &mut self.engines,
            &Origin { number: self.number, ..origin },
            &self.symbols,
            &mut collector,
        );
        for (table, row) in collector.0 {
            let columns = self.tables[table.index()].columns.clone();
            let cells = columns.iter().map(|column| self.show(column.get(&row))).collect();
            self.rows.push((self.number, table, cells));
        }
        self
    }

    fn push_row(&mut self, origin: Origin, table: &str, line: &str) -> &mut Self {
        let (id, row) = (self.id(table), self.encode(table, line));
        self.run(origin, |engines, origin, symbols, sink| {
            engines.on_row(id, origin, &row, symbols, sink)
        })
    }

    /// Rows of a user's table, separated by white space.
    pub fn push(&mut self, table: &str, lines: &str) -> &mut Self {
        lines.split_whitespace().for_each(|line| _ = self.push_row(UNLANED, table, line));
        self
    }

    /// Rows of a built-in table that come by one channel.
    pub fn push_on(&mut self, lane: u32, table: &str, lines: &str) -> &mut Self {
        self.push_on_lane(Origin { lane, ..UNLANED }, table, lines)
    }

    /// Rows of a built-in table that has no channel, whose symbols are single letters.
    pub fn push_without_channel(&mut self, table: &str, lines: &str) -> &mut Self {
        for line in lines.split_whitespace() {
            let lane = (line.split(',').nth(1).unwrap().as_bytes()[0] - b'A').into();
            self.push_on_lane(Origin { lane, channel: NULL_I32, ..UNLANED }, table, line);
        }
        self
    }

    fn push_on_lane(&mut self, origin: Origin, table: &str, lines: &str) -> &mut Self {
        let lane = origin.lane;
        for line in lines.split_whitespace() {
            let (time, (previous, clock)) =
                (instant(line.split(',').next().unwrap()), self.lanes[lane as usize]);
            let clock = clock.max(previous.min(time));
            self.lanes[lane as usize] = (time, clock);
            self.push_row(Origin { clock, ..origin }, table, line);
        }
        self
    }

    pub fn timer(&mut self, wall: &str) -> &mut Self {
        self.run(UNLANED, |engines, origin, symbols, sink| {
            engines.on_timer(origin, instant(wall), symbols, sink)
        })
    }

    pub fn flush(&mut self) -> &mut Self {
        self.run(UNLANED, |engines, origin, symbols, sink| engines.flush(origin, symbols, sink))
    }

    pub fn cells(&mut self, table: &str) -> Vec<Vec<String>> {
        let id = self.id(table);
        self.rows.extract_if(.., |row| row.1 == id).map(|row| row.2).collect()
    }

    /// A table's rows since the last call, separated by spaces.
    pub fn take(&mut self, table: &str) -> String {
        self.cells(table).iter().map(|cells| cells.join(",")).collect::<Vec<_>>().join(" ")
    }

    /// The time, symbol and reason of each rejected row since the last call.
    pub fn rejected(&mut self) -> String {
        self.cells("rejected")
            .iter()
            .map(|cells| cells[..3].join(","))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

pub const UNLANED: Origin =
    Origin { number: 0, clock: Timestamp::NULL, lane: Origin::NO_LANE, channel: 0 };

struct Collector(Vec<(TableId, Vec<u8>)>);

impl Sink for Collector {
    fn emit(&mut self, table: TableId, _: &Origin, row: &[u8]) {
        self.0.push((table, row.to_vec()));
    }
}
