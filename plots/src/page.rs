//! The printed size of a figure.

use std::str::FromStr;

/// Drawing coordinates are whole tenths of a point.
pub(crate) const PT: i32 = 10;

const POINTS_PER_INCH: f64 = 72.0;

/// The width of a figure in print, and the size of its smallest text. Height follows from the content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Page {
    pub(crate) width: i32,
    pub(crate) font: i32,
}

impl Page {
    /// One column of a two-column paper: 3.3 in, with 7 pt text.
    pub const SINGLE: Self = Self { width: 2376, font: 7 * PT };
    /// Both columns: 7 in, with 8 pt text.
    pub const DOUBLE: Self = Self { width: 5040, font: 8 * PT };
    /// A slide: 12 in, with 16 pt text.
    pub const SLIDE: Self = Self { width: 8640, font: 16 * PT };

    /// Whether it takes more room than `other`.
    pub fn is_wider_than(self, other: Self) -> bool {
        self.width > other.width
    }

    /// The distance from one line of text to the next.
    pub(crate) fn line(self) -> i32 {
        self.em(1.25)
    }

    /// A length in units of the text size, so that a layout keeps its proportions on a slide.
    pub(crate) fn em(self, count: f64) -> i32 {
        (f64::from(self.font) * count).round() as i32
    }

    /// The left and right ends of what may be drawn.
    pub(crate) fn margins(self) -> (i32, i32) {
        (self.em(0.3), self.width - self.em(0.3))
    }
}

impl FromStr for Page {
    type Err = String;

    /// Reads `single`, `double`, `slide`, or a length in `in`, `cm`, `mm` or `pt`.
    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "single" => return Ok(Self::SINGLE),
            "double" => return Ok(Self::DOUBLE),
            "slide" => return Ok(Self::SLIDE),
            _ => {}
        }
        let inches = [("in", 1.0), ("cm", 2.54), ("mm", 25.4), ("pt", POINTS_PER_INCH)]
            .into_iter()
            .find_map(|(unit, per_inch)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? / per_inch))
            .ok_or("expected single, double, slide, or a length such as 3.3in, 8.4cm, 84mm or 240pt")?;
        if !(2.0..=20.0).contains(&inches) {
            return Err("a figure is between 2in and 20in wide".into());
        }
        let font = if inches < 5.0 { Self::SINGLE.font } else { Self::DOUBLE.font };
        Ok(Self { width: (inches * POINTS_PER_INCH * f64::from(PT)).round() as i32, font })
    }
}
