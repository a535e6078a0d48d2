//! The engines, driven through their configuration.

mod allocations;
mod clocks;
mod errors;
mod expressions;
mod joins;
mod model;
mod options;
mod published;
mod rig;
mod series;
mod statistics;
mod windows;
