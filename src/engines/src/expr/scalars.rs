//! Functions of one row.

use super::call::Call;
use super::compiler::Compiler;
use super::io::null_of;
use super::program::{Op, Pure, Reg, Registers, Texts};
use super::syntax::Expr;
use super::types::{Term, UNITS, Val};
use crate::error::{Result, bail};
use crate::word::{Class, NULL, Word, by_class, finite, float, truncated, word};
use tickweir_schema::ColumnType::{self, Bool, F64, I64, Money, Timestamp};
use tickweir_schema::{SymbolId, Symbols};

impl Compiler<'_> {
    pub(super) fn scalar_function(&mut self, call: &Call) -> Result<Option<Term>> {
        macro_rules! maths {
            ($($name:pat => $function:ident),+) => {
                match &*call.name {
                    $($name => {
                        let [x] = call.bind("x")?;
                        let x = self.float(&x)?;
                        return Ok(Some(self.apply([&x], F64, |[x]| finite(float(x).$function())).into()));
                    })+
                    _ => {}
                }
            };
        }
        maths!("sqrt" => sqrt, "cbrt" => cbrt, "exp" => exp, "expm1" => exp_m1, "ln" | "log" => ln);
        maths!("log2" => log2, "log10" => log10, "log1p" => ln_1p, "sin" => sin, "cos" => cos);
        maths!("tan" => tan, "asin" => asin, "acos" => acos, "atan" => atan, "tanh" => tanh);
        let value = match &*call.name {
            "neg" | "abs" | "sign" | "signum" | "floor" | "ceil" | "ceiling" => {
                let [x] = call.bind("x")?;
                let x = self.number(&x)?;
                self.unary(&call.name, &x)?
            }
            "pow" | "power" => {
                let [x, y] = call.bind("x, y")?;
                let (x, y) = (self.float(&x)?, self.float(&y)?);
                self.apply([&x, &y], F64, |[x, y]| {
                    let is_null = f64::is_null(x) | f64::is_null(y);
                    if is_null { f64::NULL } else { finite(float(x).powf(float(y))) }
                })
            }
            "round" => self.round(call.bind("x, digits=0")?)?,
            "coalesce" | "ifnull" | "nullfill" | "least" | "greatest" => self.pick(call)?,
            "cast" => {
                let [x, kind] = call.bind("x, type")?;
                let kind = sql_type(&self.text(&kind)?)?;
                match self.term(&x)? {
                    Term::Value(value) => self.cast(value, kind)?,
                    literal => self.convert(literal, &kind)?,
                }
            }
            "timeofday" => {
                let [time] = call.bind("time")?;
                self.time_of_day(&time)?
            }
            "like" => self.like(call.bind("x, pattern")?)?,
            "at" => return self.index(call.bind("list, index")?).map(Some),
            _ => return Ok(None),
        };
        Ok(Some(value.into()))
    }

    fn unary(&mut self, name: &str, x: &Val) -> Result<Val> {
        let kind = x.kind.clone();
        Ok(match (name, &kind) {
            ("neg", F64) => self.apply([x], F64, |[x]| word(0.0 - float(x))),
            ("neg", _) => self.apply([x], kind, |[x]| x.wrapping_neg()),
            ("abs", F64) => self.apply([x], F64, |[x]| word(float(x).abs())),
            ("abs", _) => self.apply([x], kind, |[x]| x.wrapping_abs()),
            ("sign" | "signum", _) => {
                let x = self.sortable(x);
                self.apply([&x], I64, |[x]| if x == NULL { NULL } else { x.signum() })
            }
            ("floor", F64) => self.apply([x], I64, |[x]| truncated(float(x).floor())),
            ("floor", Money) => {
                self.apply([x], I64, |[x]| if x == NULL { NULL } else { x.div_euclid(UNITS) })
            }
            ("floor", _) => x.clone(),
            _ => self.template("-floor(-x)", &[("x", x)])?,
        })
    }

    /// Halves round away from zero.
    fn round(&mut self, [x, digits]: [Expr; 2]) -> Result<Val> {
        let (x, digits) = (self.number(&x)?, self.count_between(&digits, 0, 15)? as u32);
        Ok(match x.kind {
            F64 => {
                let scale = self.constant(F64, word(10_f64.powi(digits as i32)));
                self.apply([&x, &scale], F64, |[x, by]| {
                    finite((float(x) * float(by)).round() / float(by))
                })
            }
            Money => {
                let step = self.int((UNITS / 10_i64.pow(digits)).max(1));
                self.apply([&x, &step], Money, |[x, step]| {
                    x.checked_add(x.signum() * (step / 2))
                        .filter(|_| x != NULL)
                        .map_or(NULL, |x| x - x % step)
                })
            }
            _ => x,
        })
    }

    /// One of several values, passing over nulls.
    fn pick(&mut self, call: &Call) -> Result<Val> {
        let args = call.positional()?;
        let mut values = self.unify(&args)?.into_iter();
        let mut best = values.next().expect("there is an argument");
        if matches!(&*call.name, "least" | "greatest") {
            self.ordered(&Expr::known(best.clone()))?;
        }
        for next in values {
            let (args, kind) = ([&best, &next], next.kind.clone());
            best = by_class!(next.is_float(), C => match &*call.name {
                "least" => self.apply(args, kind, |[a, b]| {
                    if C::is_null(a) || !C::is_null(b) && C::read(b) < C::read(a) { b } else { a }
                }),
                "greatest" => self.apply(args, kind, |[a, b]| {
                    if C::is_null(a) || C::read(b) > C::read(a) { b } else { a }
                }),
                _ => self.apply(args, kind, |[a, b]| if C::is_null(a) { b } else { a }),
            });
        }
        Ok(best)
    }

    pub(super) fn cast(&mut self, x: Val, kind: ColumnType) -> Result<Val> {
        Ok(match (&x.kind, &kind) {
            (F64, I64) => self.apply([&x], I64, |[x]| truncated(float(x).round())),
            (Money, I64) => self.template("floor(round(x))", &[("x", &x)])?,
            (I64 | F64 | Money, Bool) => self.template("x <> 0", &[("x", &x)])?,
            (Timestamp | ColumnType::Enum(_), I64) | (I64, Timestamp) => Val { kind, ..x },
            _ => self.convert(x.into(), &kind)?,
        })
    }

    fn like(&mut self, [x, pattern]: [Expr; 2]) -> Result<Val> {
        let (x, pattern) = (self.value(&x)?, self.text(&pattern)?);
        if !matches!(x.kind, ColumnType::Symbol | ColumnType::Text(_)) {
            bail!("`LIKE` needs a symbol or text, not {}", x.kind);
        }
        let identity = [x.reg.id(), self.frame.texts.intern(pattern.as_bytes())];
        let (x, is_symbol) = (x.reg, x.kind == ColumnType::Symbol);
        let reg =
            self.emit(&identity, 1, |out| Like { x, is_symbol, pattern, known: Vec::new(), out });
        Ok(Val { reg, kind: Bool, constant: None })
    }

    fn index(&mut self, [list, index]: [Expr; 2]) -> Result<Term> {
        match self.term(&list)? {
            Term::Tuple(mut items) => {
                Ok(items.swap_remove(self.count_between(&index, 0, items.len() as i64 - 1)?))
            }
            Term::Value(Val { reg: list, kind: ColumnType::List(element, capacity), .. })
                if element.size() == 8 =>
            {
                let (index, null) = (self.typed(&index, &I64)?.reg, null_of(&element));
                let reg = self.emit(&[list.id(), index.id()], 1, |out| {
                    Pure(move |registers: &mut Registers| {
                        let (len, index) = (registers[list], registers[index]);
                        let is_there = (0..len).contains(&index) && len <= capacity as Word;
                        let item = || registers[list.plus(1).plus(index as usize)];
                        registers[out] = if is_there { item() } else { null };
                    })
                });
                Ok(Val { reg, kind: *element, constant: None }.into())
            }
            _ => {
                bail!("only several results, or a list of i64, f64, money or times, can be indexed")
            }
        }
    }
}

