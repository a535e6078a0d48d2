//! The `tickweir` binary, driven as users drive it: real processes, files, signals and sockets.

mod analytics;
mod days;
mod demo;
mod doctor;
mod engines;
mod jetstream;
mod journal_files;
mod live;
mod monitor;
mod recovery;
mod replay;
mod simulate;
mod support;
mod verify;
