//! What each path answers, and to whom.

use super::{MAX_CONNECTIONS, stocks};
use crate::metrics::{self, Scrape};
use crate::monitor::Shared;
use crate::{Health, Reader, Reading};
use axum::extract::{Query, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// However many ask, shared memory is read no more often than this.
const READING_LIFE: Duration = Duration::from_millis(250);
const STARTING: (StatusCode, &str) =
    (StatusCode::SERVICE_UNAVAILABLE, "the pipeline is starting, or recovering its day\n");

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
    ("/style.css", STYLE, include_str!("../../page/style.css")),
    ("/main.js", SCRIPT, include_str!("../../page/main.js")),
    ("/common.js", SCRIPT, include_str!("../../page/common.js")),
    ("/overview.js", SCRIPT, include_str!("../../page/overview.js")),
    ("/ranking.js", SCRIPT, include_str!("../../page/ranking.js")),
    ("/charts.js", SCRIPT, include_str!("../../page/charts.js")),
    ("/book.js", SCRIPT, include_str!("../../page/book.js")),
    ("/vendor/uplot.js", SCRIPT, include_str!("../../page/vendor/uPlot.iife.min.js")),
    ("/vendor/uplot.css", STYLE, include_str!("../../page/vendor/uPlot.min.css")),
];

type Observed = Arc<(Reading, Health)>;

pub(super) struct Site {
    pub shared: Arc<Shared>,
    /// One for each connection that may still be opened.
    pub places: Arc<Semaphore>,
    is_local: bool,
    reader: Mutex<Option<Reader>>,
    last: Mutex<Option<(Instant, Observed)>>,
}

impl Site {
    pub fn new(shared: Arc<Shared>, address: SocketAddr) -> Self {
        Self {
            shared,
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            is_local: address.ip().to_canonical().is_loopback(),
            reader: Mutex::default(),
            last: Mutex::default(),
        }
    }

    /// `None` unless the pipeline is running.
    pub fn with_reader<T>(&self, work: impl FnOnce(&mut Reader) -> Option<T>) -> Option<T> {
        let mut slot = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let attached =
            self.shared.is_ready().then(|| Reader::follow(&mut slot, &self.shared.instance));
        attached.flatten().and_then(work)
    }

    fn observe(&self) -> Option<Observed> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() >= READING_LIFE) {
            let reading = self.with_reader(|reader| reader.read().ok())?;
            let health = Health::of(&reading, &self.shared.settings);
            *last = Some((Instant::now(), Arc::new((reading, health))));
        }
        last.as_ref().map(|(_, observed)| observed.clone())
    }

    /// A page from elsewhere can point its own name at this address, and so read it as its own. It
    /// cannot do that with a number or with `localhost`.
    fn answers_to(&self, host: Option<&HeaderValue>) -> bool {
        let hosts = &self.shared.settings.hosts;
        // Browsers always name a host; a bare health probe may not.
        let Some(host) = host.filter(|_| self.is_local || !hosts.is_empty()) else { return true };
        let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
        let name = authority.host();
        let mut known = hosts.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || known.any(|known| known.eq_ignore_ascii_case(name))
    }
}

pub(super) fn router(site: Arc<Site>) -> Router {
    let files = FILES.iter().fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(([(CONTENT_TYPE, kind)], text)))
    });
    files
        .route("/healthz", get(health))
        .route("/metrics", get(scrape))
        .route("/api/status", get(status))
        .route("/api/ranking", get(ranking))
        .route("/api/stock", get(stock))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if !site.answers_to(request.headers().get(HOST)) {
        let advice = "unknown host name; use the address, or add the name to `[monitor] hosts`\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

async fn health(State(site): State<Arc<Site>>) -> Response {
    match site.observe().as_deref() {
        None => STARTING.into_response(),
        Some((_, health)) if health.problems.is_empty() => "ok\n".into_response(),
        Some((_, health)) => {
            (StatusCode::SERVICE_UNAVAILABLE, health.problems.join("\n") + "\n").into_response()
        }
    }
}

async fn scrape(State(site): State<Arc<Site>>) -> Response {
    let http_connections = MAX_CONNECTIONS - site.places.available_permits();
    let text = Scrape { observed: site.observe(), http_connections }.into_text();
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}

async fn status(State(site): State<Arc<Site>>) -> Response {
    match site.observe().as_deref() {
        None => STARTING.into_response(),
        Some((reading, health)) => Json(reading.to_json(health)).into_response(),
    }
}

async fn ranking(State(site): State<Arc<Site>>, Query(page): Query<stocks::Page>) -> Response {
    Json(stocks::ranking(&site.shared.charts(), &page)).into_response()
}

#[derive(Deserialize)]
struct Choice {
    sym: String,
}

async fn stock(State(site): State<Arc<Site>>, Query(Choice { sym }): Query<Choice>) -> Response {
    let flow = stocks::chart(&site.shared.charts(), &sym, &site.shared.zone);
    let book = site.with_reader(|reader| stocks::book(&mut reader.market, &sym));
    Json(stocks::Stock { sym, flow, book }).into_response()
}