fn sql_type(name: &str) -> Result<ColumnType> {
    Ok(match &*name.to_ascii_lowercase() {
        "i64" | "i32" | "int" | "integer" | "bigint" | "long" => I64,
        "f64" | "double" | "float" | "real" => F64,
        "money" | "decimal" => Money,
        "bool" | "boolean" => Bool,
        "timestamp" => Timestamp,
        "symbol" => ColumnType::Symbol,
        _ => bail!("cannot cast to `{name}`; use bool, i64, f64, money, timestamp or symbol"),
    })
}

/// Matches each name once, and remembers the answer by its id.
struct Like {
    x: Reg,
    is_symbol: bool,
    pattern: String,
    known: Vec<Option<bool>>,
    out: Reg,
}

impl Op for Like {
    fn run(&mut self, registers: &mut Registers, _: usize, texts: &Texts, symbols: &Symbols) {
        let id = registers[self.x];
        if id == NULL || self.is_symbol && id as usize > symbols.len() {
            return registers[self.out] = NULL;
        }
        if self.known.len() <= id as usize {
            self.known.resize(id as usize + 1, None);
        }
        let matches = self.known[id as usize].get_or_insert_with(|| {
            let name = if self.is_symbol {
                symbols.name(SymbolId(id as u32)).bytes()
            } else {
                texts.get(id)
            };
            is_like(&String::from_utf8_lossy(name), &self.pattern)
        });
        registers[self.out] = (*matches).into();
    }
}

fn is_like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Where to resume if what follows the latest `%` fails to match.
    let mut retry = None;
    loop {
        let before = text.clone();
        match (pattern.next(), text.next()) {
            (None, None) => return true,
            (Some('%'), _) => (text, retry) = (before.clone(), Some((before, pattern.clone()))),
            (Some(wanted), Some(found)) if wanted == found || wanted == '_' => {}
            _ => {
                let Some((from, rest)) = &mut retry else { return false };
                if from.next().is_none() {
                    return false;
                }
                (text, pattern) = (from.clone(), rest.clone());
            }
        }
    }
}
