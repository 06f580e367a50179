//! Lays a page out as part of the HTML report. Text from a trace never becomes markup.

use kernscope_analysis::printable;

use super::page::{Block, Cell, Page, Table};

const NAME_CHARS: usize = 56;
/// These two bound the size of the report. Rows come with the most important first.
const MOST_ROWS: usize = 1000;
const MOST_TABLE_BYTES: usize = 700_000;
/// A shorter table is read at a glance, and gets no filter.
const FEWEST_ROWS_TO_FILTER: usize = 10;

pub fn escape_html(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Lays out `page`, leaving out the facts that `known` has too.
pub fn html(page: &Page, known: &Page) -> String {
    let is_new = |fact: &&(String, String)| {
        !known.blocks.iter().any(|block| matches!(block, Block::Facts(facts) if facts.contains(fact)))
    };
    let fact =
        |(label, value): &(String, String)| format!("<dt>{}</dt><dd>{}</dd>", escape_html(label), escape_html(value));
    let block = |block: &Block| match block {
        Block::Heading(text) => format!("<h3>{}</h3>\n", escape_html(text)),
        Block::Paragraph(text) => format!("<p>{}</p>\n", escape_html(text)),
        Block::Facts(facts) => match facts.iter().filter(is_new).map(fact).collect::<String>() {
            none if none.is_empty() => none,
            facts => format!("<dl class=\"facts\">{facts}</dl>\n"),
        },
        Block::Table(rows) => table(rows),
    };
    page.blocks.iter().map(block).collect()
}

/// What a figure such as `1.500 ms` sorts by: its first number, scaled by the unit after it.
fn magnitude(figure: &str) -> Option<f64> {
    let figure = figure.trim_start_matches(['<', '>']).replace(',', "");
    let digits =
        figure.find(|letter: char| !letter.is_ascii_digit() && !"+-.".contains(letter)).unwrap_or(figure.len());
    let unit = figure[digits..].split_whitespace().next().unwrap_or_default();
    let ladders: [(f64, &[&str]); 3] = [
        (1000.0, &["ns", "µs", "ms", "s"]),
        (1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]),
        (1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]),
    ];
    let scale = |(step, units): (f64, &[&str])| Some(step.powi(units.iter().position(|known| *known == unit)? as i32));
    Some(figure[..digits].parse::<f64>().ok()? * ladders.into_iter().find_map(scale).unwrap_or(1.0))
}

fn cell(cell: &Cell, shown: &str) -> String {
    let text = escape_html(shown);
    match cell {
        Cell::Name(name) if name != shown => {
            format!("<td><details><summary>{text}</summary><code>{}</code></details></td>", escape_html(name))
        }
        Cell::Figure(figure) => {
            let value = figure.as_deref().and_then(magnitude).map(|value| format!(" data-value=\"{value}\""));
            format!("<td class=\"number\"{}>{text}</td>", value.unwrap_or_default())
        }
        _ => format!("<td>{text}</td>"),
    }
}

fn table(whole: &Table) -> String {
    let rows = whole.rows.iter().take(MOST_ROWS).cloned().collect();
    let table = Table { headers: whole.headers.clone(), rows, dispensable: Vec::new() };
    let columns: Vec<_> = (0..table.headers.len()).map(|index| table.column(index, NAME_CHARS)).collect();
    let mut head = String::new();
    for column in &columns {
        let class = if column.is_figure { " class=\"number\"" } else { "" };
        head += &format!("<th{class}><button>{}</button></th>", escape_html(&column.header));
    }
    let (mut body, mut shown) = (String::new(), 0);
    while shown < table.rows.len() && body.len() < MOST_TABLE_BYTES {
        let cells = table.rows[shown].iter().zip(&columns).map(|(value, column)| cell(value, &column.cells[shown]));
        body += &format!("<tr>{}</tr>\n", cells.collect::<String>());
        shown += 1;
    }
    let filter = match shown >= FEWEST_ROWS_TO_FILTER {
        true => "<input type=\"search\" placeholder=\"Filter\" aria-label=\"Filter\"> <output class=\"note\"></output>",
        false => "",
    };
    let cut = match whole.rows.len() {
        all if all > shown => format!("<p class=\"note\">The first {shown} of {all} rows.</p>"),
        _ => String::new(),
    };
    format!(
        "<div class=\"table\">{filter}<div class=\"rows\"><table><thead><tr>{head}</tr></thead>\n\
         <tbody>{body}</tbody></table></div>{cut}</div>\n"
    )
}

#[cfg(test)]
mod tests {
    use kernscope_analysis::units;

    use super::*;

    #[test]
    fn figures_sort_by_size_whatever_their_unit() {
        for spell in [units::duration, units::bytes, units::bandwidth, units::number, units::percent] {
            let sizes = [0.0, 1e-5, 0.5, 999.0, 1500.0, 2e6, 3e9, 4e12].map(|value| magnitude(&spell(value)).unwrap());
            assert!(sizes.is_sorted(), "{sizes:?}");
        }
        assert_eq!(
            [magnitude("1,234,567"), magnitude("-2.000 µs"), magnitude("yes")],
            [Some(1_234_567.0), Some(-2e3), None]
        );
    }
}
