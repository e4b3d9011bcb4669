//! `dbkv top`: a store that another process has open, redrawn each second.

mod screen;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result};
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::request::{Observe, Observed};
use data_bridge_kv::internal::text::printable;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};

use crate::output::Output;
use screen::Screen;

const WINDOW: Duration = Duration::from_secs(1);
/// The first window is short, so that there is something to see at once.
const FIRST_WINDOW: Duration = Duration::from_millis(250);
const KEY_POLL: Duration = Duration::from_millis(50);

pub fn run(dir: &Path) -> Result<()> {
    let (store, title) = (Session::of_running(dir)?, printable(dir.as_os_str().as_encoded_bytes()));
    if !io::stdout().is_terminal() {
        let seen = store.ask(Observe { window: WINDOW })?;
        return Output::print(Screen { title, seen, first_tenant: 0 }.to_text());
    }
    let seen = store.ask(Observe { window: FIRST_WINDOW })?;
    let (sender, windows) = mpsc::sync_channel(1);
    // It has a thread of its own, so that keys work while the other process is slow.
    std::thread::spawn(move || while sender.send(store.ask(Observe { window: WINDOW })).is_ok() {});
    let shown = ratatui::try_init()
        .context("cannot draw on this terminal")
        .and_then(|terminal| show(terminal, Screen { title, seen, first_tenant: 0 }, &windows));
    ratatui::restore();
    shown
}

fn show(
    mut terminal: DefaultTerminal,
    mut screen: Screen,
    windows: &Receiver<data_bridge_kv::Result<Observed>>,
) -> Result<()> {
    loop {
        terminal.draw(|frame| frame.render_widget(&screen, frame.area()))?;
        let pressed = loop {
            match windows.try_recv() {
                Ok(seen) => screen.seen = seen?,
                Err(TryRecvError::Empty) if !event::poll(KEY_POLL)? => continue,
                Err(_) => break event::read()?.as_key_press_event(),
            }
            break None;
        };
        let Some(key) = pressed else { continue };
        let most = screen.most_scrolled(terminal.size()?.height);
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
            KeyCode::Down => screen.first_tenant = most.min(screen.first_tenant + 1),
            KeyCode::Up => screen.first_tenant = most.min(screen.first_tenant).saturating_sub(1),
            _ => {}
        }
    }
}
