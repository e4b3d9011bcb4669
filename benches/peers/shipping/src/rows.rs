//! The measurements. Each prints one table.

use crate::load::{INGEST_BYTES, INGEST_ROWS, crud, ingest, ingested_key, prepare_crud, value};
use crate::ours::{Ours, PATIENCE, URL};
use crate::peer::{Peer, Site};
use crate::sqlite::Sqlite;
use anyhow::{Result, anyhow, ensure};
use data_bridge_kv::{Durability, Options, Store};
use kv_ship::Restore;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const ROUNDS: usize = 3;
const LENGTH: Duration = Duration::from_secs(20);
/// The key under which the writer keeps the time.
const CLOCK_KEY: u64 = 1 << 50;

fn quantile(figures: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[((figures.len() - 1) as f64 * share).round() as usize]
}

fn header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let began = Instant::now();
    work().map(|outcome| (began.elapsed().as_secs_f64(), outcome))
}

/// `ONLY` leaves out the stores whose names do not start with it.
fn is_skipped<P: Peer>() -> bool {
    std::env::var("ONLY").is_ok_and(|only| !P::NAME.starts_with(&only))
}

pub fn cost() -> Result<()> {
    header(&["Store", "Workers", "Alone, operations/s", "Shipping", "Cost", "Requests/s"]);
    cost_of::<Ours>(30)?;
    cost_of::<Ours>(3)?;
    cost_of::<Sqlite>(3)
}

fn cost_of<P: Peer>(workers: usize) -> Result<()> {
    if is_skipped::<P>() {
        return Ok(());
    }
    let measure = |ships| -> Result<(f64, Option<f64>)> {
        let site = Site::new()?;
        let peer = P::open(&site, ships)?;
        prepare_crud(&peer)?;
        std::thread::sleep(Duration::from_secs(2));
        let (before, rate) = (peer.requests(), crud(&peer, workers, None, LENGTH)?);
        let requests = peer.requests().zip(before).map(|(after, before)| (after - before) as f64);
        peer.close().map(|()| (rate, requests.map(|count| count / LENGTH.as_secs_f64())))
    };
    let rounds = (0..ROUNDS).map(|_| Ok((measure(false)?, measure(true)?)));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    let costs = rounds.iter().map(|(alone, shipping)| 100.0 - 100.0 * shipping.0 / alone.0);
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(costs.clone(), share));
    let alone = quantile(rounds.iter().map(|round| round.0.0), 0.5);
    let shipping = quantile(rounds.iter().map(|round| round.1.0), 0.5);
    let requests = rounds[0].1.1.map(|rate| format!("{rate:.1}")).unwrap_or_default();
    let cost = format!("{median:.0}% ({least:.0} to {most:.0})");
    println!("| {} | {workers} | {alone:.0} | {shipping:.0} | {cost} | {requests} |", P::NAME);
    Ok(())
}

pub fn lag() -> Result<()> {
    header(&["Store", "Load", "Operations/s", "Median lag", "p99", "Greatest"]);
    lag_of::<Ours>(3, Some(2000.0))?;
    lag_of::<Ours>(3, None)?;
    lag_of::<Ours>(30, None)?;
    lag_of::<Sqlite>(3, Some(2000.0))
}

/// The writer stores the time every 10 ms. The lag is the age of what the follower shows, as often.
fn lag_of<P: Peer>(workers: usize, rate: Option<f64>) -> Result<()> {
    if is_skipped::<P>() {
        return Ok(());
    }
    let (site, began, is_over) = (Site::new()?, Instant::now(), AtomicBool::new(false));
    let writer = P::open(&site, true)?;
    prepare_crud(&writer)?;
    let beat =
        || writer.write(0, &[(CLOCK_KEY, Some(&began.elapsed().as_secs_f64().to_le_bytes()))]);
    let (follower, mut lags) = (P::follow(&site)?, Vec::new());
    let pulses = || {
        let pause = || std::thread::sleep(Duration::from_millis(10));
        std::iter::repeat_with(pause).take_while(|()| !is_over.load(Relaxed))
    };
    let speed = std::thread::scope(|scope| {
        let beats = scope.spawn(|| pulses().try_for_each(|()| beat()));
        std::thread::sleep(Duration::from_secs(4));
        scope.spawn(|| {
            // A read that fails, as in the middle of a change to SQLite's file, shows nothing newer.
            let mut shown_s = 0.0;
            for () in pulses() {
                let found =
                    follower.get(0, CLOCK_KEY).ok().flatten().and_then(|it| it.try_into().ok());
                shown_s = found.map_or(shown_s, f64::from_le_bytes);
                lags.push(began.elapsed().as_secs_f64() - shown_s);
            }
        });
        let speed = crud(&writer, workers, rate, LENGTH * 2);
        is_over.store(true, Relaxed);
        beats.join().map_err(|_| anyhow!("a thread panicked"))?.and(speed)
    })?;
    let [median, p99, most] = [0.5, 0.99, 1.0].map(|share| quantile(lags.clone(), share));
    let load = if rate.is_some() { "paced".into() } else { format!("{workers} workers, flat out") };
    println!("| {} | {load} | {speed:.0} | {median:.2} s | {p99:.2} s | {most:.2} s |", P::NAME);
    writer.close()
}

