//! The traced program as our child: its signals and its exit status pass through us.
//!
//! It shares our process group and terminal, so Ctrl-C and Ctrl-Z reach it directly.

use std::ffi::{c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::{io, mem, ptr};

/// The signals that would end us but are meant for the program, and that of a full file.
const FORWARDED: [c_int; 10] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGXCPU,
    libc::SIGXFSZ,
    libc::SIGPIPE,
];

/// 0 while there is no program.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// A signal that came while the program was being started.
static EARLY_SIGNAL: AtomicI32 = AtomicI32::new(0);
static SUSPENDED: AtomicBool = AtomicBool::new(false);

pub struct Program {
    pid: libc::pid_t,
}

impl Program {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        for signal in FORWARDED {
            handle_unless_ignored(signal, forward);
        }
        // SAFETY: plain values. The first lets us collect exit statuses even if our parent ignored
        // the signal. The second makes us adopt orphans, whose CPU time would otherwise vanish.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        }
        let pid = command.spawn()?.id().cast_signed();
        PROGRAM.store(pid, Ordering::SeqCst);
        let early = EARLY_SIGNAL.swap(0, Ordering::SeqCst);
        if early != 0 {
            // SAFETY: plain values.
            unsafe { libc::kill(pid, early) };
        }
        Ok(Self { pid })
    }

    /// Waits for the program, and meanwhile buries the orphans that we adopt.
    pub fn wait(self) -> ExitStatus {
        let mut status = 0;
        loop {
            // SAFETY: `status` is writable.
            match unsafe { libc::waitpid(-1, &mut status, 0) } {
                pid if pid == self.pid => break,
                -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => {
                    unreachable!("only this thread waits, and the program is its child")
                }
                _ => {}
            }
        }
        PROGRAM.store(0, Ordering::SeqCst);
        ExitStatus::from_raw(status)
    }
}

/// Ends this process as the program ended: with its exit code, or by its signal, so that a shell
/// loop stops on Ctrl-C.
pub fn exit_like(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else { std::process::exit(status.code().unwrap_or(1)) };
    // SAFETY: plain values. The first keeps our core dump from replacing the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

/// For a view pinned to the bottom of the terminal: on Ctrl-Z, erases it and gives the shell the
/// whole screen back.
pub fn reset_terminal_on_suspend() {
    handle_unless_ignored(libc::SIGTSTP, suspend);
}

/// Whether the terminal has been reset in that way since the last call.
pub fn was_suspended() -> bool {
    SUSPENDED.swap(false, Ordering::SeqCst)
}

/// The program inherits an ignored signal, as `nohup` intends, whereas a handled one is reset.
fn handle_unless_ignored(signal: c_int, handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) {
    // SAFETY: a zeroed `sigaction` is valid, and the handlers make only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_IGN {
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let program = PROGRAM.load(Ordering::SeqCst);
    // SAFETY: the kernel passes a valid `info`; the calls are async-signal-safe and take plain
    // values; `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let is_for_program = if (*info).si_code == libc::SI_KERNEL {
            // The terminal signals the whole group, except that it hangs up on the leader alone.
            program == 0 || signal == libc::SIGHUP && libc::getsid(0) == libc::getpid()
        } else {
            ![libc::getpid(), program].contains(&(*info).si_pid()) || (*info).si_pid() == 0
        };
        match (is_for_program, program) {
            (false, _) => {}
            (true, 0) => EARLY_SIGNAL.store(signal, Ordering::SeqCst),
            (true, _) => _ = libc::kill(program, signal),
        }
        *libc::__errno_location() = errno;
    }
}

extern "C" fn suspend(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // Save the cursor, let the whole screen scroll, restore the cursor, erase what is below it.
    const RESET: &[u8] = b"\x1b7\x1b[r\x1b8\x1b[J";
    forward(libc::SIGTSTP, info, context);
    SUSPENDED.store(true, Ordering::SeqCst);
    // SAFETY: both calls are async-signal-safe, and the length is that of `RESET`.
    unsafe {
        libc::write(libc::STDERR_FILENO, RESET.as_ptr().cast(), RESET.len());
        libc::raise(libc::SIGSTOP);
    }
}
