//! Expiring login tokens and a rate limiter for many tenants, on tokio.
//!
//! `cargo run --release --example login_tokens`

use data_bridge_kv::{AsyncFamily, AsyncStore, Options, Result};
use std::time::Duration;
use tokio::task::JoinSet;

const TENANTS: usize = 20;
const USERS: usize = 50;
const REQUESTS: usize = 8;
const TOKEN_LIFE: Duration = Duration::from_secs(3);
const WINDOW: Duration = Duration::from_secs(60);
const REQUESTS_PER_WINDOW: i64 = 5;

#[derive(Debug, PartialEq)]
enum Answer {
    Served,
    TooManyRequests,
    NotLoggedIn,
}

/// One tenant's front door.
#[derive(Clone)]
struct Gate {
    tokens: AsyncFamily,
    requests: AsyncFamily,
}

impl Gate {
    async fn open(store: &AsyncStore, tenant: &str) -> Result<Gate> {
        let tenant = store.tenant(tenant).await?;
        let (tokens, requests) = (tenant.family("tokens").await?, tenant.family("requests").await?);
        Ok(Gate { tokens, requests })
    }

    /// The token is on disk when this returns. Tasks that log in together share one sync.
    async fn log_in(&self, user: &str) -> Result<[u8; 16]> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).expect("the system has random numbers");
        self.tokens.set_with_ttl(token, user, TOKEN_LIFE).await?;
        Ok(token)
    }

    async fn request(&self, token: &[u8]) -> Result<Answer> {
        let Some(user) = self.tokens.get(token).await? else { return Ok(Answer::NotLoggedIn) };
        let within_limit =
            self.requests.incr_with_ttl(user, 1, WINDOW).await? <= REQUESTS_PER_WINDOW;
        Ok(if within_limit { Answer::Served } else { Answer::TooManyRequests })
    }
}

/// Logs in, asks too often, and asks once more after the token has expired.
async fn visit(gate: Gate, user: String) -> Result<Vec<Answer>> {
    let (token, mut answers) = (gate.log_in(&user).await?, Vec::new());
    for _ in 0..REQUESTS {
        answers.push(gate.request(&token).await?);
    }
    tokio::time::sleep(TOKEN_LIFE).await;
    answers.push(gate.request(&token).await?);
    Ok(answers)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let store = AsyncStore::open(Options::new(), &dir).await?;
    let mut visits = JoinSet::new();
    for tenant in 0..TENANTS {
        let gate = Gate::open(&store, &format!("shop-{tenant}")).await?;
        visits.extend((0..USERS).map(|user| visit(gate.clone(), format!("user-{user}"))));
    }
    let answers = visits.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;

    println!("{USERS} users of each of {TENANTS} tenants made {} requests each:", REQUESTS + 1);
    for kind in [Answer::Served, Answer::TooManyRequests, Answer::NotLoggedIn] {
        println!("{:>6} {kind:?}", answers.iter().flatten().filter(|got| **got == kind).count());
    }
    let volume = store.stats().await?.tenants.remove(0).volume;
    println!("{} durable writes took {} syncs.", volume.synced_records, volume.syncs);
    Ok(store.close().await?)
}
