//! The engines, driven through their configuration.

mod published;
mod rig;
