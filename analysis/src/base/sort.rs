//! A sort for rows that are nearly in order.

/// What `sort_by_key` does, with each key read from its table once. The standard library's way to that does not gain
/// from runs that are in order already.
pub(crate) fn sort_by_column<T: Copy, K: Ord>(items: &mut [T], key: impl Fn(T) -> K) {
    let mut keyed = Vec::from_iter(items.iter().map(|&item| (key(item), item)));
    keyed.sort_by(|one, other| one.0.cmp(&other.0));
    items.iter_mut().zip(keyed).for_each(|(place, (_, item))| *place = item);
}
