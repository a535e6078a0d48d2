//! Frames, the messages in them, and their translation to and from ticks.

mod frame;
mod message;
mod stamp;
mod tick;

pub use frame::{Frame, FrameError, checksum};
pub use message::*;
pub use tick::{Decoder, Encoder, Unencodable};
