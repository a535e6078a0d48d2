//! The push rings, as a monitor sees them.

use crate::push::{self, PushRing};
use crate::segment::{Access, Segment};
use crate::{Error, Instance};

/// A push ring that has a producer, or rows that one left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PushStatus {
    pub ring: usize,
    pub connected: bool,
    /// The share of the ring that waits for the pipeline. At 1 its producer has to wait.
    pub fill: f64,
}

pub struct Producers(Segment);

impl Producers {
    /// Maps the push rings read-only. They may be replaced when the generation changes.
    pub fn open(instance: &Instance) -> Result<Self, Error> {
        let segment = Segment::open(&instance.path(push::PART), Access::Read, push::SIGNATURE)?;
        match segment.ok_or_else(|| Error::NotRunning(instance.to_string()))? {
            segment if segment.words().len() == push::WORDS => Ok(Self(segment)),
            segment => Err(Error::Damaged(segment.path)),
        }
    }

    pub fn status(&self) -> Vec<PushStatus> {
        let status = |ring| PushStatus {
            ring,
            connected: self.0.is_locked(PushRing(ring).lock()),
            fill: self.waiting(PushRing(ring)) as f64 / push::SLOTS as f64,
        };
        (0..push::RINGS).map(status).filter(|ring| ring.connected || ring.fill > 0.0).collect()
    }

    /// In slots. The highest stamp stands for the head, which only the producer knows.
    fn waiting(&self, ring: PushRing) -> u64 {
        let stamp = |position| self.0.load(ring.stamp(position)) & !push::SHORT;
        let tail = self.0.load(ring.tail());
        if stamp(tail) <= tail {
            return 0;
        }
        let head = (0..push::SLOTS).map(stamp).max().unwrap_or(0);
        head.saturating_sub(self.0.load(ring.tail())).min(push::SLOTS)
    }
}
