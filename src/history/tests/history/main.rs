//! Storage and resuming. SQL, sealing and the server are tested through `tickweir-db`.

mod resuming;
mod storage;
