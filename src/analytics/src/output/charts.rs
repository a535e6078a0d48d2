//! The report's two pictures, as SVG.

use super::report::number;
use std::ops::Range;

const ACROSS: Range<f64> = 56.0..524.0;
/// From the bottom up.
const UP: Range<f64> = 236.0..24.0;
const NO_DATA: &str = "<p class=\"none\">No order has the data for this.</p>";

/// A scale whose ends and marks are round numbers.
struct Axis {
    low: f64,
    step: f64,
    steps: usize,
    pixels: Range<f64>,
}

impl Axis {
    fn new(low: f64, high: f64, least_step: f64, pixels: Range<f64>) -> Self {
        let step = round_up(((high - low) / 6.0).max(least_step));
        let (first, last) = ((low / step).floor(), (high / step).ceil());
        Self { low: first * step, step, steps: ((last - first) as usize).clamp(1, 12), pixels }
    }

    fn at(&self, value: f64) -> f64 {
        let share = (value - self.low) / (self.step * self.steps as f64);
        self.pixels.start + share * (self.pixels.end - self.pixels.start)
    }

    /// Each mark's place, its label, and its class.
    fn marks(&self) -> impl Iterator<Item = (f64, String, &str)> {
        (0..=self.steps).map(|index| {
            let value = self.low + index as f64 * self.step;
            let class = if value.abs() < self.step / 2.0 { "zero" } else { "grid" };
            (self.at(value), number(value, (-self.step.log10().floor()).max(0.0) as usize), class)
        })
    }
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_up(size: f64) -> f64 {
    let unit = 10_f64.powf(size.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|times| times * unit)
        .find(|&round| round >= size)
        .unwrap_or(10.0 * unit)
}

fn frame(x: &Axis, y: &Axis, [x_title, y_title]: [&str; 2], body: &str) -> String {
    let (left, right) = (ACROSS.start, ACROSS.end);
    let mut svg = format!(
        r#"<svg viewBox="0 0 540 280" role="img" aria-label="{y_title} against {x_title}">"#
    );
    for (at, label, class) in y.marks() {
        svg += &format!(r#"<path class="{class}" d="M{left} {at:.1}H{right}"/>"#);
        svg += &format!(r#"<text x="48" y="{:.1}" text-anchor="end">{label}</text>"#, at + 4.0);
    }
    for (at, label, _) in x.marks() {
        svg += &format!(r#"<text x="{at:.1}" y="254" text-anchor="middle">{label}</text>"#);
    }
    let titles = format!(
        r#"<text x="290" y="275" text-anchor="middle">{x_title}</text><text x="0" y="11">{y_title}</text>"#
    );
    svg + &titles + body + "</svg>"
}

/// The outermost hundredth on each side is counted in the end bars, so that one wild order does
/// not flatten the rest.
pub(super) fn distribution(slippages: &[f64]) -> String {
    let mut known: Vec<_> = slippages.iter().copied().filter(|bps| !bps.is_nan()).collect();
    known.sort_by(f64::total_cmp);
    let Some(last) = known.len().checked_sub(1) else { return NO_DATA.to_owned() };
    let (low, high) = (known[last / 100], known[last - last / 100]);
    let x = Axis::new(low.min(0.0), high.max(0.0), 0.1, ACROSS);
    let bars_per_step = if known.len() < 200 { 2 } else { 5 };
    let (width, mut counts) = (x.step / bars_per_step as f64, vec![0_u32; x.steps * bars_per_step]);
    let last_bar = counts.len() - 1;
    known.iter().for_each(|bps| counts[(((bps - x.low) / width) as usize).min(last_bar)] += 1);
    let y = Axis::new(0.0, counts.iter().copied().max().unwrap_or(1).into(), 1.0, UP);
    let mut bars = String::new();
    for (index, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
        let from = x.low + index as f64 * width;
        let (left, top) = (x.at(from) + 0.5, y.at(count.into()));
        let (across, down) = (x.at(from + width) - left - 0.5, UP.start - top);
        let class = if from + width / 2.0 > 0.0 { "cost" } else { "gain" };
        let tip = format!("{} to {} bps: {count}", number(from, 2), number(from + width, 2));
        bars += &format!(
            r#"<rect class="{class}" x="{left:.1}" y="{top:.1}" width="{across:.1}" height="{down:.1}"><title>{tip}</title></rect>"#
        );
    }
    frame(&x, &y, ["Slippage against arrival, bps", "Orders"], &bars)
}

/// Basis points at each number of seconds after completion.
pub(super) fn curve(points: &[(f64, f64)]) -> String {
    let known = points.iter().filter(|(_, bps)| !bps.is_nan());
    let known: Vec<_> = known.map(|&(seconds, bps)| (seconds / 60.0, bps)).collect();
    let Some(&(longest, _)) = known.last() else { return NO_DATA.to_owned() };
    let extreme = |pick: fn(f64, f64) -> f64| known.iter().map(|&(_, bps)| bps).fold(0.0, pick);
    let (x, y) = (
        Axis::new(0.0, longest, 1.0, ACROSS),
        Axis::new(extreme(f64::min), extreme(f64::max), 0.1, UP),
    );
    let (mut line, mut dots) = (String::new(), String::new());
    for &(minutes, bps) in &known {
        let (across, up, tip) = (x.at(minutes), y.at(bps), number(bps, 2));
        line += &format!("{across:.1},{up:.1} ");
        dots += &format!(
            r#"<circle cx="{across:.1}" cy="{up:.1}" r="3"><title>{minutes:.1} min: {tip} bps</title></circle>"#
        );
    }
    frame(
        &x,
        &y,
        ["Minutes after completion", "Markout, bps"],
        &format!(r#"<polyline points="{line}"/>{dots}"#),
    )
}
