//! Exponential averages: TA-Lib's, which start from a plain mean, and those that pandas calls `ewm`.

use super::adaptive::Mama;
use super::call::{Call, MAX_ROWS};
use super::compiler::Compiler;
use super::syntax::Expr;
use super::types::{Term, Val};
use crate::error::{Result, bail};
use crate::word::{NAN, Word, finite, float, word};
use tickweir_schema::ColumnType::F64;

const DECAY: &str = "com=null, span=null, half_life=null, alpha=null, min_periods=0, adjust=true, \
                     ignore_na=false";

#[derive(Clone, Copy)]
struct Decay {
    alpha: f64,
    min_periods: usize,
    adjusts: bool,
    ignores_nulls: bool,
}

#[derive(Clone, Copy, Default)]
struct Weights {
    seen: usize,
    past: f64,
    /// The sum of the squared shares of all values, from which a variance's bias follows.
    concentration: f64,
}

impl Decay {
    /// The share of the whole that a new row takes, unless it is null.
    #[inline(always)]
    fn share(&self, weights: &mut Weights, is_null: bool) -> Option<f64> {
        if !(is_null && self.ignores_nulls) {
            weights.past *= 1.0 - self.alpha;
        }
        if is_null {
            return None;
        }
        let own = if self.adjusts { 1.0 } else { self.alpha };
        let share = own / (weights.past + own);
        weights.past = if self.adjusts { weights.past + own } else { 1.0 };
        weights.seen += 1;
        Some(share)
    }

    fn identity(&self, extra: bool) -> [Word; 5] {
        let [adjusts, ignores_nulls, extra] =
            [self.adjusts, self.ignores_nulls, extra].map(Word::from);
        [word(self.alpha), self.min_periods as Word, adjusts, ignores_nulls, extra]
    }
}

