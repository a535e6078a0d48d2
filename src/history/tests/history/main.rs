//! Storage, late ticks and resuming. SQL, sealing and the server are tested through `tickweir-db`.

mod late;
mod resuming;
mod storage;
