//! CSV made from a command's JSON, so that both have the same exact figures under the same names.

use anyhow::Result;
use kernscope_analysis::printable;
use serde_json::Value;

/// A text that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn spreadsheet_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{}", printable(text)) } else { printable(text) }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet_text(text),
        other => other.to_string(),
    }
}

/// Every scalar under `value`, with its dotted path.
fn flatten(path: &str, value: &Value, fields: &mut Vec<(String, String)>) {
    let child = |key: &dyn std::fmt::Display| if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
    match value {
        Value::Object(members) => members.iter().for_each(|(key, member)| flatten(&child(key), member, fields)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| flatten(&child(&index), item, fields)),
        scalar => fields.push((path.to_owned(), cell(scalar))),
    }
}

fn fields_of(value: &Value) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    flatten("", value, &mut fields);
    fields
}

/// A line for each item of the list named `rows`; without one, a line for each field of `document`.
pub(super) fn render(document: &Value, rows: Option<&str>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if let Some(rows) = rows.and_then(|field| document[field].as_array()) {
        let rows: Vec<_> = rows.iter().map(fields_of).collect();
        let mut headers: Vec<&str> = Vec::new();
        for (header, _) in rows.iter().flatten() {
            if !headers.contains(&header.as_str()) {
                headers.push(header);
            }
        }
        if !headers.is_empty() {
            writer.write_record(&headers)?;
        }
        for row in &rows {
            let value =
                |&header: &&str| row.iter().find(|(field, _)| field == header).map_or("", |(_, value)| value.as_str());
            writer.write_record(headers.iter().map(value))?;
        }
    } else {
        writer.write_record(["field", "value"])?;
        fields_of(document).iter().try_for_each(|(field, value)| writer.write_record([field, value]))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A table that is not a command's JSON, such as the data of a figure.
pub fn csv_table(headers: &[String], rows: impl Iterator<Item = Vec<Value>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(headers)?;
    for row in rows {
        writer.write_record(row.iter().map(cell))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
