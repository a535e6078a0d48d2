//! The PostgreSQL wire protocol, read-only.

mod catalog;
mod parameters;
mod queries;
mod results;
mod session;

use crate::Engine;
use async_trait::async_trait;
use futures::{Sink, SinkExt};
use pgwire::api::auth::noop::NoopStartupHandler;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{ScramAuth, gen_salted_password, random_nonce};
use pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler,
};
use pgwire::api::cancel::{CancelHandler, DefaultCancelHandler};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use pgwire::api::{ClientInfo, ConnectionManager, PgWireServerHandlers};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use pgwire::tokio::process_socket;
use queries::Queries;
use std::fmt::{self, Debug};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

const MAX_CONNECTIONS: usize = 200;
const SCRAM_ITERATIONS: usize = 4096;

/// A listening socket, and the password, if any, that every user must give.
pub struct Server {
    listener: TcpListener,
    secret: Option<Arc<Secret>>,
}

impl Server {
    pub async fn bind(address: SocketAddr, password: Option<&str>) -> io::Result<Self> {
        if password.is_none() && !address.ip().is_loopback() {
            return Err(io::Error::other(
                "an address other than loopback needs `[history] password_file`",
            ));
        }
        let secret = password.map(Secret::new).transpose().map_err(io::Error::other)?;
        Ok(Self { listener: TcpListener::bind(address).await?, secret: secret.map(Arc::new) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until it is dropped.
    pub async fn run(self, engine: Engine) {
        let (places, manager) =
            (Arc::new(Semaphore::new(MAX_CONNECTIONS)), Arc::new(ConnectionManager::new()));
        loop {
            let Ok((socket, _)) = self.listener.accept().await else {
                // Out of file descriptors, most likely, until a connection closes.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(place) = places.clone().try_acquire_owned() else {
                tracing::warn!("refused a connection: {MAX_CONNECTIONS} are open");
                continue;
            };
            let (engine, manager, secret) = (engine.clone(), manager.clone(), self.secret.clone());
            tokio::spawn(async move {
                let zone = engine.zone().unwrap_or_default().name().to_owned();
                let queries = Arc::new(Queries(engine));
                // A client that goes away is no concern of the server's.
                let _ = match secret {
                    Some(secret) => {
                        let startup = Arc::new(scram(secret, zone, manager.clone()));
                        process_socket(socket, None, Handlers { startup, queries, manager }).await
                    }
                    None => {
                        let startup = Arc::new(Trust { zone, manager: manager.clone() });
                        process_socket(socket, None, Handlers { startup, queries, manager }).await
                    }
                };
                drop(place);
            });
        }
    }
}

struct Secret {
    salt: Vec<u8>,
    salted: Vec<u8>,
}

impl Secret {
    fn new(password: &str) -> PgWireResult<Self> {
        let salt = random_nonce().into_bytes();
        Ok(Self { salted: gen_salted_password(password, &salt, SCRAM_ITERATIONS)?, salt })
    }
}

impl Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[async_trait]
impl AuthSource for Secret {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(Password::new(Some(self.salt.clone()), self.salted.clone()))
    }
}

fn scram(
    secret: Arc<Secret>,
    zone: String,
    manager: Arc<ConnectionManager>,
) -> impl StartupHandler {
    let (mut parameters, mut scram) =
        (DefaultServerParameterProvider::default(), ScramAuth::new(secret));
    parameters.time_zone = zone;
    scram.set_iterations(SCRAM_ITERATIONS);
    SASLAuthStartupHandler::new(Arc::new(parameters))
        .with_scram(scram)
        .with_connection_manager(manager)
}

/// Lets anyone in.
struct Trust {
    zone: String,
    manager: Arc<ConnectionManager>,
}

#[async_trait]
impl NoopStartupHandler for Trust {
    fn connection_manager(&self) -> Option<Arc<ConnectionManager>> {
        Some(self.manager.clone())
    }

    async fn post_startup<C>(&self, client: &mut C, _: PgWireFrontendMessage) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let zone = ParameterStatus::new("TimeZone".to_owned(), self.zone.clone());
        Ok(client.feed(PgWireBackendMessage::ParameterStatus(zone)).await?)
    }
}

struct Handlers<S> {
    startup: Arc<S>,
    queries: Arc<Queries>,
    manager: Arc<ConnectionManager>,
}

impl<S: StartupHandler + 'static> PgWireServerHandlers for Handlers<S> {
    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        self.startup.clone()
    }

    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        self.queries.clone()
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        self.queries.clone()
    }

    fn cancel_handler(&self) -> Arc<impl CancelHandler> {
        Arc::new(DefaultCancelHandler::new(self.manager.clone()))
    }
}