impl Compiler<'_> {
    pub(super) fn smoothing_function(&mut self, call: &Call) -> Result<Option<Term>> {
        let value = match &*call.name {
            "ema" => {
                let [x, window, warms_up] = call.bind("x, window, warmup=false")?;
                let (window, warms_up) = (self.rows(&window)?, self.flag(&warms_up)?);
                self.ema(&x, window, 2.0 / (window + 1) as f64, warms_up)?
            }
            "gema" => {
                let [x, window, alpha] = call.bind("x, window, alpha")?;
                let (window, alpha) = (self.rows(&window)?, self.float_between(&alpha, 0.0, 1.0)?);
                self.ema(&x, window, alpha, false)?
            }
            "ma" => {
                let [x, window, kind] = call.bind("x, window, ma_type=0")?;
                let names = ["sma", "ema", "wma", "dema", "tema", "trima", "kama", "mama", "t3"];
                match names[self.count_between(&kind, 0, 8)?] {
                    "mama" => {
                        let x = self.float(&x)?;
                        self.stateful([&x], &[], F64, |mama: &mut Mama, [x]| mama.next(x))?
                    }
                    name => self.value(&Expr::call(name, [x, window]))?,
                }
            }
            "ewmmean" => {
                let [x, decay @ ..] = call.bind::<8>(&format!("x, {DECAY}"))?;
                let (x, decay) = (self.float(&x)?, self.decay(decay)?);
                self.ewm_mean(&x, decay)?
            }
            "ewmvar" | "ewmstd" => {
                let [x, decay @ .., bias] = call.bind::<9>(&format!("x, {DECAY}, bias=false"))?;
                let (x, decay, is_biased) =
                    (self.float(&x)?, self.decay(decay)?, self.flag(&bias)?);
                let variance = self.ewm_covariance(&x, &x, decay, is_biased)?;
                self.template(
                    if call.name == "ewmstd" { "sqrt(v)" } else { "v" },
                    &[("v", &variance)],
                )?
            }
            "ewmcov" | "ewmcorr" => self.ewm_pair(call)?,
            _ => return Ok(None),
        };
        Ok(Some(value.into()))
    }

    /// Until `window` values have come, the state is their mean; with `warms_up`, a faster average.
    fn ema(&mut self, x: &Expr, window: usize, alpha: f64, warms_up: bool) -> Result<Val> {
        let (x, identity) = (self.float(x)?, [window as Word, word(alpha), warms_up.into()]);
        self.stateful([&x], &identity, F64, move |(mean, seen): &mut (f64, usize), [x]| {
            if !float(x).is_nan() {
                *seen += 1;
                let share = match *seen {
                    seen if seen > window => alpha,
                    seen if warms_up && seen > 1 => 2.0 / seen as f64,
                    seen => 1.0 / seen as f64,
                };
                *mean += share * (float(x) - *mean);
            }
            if *seen >= window || warms_up && *seen > 0 { word(*mean) } else { NAN }
        })
    }

    fn decay(&mut self, args: [Expr; 7]) -> Result<Decay> {
        let [com, span, half_life, alpha, min_periods, adjusts, ignores_nulls] = args;
        type ToAlpha = fn(f64) -> f64;
        let forms: [(_, _, _, ToAlpha); 4] = [
            (com, 0.0, 1e12, |com| 1.0 / (1.0 + com)),
            (span, 1.0, 1e12, |span| 2.0 / (span + 1.0)),
            (half_life, 0.0, 1e12, |rows| 1.0 - 0.5_f64.powf(1.0 / rows)),
            (alpha, 0.0, 1.0, |alpha| alpha),
        ];
        let mut alphas = Vec::new();
        for (expr, low, high, to_alpha) in forms {
            if !self.is_absent(&expr)? {
                alphas.push(to_alpha(self.float_between(&expr, low, high)?));
            }
        }
        let [alpha @ f64::MIN_POSITIVE..=1.0] = alphas[..] else {
            bail!("give exactly one of `com`, `span`, `half_life` and an `alpha` above zero");
        };
        let min_periods = self.count_between(&min_periods, 0, MAX_ROWS)?.max(1);
        Ok(Decay {
            alpha,
            min_periods,
            adjusts: self.flag(&adjusts)?,
            ignores_nulls: self.flag(&ignores_nulls)?,
        })
    }

    fn ewm_mean(&mut self, x: &Val, decay: Decay) -> Result<Val> {
        self.stateful(
            [x],
            &decay.identity(false),
            F64,
            move |(weights, mean): &mut (Weights, f64), [x]| {
                if let Some(share) = decay.share(weights, float(x).is_nan()) {
                    *mean += share * (float(x) - *mean);
                }
                if weights.seen >= decay.min_periods { word(*mean) } else { NAN }
            },
        )
    }

    fn ewm_covariance(&mut self, x: &Val, y: &Val, decay: Decay, is_biased: bool) -> Result<Val> {
        self.stateful(
            [x, y],
            &decay.identity(is_biased),
            F64,
            move |state: &mut (Weights, [f64; 3]), [x, y]| {
                let (weights, [x_mean, y_mean, covariance]) = state;
                let (dx, dy) = (float(x) - *x_mean, float(y) - *y_mean);
                if let Some(share) = decay.share(weights, dx.is_nan() | dy.is_nan()) {
                    let rest = 1.0 - share;
                    (*x_mean, *y_mean) = (*x_mean + share * dx, *y_mean + share * dy);
                    *covariance = rest * (*covariance + share * dx * dy);
                    weights.concentration = rest * rest * weights.concentration + share * share;
                }
                match () {
                    _ if weights.seen < decay.min_periods => NAN,
                    _ if is_biased => word(*covariance),
                    _ => finite(*covariance / (1.0 - weights.concentration)),
                }
            },
        )
    }

    fn ewm_pair(&mut self, call: &Call) -> Result<Val> {
        let [x, decay @ .., y, bias] =
            call.bind::<10>(&format!("x, {DECAY}, other=null, bias=false"))?;
        if self.is_absent(&y)? {
            bail!("name the second series, as in `{}(x, span => 20, other => y)`", call.written);
        }
        let (x, y, decay) = (self.float(&x)?, self.float(&y)?, self.decay(decay)?);
        if call.name == "ewmcov" {
            let is_biased = self.flag(&bias)?;
            return self.ewm_covariance(&x, &y, decay, is_biased);
        }
        let mut variance = |own, other| {
            let paired = self.template("a + 0 * b", &[("a", own), ("b", other)])?;
            self.ewm_covariance(&paired, &paired, decay, true)
        };
        let (xx, yy) = (variance(&x, &y)?, variance(&y, &x)?);
        let xy = self.ewm_covariance(&x, &y, decay, true)?;
        self.template("xy / sqrt(xx * yy)", &[("xy", &xy), ("xx", &xx), ("yy", &yy)])
    }
}
