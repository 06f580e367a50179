//! Lines pinned to the bottom of the terminal.
//!
//! The rows above are made the terminal's scrolling region. The program thus keeps the real
//! terminal, and its output, progress bars included, scrolls on as if the screen were shorter.

use std::io::{self, Write};

use console::{Term, truncate_str};

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Lets the whole screen scroll again, and erases what is below the cursor.
const RELEASE: &str = "\x1b7\x1b[r\x1b8\x1b[J";
/// One row down in the same column, scrolling at the bottom.
const INDEX: &str = "\x1bD";

pub struct Panel {
    terminal: Term,
    /// What is reserved: the terminal's size at the time, and how many of its rows.
    reserved: Option<((u16, u16), usize)>,
}

impl Panel {
    /// `None` unless standard error is a terminal that can do this.
    pub fn open() -> Option<Self> {
        let terminal = Term::stderr();
        terminal.size_checked().filter(|_| std::env::var_os("TERM").is_some_and(|name| name != "dumb"))?;
        kernscope_launcher::reset_terminal_on_suspend();
        Some(Self { terminal, reserved: None })
    }

    /// `lines` is given the width. At most half of the screen is used.
    pub fn draw(&mut self, lines: impl FnOnce(usize) -> Vec<String>) {
        if kernscope_launcher::was_suspended() {
            self.reserved = None;
        }
        let size = self.terminal.size();
        let (rows, width) = (usize::from(size.0), usize::from(size.1));
        let lines = lines(width);
        // It never shrinks, or the program's output would jump about.
        let height = lines.len().max(self.reserved.map_or(0, |(_, height)| height)).min(rows / 2);
        if height == 0 || is_in_background() {
            return;
        }
        let mut text = String::new();
        if self.reserved.replace((size, height)) != Some((size, height)) {
            let (make_room, last_row) = (INDEX.repeat(height), rows - height);
            text = format!("{RELEASE}{make_room}\x1b[{height}A{SAVE_CURSOR}\x1b[1;{last_row}r{RESTORE_CURSOR}");
        }
        text += SAVE_CURSOR;
        for (row, index) in (rows - height + 1..).zip(0..height) {
            let line = truncate_str(lines.get(index).map_or("", String::as_str), width, "…");
            text += &format!("\x1b[{row};1H\x1b[0m\x1b[2K{line}");
        }
        text += RESTORE_CURSOR;
        // In one write, so that the program cannot print while the cursor is down here.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        if self.reserved.is_some() {
            let _ = io::stderr().write_all(RELEASE.as_bytes());
        }
    }
}

/// After `bg` or `&`, the screen is the shell's.
fn is_in_background() -> bool {
    // SAFETY: both calls take plain values and change nothing.
    let (foreground, ours) = unsafe { (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp()) };
    foreground > 0 && foreground != ours
}
