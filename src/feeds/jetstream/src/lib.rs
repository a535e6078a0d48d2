//! The sequenced input on NATS JetStream.
