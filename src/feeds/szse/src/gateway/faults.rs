//! Misbehaviour on purpose.

use crate::link::{Link, LinkError};
use fastrand::Rng;
use std::time::Duration;

/// The chance, from 0 to 1, that each thing happens to a frame on either port. Logons are spared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    pub seed: u64,
    pub drop: f64,
    pub duplicate: f64,
    /// The frame goes in two writes, with a pause between.
    pub split: f64,
    /// One bit of the frame is flipped.
    pub corrupt: f64,
    /// The connection closes part way through the frame.
    pub disconnect: f64,
}

impl Faults {
    pub(super) fn send(
        &self,
        frame: &[u8],
        link: &mut Link,
        rng: &mut Rng,
    ) -> Result<(), LinkError> {
        let [drop, duplicate, split, corrupt, disconnect] =
            [self.drop, self.duplicate, self.split, self.corrupt, self.disconnect]
                .map(|chance| chance > 0.0 && rng.f64() < chance);
        if drop {
            return Ok(());
        }
        if duplicate {
            link.outbox.extend_from_slice(frame);
        }
        let start = link.outbox.len();
        link.outbox.extend_from_slice(frame);
        if corrupt {
            link.outbox[start + rng.usize(..frame.len())] ^= 1 << rng.u8(..8);
        }
        if split || disconnect {
            let rest = link.outbox.split_off(start + rng.usize(1..frame.len()));
            link.flush()?;
            if disconnect {
                return Err(LinkError::Closed);
            }
            std::thread::sleep(Duration::from_micros(50));
            link.outbox.extend(rest);
        }
        Ok(())
    }
}
