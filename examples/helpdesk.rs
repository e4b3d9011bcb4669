//! The storage of a small helpdesk with many customers, on tokio. It checks what it prints.
//!
//! `cargo run --release --example helpdesk`

use anyhow::{Context, Result, ensure};
use data_bridge_kv::{
    AsyncCollection, AsyncFamily, AsyncStore, AsyncTenant, AsyncTypedFamily, Cbor, Durability,
    ErrorKind, Layout, Options, Page, PageCursor, Patch, Position, Query,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;
use std::fs::File;
use std::time::Duration;

const TICKETS: u64 = 300;
const PAGE: usize = 50;
const REQUESTS_PER_MINUTE: i64 = 3;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Ticket {
    status: &'static str,
    agent: &'static str,
    opened: u64,
    subject: String,
    tags: Vec<&'static str>,
}

/// It is stored by the names of its fields, so it can gain more.
#[derive(Serialize, Deserialize)]
struct Mailer {
    reached: Position,
}

/// One customer's desk.
#[derive(Clone)]
struct Desk {
    tenant: AsyncTenant,
    tickets: AsyncCollection,
    attachments: AsyncFamily,
    mailers: AsyncTypedFamily<String, Mailer, Cbor>,
    /// Counters and claims, which are not worth a sync each.
    passing: AsyncFamily,
}

impl Desk {
    async fn open(tenant: AsyncTenant) -> Result<Desk> {
        let tickets = tenant.collection("tickets").await?;
        tickets.create_compound_index(&["agent", "status", "opened"]).await?;
        Ok(Desk {
            tickets,
            attachments: tenant.family("attachments").await?,
            mailers: tenant.family("mailers").await?.blocking().typed_cbor().to_async(),
            passing: tenant.family("passing").await?.with_durability(Durability::Buffered),
            tenant,
        })
    }

    async fn is_within_rate(&self, user: &str) -> Result<bool> {
        Ok(self.passing.incr_with_ttl(format!("rate/{user}"), 1, MINUTE).await?
            <= REQUESTS_PER_MINUTE)
    }

    /// Counts a view. `false` if another agent has had the ticket open within the last minute.
    async fn view(&self, id: &str, agent: &str) -> Result<bool> {
        self.tickets.patch(id, &Patch::increment(&json!({"views": 1}))?).await?;
        Ok(self.passing.set_if_absent_with_ttl(format!("viewing/{id}"), agent, MINUTE).await?)
    }

    /// An agent's open tickets, newest first. The cursor is as a browser sends it back.
    async fn inbox(&self, agent: &str, cursor: Option<&str>) -> Result<Page> {
        let open = Query::new(&json!({"agent": agent, "status": "open"}))?;
        let after = cursor.map(str::parse::<PageCursor>).transpose()?;
        let page = open.sort_descending("opened").fields(["subject"]).limit(PAGE).after(after);
        Ok(self.tickets.page(&page).await?)
    }

    /// Takes the next `count` changes to tickets, from where the last call left off, in any process.
    async fn mail(&self, count: u64) -> Result<BTreeSet<String>> {
        let mailer = self.mailers.get("customers").await?.context("there is no mailer")?;
        let (mut changes, mut mailed) =
            (self.tickets.watch(Some(mailer.reached)).await?, BTreeSet::new());
        for _ in 0..count {
            let commit = changes.next().await.context("the watcher has ended")??;
            mailed.extend(
                commit.changes.iter().filter_map(|it| Some(it.document()?.id().to_owned())),
            );
        }
        self.mailers.set("customers", &Mailer { reached: changes.reached() }).await?;
        Ok(mailed)
    }
}

fn ticket(number: u64) -> Ticket {
    let is_refund = number.is_multiple_of(10);
    Ticket {
        status: if number.is_multiple_of(3) { "closed" } else { "open" },
        agent: if number.is_multiple_of(5) { "bob" } else { "ada" },
        // Many tickets come in the same second.
        opened: number / 40,
        subject: format!("{} {number}", if is_refund { "Refund for order" } else { "Question" }),
        tags: if is_refund { vec!["billing", "urgent"] } else { vec!["general"] },
    }
}

/// Tickets come in while a worker follows them. It stops halfway, and the store restarts.
async fn take_tickets(dir: &std::path::Path) -> Result<(AsyncStore, Desk)> {
    let store = AsyncStore::open(Options::new(), dir).await?;
    let desk = Desk::open(store.tenant("acme").await?).await?;
    let (_, reached) = desk.tenant.snapshot_with_position().await?;
    desk.mailers.set("customers", &Mailer { reached }).await?;
    let adding = tokio::task::JoinSet::from_iter((0..TICKETS).map(|number| {
        let tickets = desk.tickets.clone();
        async move { tickets.add(&ticket(number)).await }
    }));
    let mut mailed = desk.mail(TICKETS / 2).await?;
    let added: BTreeSet<String> = adding.join_all().await.into_iter().collect::<Result<_, _>>()?;
    store.close().await?;

    let store = AsyncStore::open(Options::new(), dir).await?;
    let desk = Desk::open(store.tenant("acme").await?).await?;
    mailed.extend(desk.mail(TICKETS / 2).await?);
    ensure!(mailed == added);
    println!("The mailer saw each of {} tickets once, across a restart.", mailed.len());
    Ok((store, desk))
}

async fn serve_agents(desk: &Desk) -> Result<()> {
    let (mut seen, mut cursor) = (BTreeSet::new(), None::<String>);
    loop {
        let page = desk.inbox("ada", cursor.as_deref()).await?;
        ensure!(page.documents.iter().all(|ticket| seen.insert(ticket.id().to_owned())));
        let Some(next) = page.next else { break };
        cursor = Some(next.to_string());
    }
    let by_status = desk.tickets.count_by("status", &Query::new(&json!({"agent": "ada"}))?).await?;
    ensure!(by_status[1].parse::<&str>()? == "open" && by_status[1].count == seen.len());
    println!(
        "Ada paged through {} open tickets, and has closed {}.",
        seen.len(),
        by_status[0].count
    );

    let refunds = json!({"tags": {"$all": ["urgent", "billing"]}, "subject": {"$regex": "^refund", "$options": "i"}});
    let refunds = desk.tickets.count(&Query::new(&refunds)?).await?;
    ensure!(refunds as u64 == TICKETS / 10);
    println!("{refunds} tickets are urgent refunds.");

    let id = seen.first().context("there is no ticket")?;
    ensure!(desk.view(id, "ada").await? && !desk.view(id, "bob").await?);
    ensure!(desk.tickets.count(&Query::new(&json!({"views": 2}))?).await? == 1);
    for request in 1..=REQUESTS_PER_MINUTE + 1 {
        ensure!(desk.is_within_rate("eve").await? == (request <= REQUESTS_PER_MINUTE));
    }
    println!("Bob was told that Ada has the ticket, and Eve that she asks too often.");
    Ok(())
}

async fn fill_quota(desk: &Desk) -> Result<()> {
    desk.tenant.set_quota(Some(1 << 20)).await?;
    for number in 0_u32.. {
        match desk.attachments.set(number.to_be_bytes(), [0; 100_000]).await {
            Err(error) if error.kind() == ErrorKind::QuotaExceeded => break,
            stored => stored?,
        }
    }
    let used_bytes = desk.tenant.usage().await?;
    ensure!((900_000..=1 << 20).contains(&used_bytes));
    println!("Uploads stopped at {used_bytes} bytes, within the quota of 1 MiB.");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (store, desk) = take_tickets(&dir.path().join("shared")).await?;
    serve_agents(&desk).await?;
    fill_quota(&desk).await?;

    let (dump, options) =
        (dir.path().join("acme.dump"), Options::new().layout(Layout::FilePerTenant));
    let own = AsyncStore::open(options, dir.path().join("own")).await?;
    desk.tenant.dump(File::create(&dump)?).await?;
    let moved = Desk::open(own.load("acme", File::open(&dump)?).await?).await?;
    ensure!(moved.inbox("ada", None).await? == desk.inbox("ada", None).await?);
    ensure!(store.drop_tenant("acme").await?);
    println!("The customer has moved to a store of its own.");
    store.close().await?;
    Ok(own.close().await?)
}

#[test]
fn the_helpdesk_does_all_that_it_says() -> Result<()> {
    main()
}
