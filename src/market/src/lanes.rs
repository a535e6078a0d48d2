//! State that is kept for each lane.

use crate::Settings;
use tickweir_schema::Origin;

pub(crate) struct Lanes<T>(Vec<T>);

impl<T: Default> Lanes<T> {
    /// Room for a lane per symbol, and for more channels than the exchanges have.
    pub fn new(settings: &Settings) -> Self {
        let mut lanes = Vec::new();
        lanes.resize_with(settings.symbols + 256, T::default);
        lanes.clear();
        Self(lanes)
    }

    /// One more than the highest lane so far.
    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    #[inline]
    pub fn get(&self, lane: u32) -> Option<&T> {
        self.0.get(lane as usize)
    }

    #[inline]
    pub fn entry(&mut self, lane: u32) -> &mut T {
        if lane as usize >= self.0.len() {
            self.extend_to(lane);
        }
        &mut self.0[lane as usize]
    }

    #[cold]
    fn extend_to(&mut self, lane: u32) {
        assert!(lane != Origin::NO_LANE, "a tick must have a lane");
        self.0.resize_with(lane as usize + 1, T::default);
    }

    /// Every lane in order, each with a copy of `origin` that names it. Rows that one timer or
    /// flush releases on several shards can so be merged into one order.
    pub fn each(&mut self, origin: &Origin) -> impl Iterator<Item = (Origin, &mut T)> {
        (0..).map(|lane| Origin { lane, ..*origin }).zip(&mut self.0)
    }
}
