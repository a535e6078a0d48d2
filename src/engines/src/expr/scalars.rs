//! Functions of one row.

use super::call::Call;
use super::compiler::Compiler;
use super::lists::Shape;
use super::syntax::Expr;
use super::types::{Term, UNITS, Val};
use crate::error::{Result, bail};
use crate::word::{Class, NULL, Word, finite, float, truncated, word};
use tickweir_schema::ColumnType::{self, Bool, F64, I64, Money, Timestamp};
use tickweir_schema::SymbolId;

impl Compiler<'_> {
    pub(super) fn scalar_function(&mut self, call: &Call) -> Result<Option<Term>> {
        macro_rules! maths {
            ($($name:pat => $function:ident),+) => {
                match &*call.name {
                    $($name => {
                        let [x] = call.bind("x")?;
                        let x = self.float(&x)?;
                        return Ok(Some(self.function([&x], F64, |[x]| finite(float(x).$function())).into()));
                    })+
                    _ => {}
                }
            };
        }
        maths!("cbrt" => cbrt, "exp" => exp, "expm1" => exp_m1, "ln" | "log" => ln);
        maths!("log2" => log2, "log10" => log10, "log1p" => ln_1p, "sin" => sin, "cos" => cos);
        maths!("tan" => tan, "asin" => asin, "acos" => acos, "atan" => atan, "tanh" => tanh);
        let value = match &*call.name {
            "neg" | "abs" | "sign" | "signum" | "floor" | "ceil" | "ceiling" => {
                let [x] = call.bind("x")?;
                let x = self.number(&x)?;
                self.unary(&call.name, &x)?
            }
            "sqrt" => {
                let [x] = call.bind("x")?;
                let x = self.float(&x)?;
                self.apply([&x], F64, |[x]| x.sqrt().finite())
            }
            "pow" | "power" => {
                let [x, y] = call.bind("x, y")?;
                let (x, y) = (self.float(&x)?, self.float(&y)?);
                self.function([&x, &y], F64, |[x, y]| {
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
            ("neg", _) => self.apply([x], kind, |[x]| x.negated()),
            ("abs", _) => self.apply([x], kind, |[x]| x.abs()),
            ("sign" | "signum", _) => {
                let x = self.sortable(x);
                self.apply([&x], I64, |[x]| (x.above(0) - x.below(0)).null_if(x.is_null()))
            }
            ("floor", F64) => self.function([x], I64, |[x]| truncated(float(x).floor())),
            ("floor", Money) => {
                self.function([x], I64, |[x]| if x == NULL { NULL } else { x.div_euclid(UNITS) })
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
                self.function([&x, &scale], F64, |[x, by]| {
                    finite((float(x) * float(by)).round() / float(by))
                })
            }
            Money => {
                let step = self.int((UNITS / 10_i64.pow(digits)).max(1));
                self.function([&x, &step], Money, |[x, step]| {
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
            best = self.apply(args, kind, |[a, b]| match &*call.name {
                "least" => a.least(b),
                "greatest" => a.greatest(b),
                _ => a.is_null().select(b, a),
            });
        }
        Ok(best)
    }

    pub(super) fn cast(&mut self, x: Val, kind: ColumnType) -> Result<Val> {
        Ok(match (&x.kind, &kind) {
            (F64, I64) => self.function([&x], I64, |[x]| truncated(float(x).round())),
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
        let (texts, identity) = (self.texts, [self.intern(&pattern)]);
        let (mut like, is_symbol) =
            (Like { pattern, known: Vec::new() }, x.kind == ColumnType::Symbol);
        Ok(self.once([&x], &identity, Bool, |graph, [x]| {
            graph.look_up_name(texts, x, move |texts, symbols, id| match is_symbol {
                _ if id == NULL => NULL,
                true if id as usize > symbols.len() => NULL,
                true => like.test(id, || symbols.name(SymbolId(id as u32)).bytes()),
                false => like.test(id, || texts.get(id)),
            })
        }))
    }

    fn index(&mut self, [list, index]: [Expr; 2]) -> Result<Term> {
        match self.term(&list)? {
            Term::Tuple(mut items) => {
                Ok(items.swap_remove(self.count_between(&index, 0, items.len() as i64 - 1)?))
            }
            Term::Value(ref list @ Val { kind: ColumnType::List(ref element, _), .. })
                if let Some(shape @ Shape { item_bytes: 8, .. }) = Shape::of(&list.kind) =>
            {
                let index = self.typed(&index, &I64)?;
                Ok(self.item(list, shape, &index, (**element).clone()).into())
            }
            _ => {
                bail!("only several results, or a list that is not of i32 or bool, can be indexed")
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
    pattern: String,
    known: Vec<Option<bool>>,
}

impl Like {
    fn test<'a>(&mut self, id: Word, name: impl FnOnce() -> &'a [u8]) -> Word {
        if self.known.len() <= id as usize {
            self.known.resize(id as usize + 1, None);
        }
        let matches = || is_like(&String::from_utf8_lossy(name()), &self.pattern);
        (*self.known[id as usize].get_or_insert_with(matches)).into()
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
