//! Ends the search at the timeout or on Ctrl-C, and shows its progress if there is a terminal.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tensorheap::plan::Progress;

/// The exit code of a program that Ctrl-C ended.
const INTERRUPTED_CODE: i32 = 130;
/// How long Ctrl-C waits for a phase that cannot be stopped, before it ends the program.
const GRACE: Duration = Duration::from_millis(800);
const DRAWING_INTERVAL: Duration = Duration::from_millis(100);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// Whether there is a plan, and the search will stop when it is asked to.
static IS_SEARCHING: AtomicBool = AtomicBool::new(false);

pub struct Watch {
    start: Instant,
    timeout: Duration,
    bar: ProgressBar,
    next_drawing: Duration,
}

impl Watch {
    /// Starts the clock. Until now, Ctrl-C has simply ended the program.
    pub fn start(timeout: Duration) -> Self {
        _ = ctrlc::set_handler(on_ctrl_c);
        let style =
            ProgressStyle::with_template("{bar:20} {wide_msg}").expect("the template is valid");
        let bar =
            ProgressBar::new(timeout.as_millis().try_into().unwrap_or(u64::MAX)).with_style(style);
        Self { start: Instant::now(), timeout, bar, next_drawing: DRAWING_INTERVAL }
    }

    pub fn update(&mut self, progress: &Progress) -> ControlFlow<()> {
        IS_SEARCHING.store(true, Relaxed);
        let elapsed = self.start.elapsed();
        if elapsed >= self.next_drawing {
            self.next_drawing = elapsed + DRAWING_INTERVAL;
            let Progress { size, lower_bound, .. } = progress;
            self.bar.set_message(format!(
                "best {size}, lower bound {lower_bound}; Ctrl-C keeps the best"
            ));
            self.bar.set_position(elapsed.as_millis() as u64);
        }
        if elapsed >= self.timeout || IS_INTERRUPTED.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// Says whether Ctrl-C ended the search. If not, a later one abandons the outputs.
    pub fn finish(self) -> bool {
        self.bar.finish_and_clear();
        let is_interrupted = IS_INTERRUPTED.load(Relaxed);
        IS_SEARCHING.store(is_interrupted, Relaxed);
        is_interrupted
    }
}

fn on_ctrl_c() {
    IS_INTERRUPTED.store(true, Relaxed);
    std::thread::sleep(GRACE);
    if !IS_SEARCHING.load(Relaxed) {
        _ = writeln!(io::stderr(), "error: interrupted before a plan was written");
        std::process::exit(INTERRUPTED_CODE);
    }
}
