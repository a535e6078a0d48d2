//! A low-latency pipeline for Shanghai and Shenzhen Level-2 ticks.

fn main() {}
