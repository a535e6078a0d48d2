//! John Ehlers' MESA adaptive moving average, started as TA-Lib starts it.

use crate::word::{NAN, Word, float, word};

const FASTEST: f64 = 0.5;
const SLOWEST: f64 = 0.05;
/// The values that only fill the price smoother, and those before the first result.
const UNUSED: usize = 12;
const WARM_UP: usize = 32;

/// A series' latest values, newest first.
#[derive(Default)]
struct Recent([f64; 7]);

impl Recent {
    fn push(&mut self, value: f64) -> &Self {
        self.0.rotate_right(1);
        self.0[0] = value;
        self
    }

    /// The series a quarter of a cycle later, by a Hilbert filter.
    fn shifted(&self, gain: f64) -> f64 {
        let [a, _, b, _, c, _, d] = self.0;
        (0.0962 * (a - d) + 0.5769 * (b - c)) * gain
    }
}

#[derive(Default)]
pub(super) struct Mama {
    seen: usize,
    prices: Recent,
    smooth: Recent,
    detrended: Recent,
    in_phase: Recent,
    quadrature: Recent,
    phasor: [f64; 2],
    /// The phasor's turn from row to row.
    turn: [f64; 2],
    period: f64,
    phase: f64,
    mean: f64,
}

fn eased(old: f64, new: f64) -> f64 {
    0.2 * new + 0.8 * old
}

impl Mama {
    pub fn next(&mut self, x: Word) -> Word {
        if !float(x).is_nan() {
            self.seen += 1;
            let [a, b, c, d, ..] = self.prices.push(float(x)).0;
            if self.seen > UNUSED {
                let share = self.adapt((4.0 * a + 3.0 * b + 2.0 * c + d) / 10.0);
                self.mean += share * (a - self.mean);
            }
        }
        if self.seen > WARM_UP { word(self.mean) } else { NAN }
    }

    /// The newest price's share, which is less the faster the cycle's phase falls.
    fn adapt(&mut self, smooth: f64) -> f64 {
        let gain = 0.075 * self.period + 0.54;
        let detrended = self.detrended.push(self.smooth.push(smooth).shifted(gain));
        let (i, q) = (detrended.0[3], detrended.shifted(gain));
        let ahead = [self.in_phase.push(i).shifted(gain), self.quadrature.push(q).shifted(gain)];
        let [old_i, old_q] = self.phasor;
        let [new_i, new_q] = [eased(old_i, i - ahead[1]), eased(old_q, q + ahead[0])];
        let real = eased(self.turn[0], new_i * old_i + new_q * old_q);
        let imaginary = eased(self.turn[1], new_i * old_q - new_q * old_i);
        (self.phasor, self.turn) = ([new_i, new_q], [real, imaginary]);
        let period = match real != 0.0 && imaginary != 0.0 {
            true => 360.0 / (imaginary / real).atan().to_degrees(),
            false => self.period,
        };
        let period = period.min(1.5 * self.period).max(0.67 * self.period).clamp(6.0, 50.0);
        self.period = eased(self.period, period);
        let phase = if i == 0.0 { 0.0 } else { (q / i).atan().to_degrees() };
        let fall = std::mem::replace(&mut self.phase, phase) - phase;
        (FASTEST / fall.max(1.0)).max(SLOWEST)
    }
}
