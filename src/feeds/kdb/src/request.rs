//! What a client may ask. The q source that subscribers send is matched, never evaluated.

use crate::shown;
use crate::wire::{List, MAX_DEPTH, Type, Value};

/// The most symbols in one subscription's filter.
pub const MAX_FILTER: usize = 100_000;
/// The most queries in one string.
const MAX_QUERIES: usize = 256;

pub enum Request<'a> {
    Update { table: &'a [u8], data: Value<'a> },
    Query(Query<'a>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Query<'a> {
    /// Confirms that earlier messages have been dealt with.
    Nothing,
    Subscribe {
        /// Empty for all.
        table: &'a [u8],
        /// `None` for all.
        symbols: Option<Vec<&'a [u8]>>,
        /// `.u.add`, as against `.u.sub`.
        widen: bool,
    },
    /// `.u.i` and `.u.j`
    LogCount,
    /// `.u.L`
    LogPath,
    /// `.u.d`
    Date,
    /// `.u.t`
    Tables,
    List(Vec<Query<'a>>),
}

pub struct Unsupported {
    pub text: String,
    /// Whether rows may be lost by it.
    pub is_update: bool,
}

impl Unsupported {
    fn new(what: &[u8]) -> Self {
        let is_update = [&b".u.upd"[..], b"upd"].iter().any(|name| what.starts_with(name));
        let text = match is_update {
            true => "send an update as a list: (\".u.upd\"; table; data)".to_owned(),
            false => format!(
                "tickweir evaluates no q, and answers only .u.upd, .u.sub, .u.add, .u.i, .u.L, \
                 .u.d and .u.t; got `{}`",
                shown(what)
            ),
        };
        Self { text, is_update }
    }

    fn query(text: String) -> Self {
        Self { text, is_update: false }
    }
}

impl<'a> Request<'a> {
    #[inline]
    pub fn parse(message: Value<'a>) -> Result<Self, Unsupported> {
        match message {
            Value::List(call) if !call.is_empty() => Self::call(call),
            Value::List(_) | Value::Null => Ok(Self::Query(Query::Nothing)),
            // q makes a vector of (`.u.sub; `trade; `).
            Value::Vector(call) if call.kind == Type::Symbol => {
                match call.symbols().take(4).collect::<Vec<_>>()[..] {
                    [function, table, symbol] => subscribe(function, table, all_or_one(symbol)),
                    _ => None,
                }
                .map(Self::Query)
                .ok_or_else(|| Unsupported::new(call.symbols().next().unwrap_or_default()))
            }
            _ => match message.text() {
                Some(source) => parse_source(source).map(Self::Query),
                None => Err(Unsupported::new(message.to_string().as_bytes())),
            },
        }
    }

    #[inline]
    fn call(mut call: List<'a>) -> Result<Self, Unsupported> {
        let function = call.pop().and_then(Value::text).unwrap_or(b"a function");
        let (Some(table), Some(argument), true) =
            (call.pop().and_then(Value::text), call.pop(), call.is_empty())
        else {
            return Err(Unsupported::new(function));
        };
        match function {
            b".u.upd" | b"upd" => Ok(Self::Update { table, data: argument }),
            b".u.sub" | b".u.add" => subscribe(function, table, filter(argument)?)
                .map(Self::Query)
                .ok_or_else(|| Unsupported::new(function)),
            _ => Err(Unsupported::new(function)),
        }
    }
}

fn subscribe<'a>(
    function: &[u8],
    table: &'a [u8],
    symbols: Option<Vec<&'a [u8]>>,
) -> Option<Query<'a>> {
    let widen = function == b".u.add";
    (widen || function == b".u.sub").then_some(Query::Subscribe { table, symbols, widen })
}

fn all_or_one(symbol: &[u8]) -> Option<Vec<&[u8]>> {
    (!symbol.is_empty()).then(|| vec![symbol])
}

pub(crate) fn long_filter() -> String {
    format!("a filter holds at most {MAX_FILTER} symbols")
}

