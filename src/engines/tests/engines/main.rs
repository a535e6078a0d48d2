//! The engines, driven through their configuration.

mod clocks;
mod compiled;
mod errors;
mod every_kind;
mod expressions;
mod joins;
mod lists;
mod model;
mod options;
mod published;
mod rig;
mod series;
mod statistics;
mod windows;
