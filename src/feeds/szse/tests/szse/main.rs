mod cases;
mod codec;
mod config;
mod recovery;
mod sessions;
mod support;
