//! Serves a store's metrics over HTTP, for `dbkv serve --metrics`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use data_bridge_kv::Store;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

/// Past this many connections, the oldest makes way.
const MAX_CONNECTIONS: usize = 32;
/// A connection carries one request, and is closed after this long whatever it is doing.
const CONNECTION_TIME: Duration = Duration::from_secs(30);

pub async fn serve(listener: TcpListener, store: Store) {
    // Scrapes take turns, so that they never take more than one thread from the store.
    let (store, mut connections) = (Arc::new(Mutex::new(store)), VecDeque::<JoinHandle<_>>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, the same error would come back at once.
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS {
            connections.pop_front().inspect(JoinHandle::abort);
        }
        let store = store.clone();
        let service = service_fn(move |request| answer(request, store.clone()));
        let served =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        connections.push_back(tokio::spawn(timeout(CONNECTION_TIME, served)));
    }
}

/// The thread keeps the turn, as it goes on when its client has gone.
async fn scrape(store: Arc<Mutex<Store>>) -> anyhow::Result<String> {
    let store = store.lock_owned().await;
    Ok(spawn_blocking(move || store.metrics()).await??)
}

async fn answer(
    request: Request<Incoming>,
    store: Arc<Mutex<Store>>,
) -> Result<Response<String>, Infallible> {
    let (status, text) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => match scrape(store).await {
            Ok(metrics) => (StatusCode::OK, metrics),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
        },
        _ => (StatusCode::NOT_FOUND, "This serves only GET /metrics.\n".to_owned()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    let plain_text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain_text);
    Ok(response)
}
