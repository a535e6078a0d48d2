//! Stands where a kdb+ tickerplant stood. Nothing that a client sends is evaluated.
//!
//! ```text
//! feed handlers ─► wire ─► rows::Update ─► push ring ─► pipeline and journal
//!                                                              │
//! subscribers, log ◄─ wire ◄─ rows::Table::write_columns ◄─ shared memory
//! ```

mod config;
mod error;
pub mod log;
pub mod request;
pub mod rows;
mod server;
mod users;
pub mod wire;

pub use config::KdbConfig;
pub use error::Error;
pub use server::Server;

/// A peer's bytes, made short and safe for a message.
pub fn shown(text: &[u8]) -> String {
    let start = String::from_utf8_lossy(&text[..text.len().min(64)]);
    start.replace(char::is_control, "\u{fffd}")
}
