//! The documents: about 250 bytes each, the same for every engine, with ids in random order.

use serde::Serialize;

pub const TEAM_SIZE: u64 = 10;
/// Consecutive people are dealt in turn to this many teams, until those are full.
const TEAMS_AT_ONCE: u64 = 1000;
/// All teams are full among any multiple of this many people.
pub const COHORT: u64 = TEAM_SIZE * TEAMS_AT_ONCE;

#[derive(Serialize)]
pub struct Person {
    pub id: String,
    email: String,
    team: u64,
    name: String,
    score: f64,
    active: bool,
    tags: [&'static str; 2],
    address: Address,
}

#[derive(Serialize)]
struct Address {
    street: String,
    city: &'static str,
    zip: String,
}

/// A bijection that scatters consecutive numbers.
fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

pub fn id(number: u64) -> String {
    format!("{:016x}", scatter(number))
}

pub fn email(number: u64) -> String {
    format!("{:x}@example.com", scatter(!number))
}

pub fn team(number: u64) -> u64 {
    scatter(number / COHORT * TEAMS_AT_ONCE + number % TEAMS_AT_ONCE) >> 12
}

/// The number of the first person in the `nth` team.
pub fn founder(nth: u64) -> u64 {
    nth / TEAMS_AT_ONCE * COHORT + nth % TEAMS_AT_ONCE
}

pub fn person(number: u64) -> Person {
    let pick = |words: [&'static str; 4], by: u64| words[(number / by % 4) as usize];
    Person {
        id: id(number),
        email: email(number),
        team: team(number),
        name: format!("Person number {number}"),
        score: (number % 10_000) as f64 / 100.0,
        active: !number.is_multiple_of(3),
        tags: [
            pick(["new", "trial", "paid", "lapsed"], 1),
            pick(["web", "ios", "android", "api"], 4),
        ],
        address: Address {
            street: format!("{} Harbour Street", number % 900 + 1),
            city: pick(["Lisbon", "Nairobi", "Osaka", "Valparaiso"], 16),
            zip: format!("{:05}", number % 100_000),
        },
    }
}
