//! `tickweir._native`. Doc comments on exported items are their Python docstrings, and
//! `tickweir/_native.pyi` gives their types.

mod arrays;
mod error;
mod frame;
mod market;
mod producer;
mod replay;
mod row;
mod schema;
mod subscription;
mod waiting;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        frame::Frame,
        market::{Market, Status, connect},
        producer::Producer,
        replay::Replayer,
        row::Row,
        schema::Schema,
        subscription::{Event, Subscription},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
