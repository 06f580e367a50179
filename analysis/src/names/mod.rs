//! What can be told from a name, and how to show one.

mod class;
mod cpp;
mod short;

pub use class::KernelClass;
pub(crate) use class::is_communication;
pub(crate) use cpp::family;
pub use short::short_names;

/// Text from a trace with whatever could steer a terminal or reorder a line spelled out, as in
/// `\u{1b}`.
pub fn printable(text: &str) -> String {
    let steers = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if steers(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// Whether a PyTorch operator is a node of the backward graph: `MmBackward0` and its wrappers.
pub(crate) fn is_backward_operator(name: &str) -> bool {
    name.starts_with("autograd::engine::evaluate_function")
        || name == "torch::autograd::AccumulateGrad"
        || name.trim_end_matches(|letter: char| letter.is_ascii_digit()).ends_with("Backward")
}
