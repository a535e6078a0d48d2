//! The listener: a bounded number of connections, each bounded in size and time.

mod routes;
mod stocks;

use crate::monitor::Shared;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use routes::Site;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

const MAX_CONNECTIONS: usize = 128;
/// Browsers send every cookie that any program on this host has set.
const MAX_HEAD_BYTES: usize = 32 << 10;
/// For a request to come, or a response to be taken.
const PATIENCE: Duration = Duration::from_secs(10);
/// A connection is then closed after its response, so that none keeps its place for good.
const LIFETIME: Duration = Duration::from_secs(60);
const CHORES: Duration = Duration::from_millis(50);

pub(crate) fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let site = Arc::new(Site::new(shared, listener.local_addr()?));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        tokio::spawn(accept(listener, site.clone()));
        let mut chores = interval(CHORES);
        chores.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !site.shared.is_stopping() {
            chores.tick().await;
            site.with_reader(|_| Some(()));
        }
        Ok(())
    })
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let router = routes::router(site.clone());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors or memory, which asking again at once would not cure.
            sleep(CHORES).await;
            continue;
        };
        match site.places.clone().try_acquire_owned() {
            Ok(place) => {
                let router = router.clone();
                tokio::spawn(async move {
                    converse(stream, router).await;
                    drop(place);
                });
            }
            Err(_) => refuse(stream),
        }
    }
}

/// An error here is the client's, and has been answered if it could be.
async fn converse(stream: TcpStream, router: Router) {
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = pin!(connection);
    if timeout(LIFETIME, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(PATIENCE, connection).await;
    }
}

fn refuse(stream: TcpStream) {
    const BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\
        content-length: 21\r\n\r\ntoo many connections\n";
    // A new socket has room for it, so this does not wait.
    let _ = stream.into_std().and_then(|mut stream| io::Write::write_all(&mut stream, BUSY));
}
