//! Chooses and loads this process's libcupti.

use std::path::PathBuf;

use cupti_sys::{Cupti, locate};
use kernscope_recording::Settings;

/// The one that the user named, else the one already mapped, else the first installed one that
/// loads. It is never unloaded.
pub fn load(settings: &Settings) -> Result<(PathBuf, &'static Cupti), String> {
    let candidates = match settings.cupti.clone().or_else(locate::mapped) {
        Some(path) => vec![path],
        None => locate::installed(&std::env::args_os().next().unwrap_or_default()),
    };
    let mut first_failure = None;
    for path in candidates {
        // SAFETY: the user or the file's name and place say that it is a libcupti, and the driver
        // is present, since it is our caller.
        match unsafe { Cupti::open(&path) } {
            Ok(cupti) => return Ok((path, Box::leak(Box::new(cupti)))),
            Err(error) => first_failure.get_or_insert(error.to_string()),
        };
    }
    Err(first_failure.unwrap_or_else(|| "none was found".to_owned()))
}
