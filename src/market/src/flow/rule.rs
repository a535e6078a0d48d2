//! How orders are classed by size.

use serde::Deserialize;
use tickweir_schema::{Money, Tick};

/// The most that a small, a medium and a big order may have traded.
type Bounds = [i64; 3];

const UNBOUNDED: i64 = i64::MAX;

/// The `[flow]` section of the configuration. An order takes the higher of its class by shares and
/// its class by amount.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "FlowSection")]
pub struct FlowRule {
    shares: Bounds,
    amount: Bounds,
}

const fn yuan(whole: i64) -> i64 {
    Money::yuan(whole).0
}

impl FlowRule {
    pub const SHARES: Self = Self { shares: [20_000, 200_000, UNBOUNDED], amount: [UNBOUNDED; 3] };
    pub const EASTMONEY: Self = Self {
        shares: [20_000 - 1, 100_000 - 1, 500_000],
        amount: [yuan(40_000) - 1, yuan(200_000) - 1, yuan(1_000_000)],
    };
    pub const SINA: Self = Self {
        shares: [UNBOUNDED; 3],
        amount: [yuan(50_000) - 1, yuan(200_000) - 1, yuan(1_000_000)],
    };

    #[inline]
    pub(crate) fn is_small(&self, qty: i64, amount: i64) -> bool {
        (qty <= self.shares[0]) & (amount <= self.amount[0])
    }

    /// From 0 for small to 3 for huge.
    #[inline]
    pub(crate) fn class(&self, qty: i64, amount: i64) -> usize {
        (0..3).map(|i| usize::from((qty > self.shares[i]) | (amount > self.amount[i]))).sum()
    }
}

impl Default for FlowRule {
    fn default() -> Self {
        Self::SHARES
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum NamedRule {
    Shares,
    Eastmoney,
    Sina,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FlowSection {
    rule: Option<NamedRule>,
    shares: Option<Vec<i64>>,
    yuan: Option<Vec<f64>>,
}

impl TryFrom<FlowSection> for FlowRule {
    type Error = String;

    fn try_from(FlowSection { rule, shares, yuan }: FlowSection) -> Result<Self, String> {
        if shares.is_none() && yuan.is_none() {
            return Ok(match rule {
                None | Some(NamedRule::Shares) => Self::SHARES,
                Some(NamedRule::Eastmoney) => Self::EASTMONEY,
                Some(NamedRule::Sina) => Self::SINA,
            });
        }
        if rule.is_some() {
            return Err("give either `rule`, or your own bounds in `shares` and `yuan`".into());
        }
        if shares.iter().flatten().any(|&bound| bound > Tick::MAX_QTY) {
            return Err(format!("a bound in `shares` must be at most {}", Tick::MAX_QTY));
        }
        let units = |yuan: f64| Money::from_f64(yuan).unwrap_or(Money::NULL).0;
        let amount = yuan.map(|bounds| bounds.into_iter().map(units).collect());
        Ok(Self { shares: bounds("shares", shares)?, amount: bounds("yuan", amount)? })
    }
}

fn bounds(key: &str, given: Option<Vec<i64>>) -> Result<Bounds, String> {
    let mut bounds = [UNBOUNDED; 3];
    if let Some(given) = given {
        if !(1..=3).contains(&given.len()) || given[0] <= 0 || !given.is_sorted_by(|a, b| a < b) {
            return Err(format!(
                "`{key}` must be one to three rising positive numbers: \
                 the most that a small, a medium and a big order may have traded"
            ));
        }
        bounds[..given.len()].copy_from_slice(&given);
    }
    Ok(bounds)
}