fn filter(value: Value<'_>) -> Result<Option<Vec<&[u8]>>, Unsupported> {
    let wrong = |value| Unsupported::query(format!("a filter is made of symbols; got {value}"));
    let long = || Err(Unsupported::query(long_filter()));
    match value {
        Value::Vector(symbols) if symbols.kind == Type::Symbol => match symbols.len() {
            ..=MAX_FILTER => Ok(Some(symbols.symbols().collect())),
            _ => long(),
        },
        Value::List(items) if items.len() > MAX_FILTER => long(),
        Value::List(items) => {
            let symbols = items.iter().map(|item| item.text().ok_or_else(|| wrong(item)));
            symbols.collect::<Result<_, _>>().map(Some)
        }
        _ => value.text().map(all_or_one).ok_or_else(|| wrong(value)),
    }
}

fn parse_source(source: &[u8]) -> Result<Query<'_>, Unsupported> {
    let source = source.trim_ascii();
    let mut parser = Parser { rest: source, queries: 0 };
    if source.is_empty() || source == b"::" {
        return Ok(Query::Nothing);
    }
    let query = parser.query(0);
    parser.eat(";");
    query.filter(|_| parser.rest.is_empty()).ok_or_else(|| Unsupported::new(source))
}

/// ```text
/// query   = "(" query {";" query} ")" | (".u.sub" | ".u.add") "[" symbols ";" symbols "]"
///         | ".u." letter | ["`"] ".u" symbols
/// symbols = ["enlist"] ("`" name {"`" name} | "`$" string | "`$(" string {";" string} ")")
/// ```
struct Parser<'a> {
    rest: &'a [u8],
    queries: usize,
}

impl<'a> Parser<'a> {
    fn query(&mut self, depth: usize) -> Option<Query<'a>> {
        self.queries += 1;
        if depth > MAX_DEPTH || self.queries > MAX_QUERIES {
            return None;
        }
        if self.eat("(") {
            return self.items(|parser| parser.query(depth + 1)).map(one_or_list);
        }
        let quoted = self.eat("`");
        match self.name() {
            b".u" => {
                let bracketed = self.eat("[");
                let names = self.symbols()?.filter(|names| names.len() <= MAX_QUERIES)?;
                (!bracketed || self.eat("]")).then_some(())?;
                names.into_iter().map(variable).collect::<Option<_>>().map(one_or_list)
            }
            function if self.eat("[") => {
                let table = match self.symbols()?.as_deref() {
                    None => &[],
                    Some(&[table]) => table,
                    Some(_) => return None,
                };
                let symbols = self.eat(";").then(|| self.symbols())??;
                self.eat("]").then(|| subscribe(function, table, symbols))?
            }
            name => variable(name.strip_prefix(b".u.").filter(|_| !quoted)?),
        }
    }

    /// The inner `None` is the empty symbol on its own.
    fn symbols(&mut self) -> Option<Option<Vec<&'a [u8]>>> {
        let enlisted = self.eat("enlist");
        let symbols = if !self.eat("`$") {
            self.eat("`").then_some(())?;
            let mut symbols = vec![self.name()];
            while let Some(rest) = self.rest.strip_prefix(b"`") {
                (symbols.len() < MAX_FILTER).then_some(())?;
                self.rest = rest;
                symbols.push(self.name());
            }
            symbols
        } else if self.eat("(") {
            self.items(Self::string)?
        } else {
            vec![self.string()?]
        };
        Some((enlisted || symbols != [b""]).then_some(symbols))
    }

    /// The rest of a list in parentheses.
    fn items<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while items.len() < MAX_FILTER && self.eat(";") {
            items.push(item(self)?);
        }
        self.eat(")").then_some(items)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        self.eat("\"").then_some(())?;
        let text = self.take_while(|byte| !b"\"\\".contains(&byte));
        self.eat("\"").then_some(text)
    }

    fn name(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte.is_ascii_alphanumeric() || b"._:/".contains(&byte))
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let len = self.rest.iter().take_while(|&&byte| wanted(byte)).count();
        self.rest.split_off(..len).unwrap_or_default()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }
}

fn one_or_list(mut queries: Vec<Query>) -> Query {
    if queries.len() == 1 { queries.remove(0) } else { Query::List(queries) }
}

fn variable(name: &[u8]) -> Option<Query<'static>> {
    match name {
        b"i" | b"j" => Some(Query::LogCount),
        b"L" => Some(Query::LogPath),
        b"d" => Some(Query::Date),
        b"t" => Some(Query::Tables),
        _ => None,
    }
}
