//! The launcher's own file, which its samplers share.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use kernscope_recording::{Closed, Event, Frame, Settings, now_ns, opening_bytes};

pub struct Journal(Mutex<State>);

enum State {
    Open(File),
    Failed(io::Error),
    Closed,
}

impl Journal {
    pub fn open(mut file: File, settings: &Settings) -> io::Result<Self> {
        file.write_all(&opening_bytes(settings, true, now_ns()))?;
        Ok(Self(Mutex::new(State::Open(file))))
    }

    /// After a failure nothing more is written; `close` reports it.
    pub fn write<'a>(&self, event: impl Into<Event<'a>>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(&event.into());
    }

    pub fn close(&self) -> io::Result<()> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.write(&Closed { time_ns: now_ns() }.into());
        match std::mem::replace(&mut *state, State::Closed) {
            State::Failed(error) => Err(error),
            State::Open(_) | State::Closed => Ok(()),
        }
    }
}

impl State {
    fn write(&mut self, event: &Event) {
        let mut frame = Frame::new();
        frame.push(event);
        if let Self::Open(file) = self
            && let Err(error) = file.write_all(frame.seal())
        {
            *self = Self::Failed(error);
        }
    }
}