pub fn restore() -> Result<()> {
    header(&["Store", "Ingest, not shipping", "Restore from a snapshot", "Restore from changes"]);
    restore_of::<Ours>(ROUNDS)?;
    restore_of::<Sqlite>(1)
}

fn restore_of<P: Peer>(rounds: usize) -> Result<()> {
    if is_skipped::<P>() {
        return Ok(());
    }
    let restored = |site: &Site| -> Result<f64> {
        let (seconds, copy) = timed(|| P::restore(site))?;
        for nth in (0..INGEST_ROWS).rev().step_by(9973) {
            ensure!(copy.get(0, ingested_key(nth))?.as_deref() == Some(value(nth, INGEST_BYTES)));
        }
        Ok(seconds)
    };
    let load = |site: &Site, ships| {
        let peer = P::open(site, ships)?;
        timed(|| ingest(&peer).and_then(|()| peer.close()))
    };
    let round = |_| {
        let site = Site::new()?;
        let (ingest_s, ()) = load(&site, false)?;
        P::open(&site, true)?.close()?;
        let of_snapshot_s = restored(&site)?;
        let site = Site::new()?;
        load(&site, true)?;
        Ok([ingest_s, of_snapshot_s, restored(&site)?])
    };
    let rounds = (0..rounds).map(round).collect::<Result<Vec<_>>>()?;
    let median = |nth: usize| format!("{:.1} s", quantile(rounds.iter().map(|it| it[nth]), 0.5));
    println!("| {} | {} |", P::NAME, [0, 1, 2].map(median).join(" | "));
    Ok(())
}

/// Each of 10,000 tenants has written in 25 of 250 packs.
pub fn one_tenant() -> Result<()> {
    let (site, options) = (Site::new()?, Options::new().durability(Durability::Buffered));
    let remote = site.minio.remote(URL);
    let shipper = remote.ship(options, site.path("store"))?;
    for round in 0..250_u64 {
        for tenant in (round % 10..10_000).step_by(10) {
            let family = shipper.store().tenant(&tenant.to_string())?.family("f")?;
            family.set(round.to_be_bytes(), value(tenant ^ round << 32, 1024))?;
        }
        shipper.wait(PATIENCE)?;
    }
    shipper.close(PATIENCE)?;
    let serve = |tenant: u64| {
        let (name, dir) = (tenant.to_string(), site.path(&format!("restored-{tenant}")));
        remote.restore(&Restore::new().tenant(&name), Options::new(), &dir)?;
        let family = Store::open(dir)?.tenant(&name)?.family("f")?;
        ensure!(family.range(..).count() == 25);
        Ok(())
    };
    let times = (0..10_000).step_by(499).map(|tenant| Ok(timed(|| serve(tenant))?.0));
    let times = times.collect::<Result<Vec<_>>>()?;
    let (all_s, _) =
        timed(|| Ok(remote.restore(&Restore::new(), Options::new(), site.path("all"))?))?;
    header(&["Restored out of 10,000 tenants", "Median", "Slowest"]);
    let [median, most] = [0.5, 1.0].map(|share| quantile(times.clone(), share));
    println!("| One, until it has been read from its new store | {median:.2} s | {most:.2} s |");
    println!("| All | {all_s:.1} s | |");
    Ok(())
}
