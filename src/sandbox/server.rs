//! HTTP: turns connections into plain requests, and outcomes back into bytes, silence or a cut line.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::{IncomingStream, Listener};
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::exchange::{Reply, Request};
use super::gateway::{self, Gateway, Outcome};
use super::store::Store;
use super::world::World;
use super::{Error, edge};

const LARGEST_BODY: usize = 256 << 20;

type Stage = fn(&mut Gateway, &mut World, &Request) -> Result<Outcome, Error>;

#[derive(Clone)]
struct Shared {
    /// One lock for both, so that a test which sees a fault as fired also sees what it did.
    inner: Arc<Mutex<(Store, Gateway)>>,
    latency: Duration,
}

impl Shared {
    /// Runs to its end even if the client goes away, as a request that reached a vendor does.
    async fn run(&self, stage: Stage, request: Request) -> Outcome {
        let inner = Arc::clone(&self.inner);
        let work = tokio::task::spawn_blocking(move || {
            let (store, gateway) = &mut *inner.lock();
            store.with(|world| stage(gateway, world, &request))?
        });
        let failure = match work.await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(error)) => error.to_string(),
            Err(error) => format!("the sandbox failed: {error}"),
        };
        tracing::error!("{failure}");
        Outcome::Reply(edge::text(500, &failure))
    }

    async fn admit_after(self, wait: Duration, request: Request) -> Outcome {
        sleep(wait).await;
        self.run(Gateway::admit, request).await
    }
}

pub async fn serve(
    listener: TcpListener,
    store: Store,
    gateway: Gateway,
    latency: Duration,
) -> io::Result<()> {
    let shared = Shared { inner: Arc::new(Mutex::new((store, gateway))), latency };
    let router = Router::new().fallback(respond).with_state(shared);
    axum::serve(Lines(listener), router.into_make_service_with_connect_info::<Line>()).await
}

async fn respond(
    State(shared): State<Shared>,
    ConnectInfo(line): ConnectInfo<Line>,
    incoming: axum::extract::Request,
) -> Response {
    let Some(request) = read(incoming).await else { return StatusCode::PAYLOAD_TOO_LARGE.into_response() };
    let mut outcome = shared.run(Gateway::receive, request.clone()).await;
    loop {
        outcome = match outcome {
            Outcome::Reply(reply) => {
                if !shared.latency.is_zero() && !gateway::is_from_test(&request) {
                    sleep(shared.latency).await;
                }
                return write(reply);
            }
            Outcome::Endless(release) => return endless(release),
            Outcome::Cut => return line.cut(),
            Outcome::Hang(release) => {
                release.cancelled().await;
                Outcome::Cut
            }
            Outcome::Delay(wait) => {
                tokio::spawn(shared.clone().admit_after(wait, request.clone())).await.unwrap_or(Outcome::Cut)
            }
            Outcome::Late(wait) => {
                tokio::spawn(shared.clone().admit_after(wait, request.clone()));
                Outcome::Cut
            }
        };
    }
}

async fn read(incoming: axum::extract::Request) -> Option<Request> {
    let (head, body) = incoming.into_parts();
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in &head.headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        headers
            .entry(name.to_string())
            .and_modify(|earlier| *earlier = format!("{earlier}, {value}"))
            .or_insert_with(|| value.into_owned());
    }
    Some(Request {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: url::form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()).into_owned().collect(),
        headers,
        body: axum::body::to_bytes(body, LARGEST_BODY).await.ok()?,
    })
}

fn write(reply: Reply) -> Response {
    let head = Response::builder().status(reply.status);
    let head = reply.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(Body::from(reply.body)).unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("the sandbox cannot send this reply: {error}"))
            .into_response()
    })
}

/// White space, which a JSON parser never rejects. It is paced so that a client with no limit on
/// a reply's size times out before it fills the machine's memory.
fn endless(release: CancellationToken) -> Response {
    let chunks = stream::repeat(Bytes::from(vec![b' '; 64 << 10])).then(|chunk| async {
        sleep(Duration::from_millis(1)).await;
        Ok::<_, Infallible>(chunk)
    });
    let body = Body::from_stream(chunks.take_until(release.cancelled_owned()));
    ([("content-type", "application/json")], body).into_response()
}

/// A second handle on a connection's socket, since HTTP has no way to say "hang up without a word".
#[derive(Debug, Clone)]
struct Line(Arc<std::net::TcpStream>);

impl Line {
    fn open(stream: TcpStream) -> io::Result<(TcpStream, Self)> {
        stream.set_nodelay(true)?;
        let stream = stream.into_std()?;
        let line = Self(Arc::new(stream.try_clone()?));
        Ok((TcpStream::from_std(stream)?, line))
    }

    /// The response is only for the framework: it cannot be sent any more.
    fn cut(&self) -> Response {
        // This fails only if the client has hung up first.
        let _ = self.0.shutdown(Shutdown::Both);
        StatusCode::BAD_GATEWAY.into_response()
    }
}

struct Lines(TcpListener);

impl Listener for Lines {
    type Io = TcpStream;
    type Addr = Line;

    async fn accept(&mut self) -> (TcpStream, Line) {
        loop {
            let (stream, _): (_, SocketAddr) = Listener::accept(&mut self.0).await;
            match Line::open(stream) {
                Ok(opened) => return opened,
                Err(error) => tracing::warn!("the sandbox dropped a connection: {error}"),
            }
        }
    }

    fn local_addr(&self) -> io::Result<Line> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Connected<IncomingStream<'_, Lines>> for Line {
    fn connect_info(stream: IncomingStream<'_, Lines>) -> Self {
        stream.remote_addr().clone()
    }
}
