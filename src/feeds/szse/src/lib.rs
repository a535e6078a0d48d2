//! SZSE Binary, the TCP protocol of the Shenzhen exchange's market-data gateway.
//!
//! [`run`] is the client, [`Gateway`] a stand-in for the exchange's end that can misbehave on
//! purpose, and [`codec`] what they both speak.

mod client;
pub mod codec;
mod gateway;
mod link;

pub use client::{ClientConfig, ClientError, Downstream, Note, Port, run};
pub use gateway::{Faults, Gateway, GatewayConfig};
