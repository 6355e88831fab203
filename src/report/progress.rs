//! What an apply is doing, on stderr: live on a terminal, and one plain line for each event in CI.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::{Mutex, MutexGuard};

use super::past_tense;
use super::standing::Standing;
use super::style::{BAD, BOLD, CAREFUL, DIM, GOOD, clean, paint};
use super::waves::{length, names};
use crate::model::{Address, ScopeName};
use crate::plan::{Outcome, Plan, Progress, Rollout, Step, Wave};

/// More running steps than this are only counted.
const MOST_SPINNERS: usize = 10;
/// A log that is not a terminal says this often how far the run has come.
const REPORT_EVERY: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(100);

pub struct Display {
    live: Option<(MultiProgress, ProgressBar)>,
    running: Mutex<BTreeMap<Address, Running>>,
    waves: Vec<Wave>,
    /// With when it was last printed.
    standing: Mutex<(Standing, Instant)>,
}

struct Running {
    since: Instant,
    spinner: Option<ProgressBar>,
}

impl Display {
    pub fn new(plan: &Plan, rollout: Option<&Rollout>) -> Self {
        let waves = rollout.map(|rollout| rollout.waves.clone()).unwrap_or_default();
        let bars = MultiProgress::new();
        let live =
            (std::io::stderr().is_terminal() && !bars.is_hidden() && !plan.steps.is_empty()).then(|| {
                let total = ProgressBar::new(plan.shown().count() as u64);
                let total = bars.add(
                    total.with_style(
                        style("  {bar:20.green/dim} {pos}/{len} {elapsed:.dim}  {wide_msg}")
                            .progress_chars("━╸─"),
                    ),
                );
                total.enable_steady_tick(TICK);
                (bars, total)
            });
        Self {
            live,
            running: Mutex::default(),
            standing: Mutex::new((Standing::new(plan, &waves), Instant::now())),
            waves,
        }
    }

    pub fn close(&self) {
        if let Some((_, total)) = &self.live {
            total.finish_and_clear();
        }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<Address, Running>> {
        self.running.lock()
    }

    /// Puts the standing beside the bar, and gives it as the end of a line.
    fn show_standing(&self, change: impl FnOnce(&mut Standing)) -> String {
        let (standing, _) = &mut *self.standing.lock();
        change(standing);
        let text = standing.describe();
        if let Some((_, total)) = &self.live {
            let wave =
                (self.waves.len() > 1).then(|| format!("wave {} of {}", standing.wave + 1, self.waves.len()));
            total.set_message(Vec::from_iter(wave.into_iter().chain(text.clone())).join(", "));
        }
        text.map(|text| format!("  {}", paint(DIM, format!("({text})")))).unwrap_or_default()
    }

    fn count(&self, step: &Step, outcome: &Outcome) {
        if !self.standing.lock().0.count(step, outcome) {
            return;
        }
        let line = self.show_standing(|_| ());
        let (_, said) = &mut *self.standing.lock();
        if self.live.is_none() && !line.is_empty() && said.elapsed() >= REPORT_EVERY {
            *said = Instant::now();
            self.say(&line);
        }
    }

    /// A closed stderr is no reason to stop an apply.
    fn say(&self, line: &str) {
        let write = || drop(writeln!(anstream::stderr(), "{line}"));
        match &self.live {
            Some((bars, _)) => bars.suspend(write),
            None => write(),
        }
    }
}

impl Progress for Display {
    fn wave(&self, place: usize) {
        let standing = self.show_standing(|standing| (standing.wave, standing.soaking_since) = (place, None));
        if let Some(wave) = self.waves.get(place).filter(|_| self.waves.len() > 1) {
            let title = paint(BOLD, format!("Wave {} of {}:", place + 1, self.waves.len()));
            let orgs = Vec::from_iter(wave.orgs.iter().map(ScopeName::as_str));
            self.say(&format!("{title} {}{standing}", orgs.join(", ")));
        }
    }

    fn soak(&self, place: usize) {
        let standing = self.show_standing(|standing| standing.soaking_since = Some(Instant::now()));
        if let Some(Wave { orgs, soak: Some(soak) }) = self.waves.get(place) {
            self.say(&format!("  … watching {} for {}{standing}", names(orgs.iter()), length(*soak)));
        }
    }

    fn started(&self, step: &Step) {
        let mut running = self.running();
        let room = running.values().filter(|other| other.spinner.is_some()).count() < MOST_SPINNERS;
        let spinner = self.live.as_ref().filter(|_| room).map(|(bars, total)| {
            let spinner = ProgressBar::new_spinner().with_style(style("  {spinner:.cyan} {wide_msg}"));
            let spinner = bars.insert_before(
                total,
                spinner.with_prefix(clean(&format!("{:9} {}", step.action.as_str(), step.address))),
            );
            spinner.set_message(spinner.prefix());
            spinner.enable_steady_tick(TICK);
            spinner
        });
        running.insert(step.address.clone(), Running { since: Instant::now(), spinner });
    }

    fn note(&self, address: &Address, text: &str) {
        if self.live.is_none() {
            return self.say(&format!("  {}", paint(DIM, format!("… {address}: {text}"))));
        }
        if let Some(spinner) = self.running().get(address).and_then(|running| running.spinner.as_ref()) {
            spinner.set_message(format!("{}: {}", spinner.prefix(), clean(text)));
        }
    }

    fn finished(&self, step: &Step, outcome: &Outcome) {
        self.count(step, outcome);
        let running = self.running().remove(&step.address);
        if let (Some((bars, total)), Some(running)) = (&self.live, &running) {
            total.inc(step.shown.into());
            if let Some(spinner) = &running.spinner {
                spinner.finish_and_clear();
                bars.remove(spinner);
            }
        }
        let (style, symbol, word) = match outcome {
            Outcome::Done if !step.shown => return,
            Outcome::Done => (GOOD, '✓', past_tense(step.action)),
            Outcome::Failed(_) => (BAD, '✗', "failed"),
            Outcome::Blocked(_) => (CAREFUL, '!', "blocked"),
            Outcome::Skipped => (DIM, '·', "cut short"),
        };
        let seconds = running.map(|running| running.since.elapsed().as_secs()).filter(|seconds| *seconds > 0);
        let took =
            seconds.map(|seconds| format!("  {}", paint(DIM, format!("{seconds}s")))).unwrap_or_default();
        self.say(&format!(
            "  {} {}{took}",
            paint(style, format!("{symbol} {word:9}")),
            clean(&step.address.to_string())
        ));
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
