//! One run of one job, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use chrono::{SecondsFormat, Utc};
use tokio::sync::watch;

use super::Shared;
use super::live::{Live, Watch};
use super::timetable::{Slot, Turn};
use crate::load::{self, Inputs};
use crate::model::{Job, Result, lock};
use crate::plan::Plan;
use crate::run::{self, Event, Occasion, Report, Status};
use crate::store::history;

/// As much as a run has on the main thread.
const STACK: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Halt {
    Cancelled,
    /// With the scheduler, to be resumed.
    Stopped,
}

pub struct Worker {
    pub path: PathBuf,
    pub out: PathBuf,
    pub queued: Instant,
    key: String,
    turn: Turn,
    /// Only a schedule writes to an API by itself. Someone who asks for a run gets the tables.
    pushes: bool,
    /// The mark has been moved for this run.
    begun: AtomicBool,
    halt: watch::Sender<Option<Halt>>,
    watch: Mutex<Watch>,
}

impl Worker {
    pub fn new(slot: &Slot, turn: Turn) -> Arc<Worker> {
        Arc::new(Worker {
            path: slot.path.clone(),
            out: slot.out.clone(),
            queued: Instant::now(),
            key: history::key(&slot.path),
            turn,
            pushes: !matches!(turn, Turn::Asked | Turn::Afresh) && slot.has_schedule(),
            begun: AtomicBool::new(false),
            halt: watch::Sender::new(None),
            watch: Mutex::default(),
        })
    }

    pub fn live(&self) -> Live {
        lock(&self.watch).live()
    }

    pub fn is_started(&self) -> bool {
        lock(&self.watch).started.is_some()
    }

    pub fn is_planned(&self) -> bool {
        self.begun.load(SeqCst)
    }

    pub fn is_halted(&self) -> bool {
        self.halt.borrow().is_some()
    }

    /// The first reason stands.
    pub fn halt(&self, why: Halt) {
        self.halt.send_modify(|halt| *halt = halt.or(Some(why)));
    }

    pub fn start(self: &Arc<Self>, shared: &Arc<Shared>) -> std::io::Result<()> {
        let (worker, shared) = (self.clone(), shared.clone());
        std::thread::Builder::new().name("job".into()).stack_size(STACK).spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| worker.run(&shared))).is_err() {
                worker.end(&shared, false);
                worker.complain(&shared, "error: postrider broke\n  fix: please report this, with the message above");
            }
            lock(&shared.board).workers.remove(&worker.key);
            shared.changed.notify_all();
        })?;
        lock(&self.watch).started = Some(Utc::now());
        Ok(())
    }

    fn run(self: &Arc<Self>, shared: &Arc<Shared>) {
        let opening = match self.turn {
            Turn::Due(time) => format!("started for {}", time.to_rfc3339_opts(SecondsFormat::Secs, true)),
            Turn::Resume => "resuming the run that was under way".into(),
            Turn::Asked => "started on request".into(),
            Turn::Afresh => "started on request, with a full refresh".into(),
        };
        shared.say(&self.path, &opening);
        let (worker, to_log) = (self.clone(), shared.clone());
        let events = Arc::new(move |event| match event {
            Event::Detail { level: 0, text } => worker.complain(&to_log, &text),
            event => lock(&worker.watch).see(event),
        });
        let ended = &|report: &Report| {
            self.end(shared, report.interrupted && *self.halt.borrow() == Some(Halt::Stopped));
            match report.status {
                _ if report.interrupted => shared.say(&self.path, "interrupted"),
                Status::Failed => self.complain(shared, &format!("failed: {}", report.failures().join("\n"))),
                _ => shared.say(&self.path, &format!("ok in {:.1} s, rows: {}", report.seconds, report.rows())),
            }
            report.warnings().iter().for_each(|warning| self.complain(shared, &format!("warning: {warning}")));
        };
        let mut halt = self.halt.subscribe();
        let stop = async move { drop(halt.wait_for(Option::is_some).await) };
        let occasion = Occasion { source: &self.path, part: String::new(), events, ended };
        // A refusal has been through `ended` too.
        let _ = run::whole(occasion, || self.load(), |job| self.plan(job, shared), stop);
    }

    fn load(&self) -> Result<Job> {
        let inputs = Inputs { source: self.path.to_string_lossy().into(), ..Inputs::default() };
        let mut job = load::job(&inputs, &run::download)?;
        job.settings.resume = self.turn == Turn::Resume;
        job.settings.full_refresh |= self.turn == Turn::Afresh;
        job.settings.pushing.after_tables = self.pushes;
        lock(&self.watch).secrets = job.secrets.clone();
        Ok(job)
    }

    /// The mark moves as late as it can. A process that dies before then has nothing to resume, and still owes the run.
    fn plan(&self, job: Job, shared: &Shared) -> Result<Plan> {
        let now = Utc::now();
        let plan = crate::plan::Plan::new(job, now)?;
        lock(&self.watch).expect(&plan);
        shared.change(&mut lock(&shared.board), &self.key, |slot| self.begin(slot));
        Ok(plan)
    }

    fn begin(&self, slot: &mut Slot) {
        if !self.begun.swap(true, SeqCst) {
            slot.begin(self.turn, Utc::now());
        }
    }

    fn end(&self, shared: &Shared, is_to_resume: bool) {
        shared.change(&mut lock(&shared.board), &self.key, |slot| {
            self.begin(slot);
            slot.end(is_to_resume);
        });
    }

    fn complain(&self, shared: &Shared, text: &str) {
        let text = lock(&self.watch).secrets.mask(text);
        shared.complain(&self.path, &text);
    }
}
