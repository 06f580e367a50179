//! The little statistics that analyses share.

/// The value below which `fraction` of `values` lie, interpolated linearly between neighbours as
/// NumPy does by default. Reorders `values`.
pub(crate) fn quantile(values: &mut [i64], fraction: f64) -> Option<f64> {
    let position = fraction * values.len().checked_sub(1)? as f64;
    let (_, &mut below, above) = values.select_nth_unstable(position as usize);
    let above = above.iter().copied().min().unwrap_or(below);
    Some(below as f64 + (above as f64 - below as f64) * position.fract())
}

pub(crate) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(quantile(&mut [40, 10, 30, 20], 0.5), Some(25.0));
        assert_eq!(quantile(&mut (0..=20).rev().collect::<Vec<_>>(), 0.95), Some(19.0));
        assert_eq!(quantile(&mut [7], 0.95), Some(7.0));
        assert_eq!(quantile(&mut [], 0.5), None);
    }
}
