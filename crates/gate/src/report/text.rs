//! The report for a terminal, and as Markdown.

use groundfloor_core::text::printable;

use super::tables::{self, Table};
use super::{MARK, Report};
use crate::{Failure, Row};

/// A terminal shows this many characters of a request or a reply. The other forms show them whole.
const EXCERPT: usize = 300;

fn shown_tables(report: &Report) -> impl Iterator<Item = Table> {
    let all = [tables::failures(report), tables::cost(report), tables::thresholds(report), tables::accuracy(report)];
    all.into_iter().filter(|table| !table.rows.is_empty())
}

/// Accuracy comes last, where the eye lands.
pub fn terminal(report: &Report, most_failures: usize) -> String {
    let rows = report.runs.last().into_iter().flat_map(|system| &system.suites).flat_map(|suite| &suite.cases);
    let failed: Vec<(&Row, &Failure)> = rows.filter_map(|row| Some((*row, row.failure.as_ref()?))).collect();
    let mut blocks: Vec<String> = failed.iter().take(most_failures).map(|(row, why)| failed_case(row, why)).collect();
    if most_failures > 0 && failed.len() > most_failures {
        blocks.push(format!("{} more failed; --failures N or --html FILE shows them.\n", failed.len() - most_failures));
    }
    blocks.extend(shown_tables(report).map(|table| aligned(&table)));
    blocks.extend(report.cautions().iter().map(|caution| printable(caution) + "\n"));
    blocks.join("\n")
}

fn failed_case(row: &Row, failure: &Failure) -> String {
    let excerpt = |text: &str| {
        let cut = text.char_indices().nth(EXCERPT).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]));
        cut.lines().map(printable).collect::<Vec<_>>().join("\n            ")
    };
    format!(
        "FAILED {} ({}): {}\n  request   {}\n  expected  {}\n  actual    {}\n",
        printable(&row.id),
        failure.kind.label(),
        excerpt(&failure.detail),
        excerpt(&row.request),
        excerpt(&row.expected),
        excerpt(&row.actual),
    )
}

fn aligned(table: &Table) -> String {
    let rows: Vec<Vec<String>> =
        std::iter::once(&table.head).chain(&table.rows).map(|row| row.iter().map(|c| printable(c)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..table.head.len()).map(width).collect();
    let pad = |(column, cell): (usize, &String)| {
        let width = widths[column];
        if column < table.name_columns { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") }
    };
    let lines: String = rows.iter().map(|row| row.iter().enumerate().map(pad).collect::<String>() + "\n").collect();
    format!("{}\n{lines}", table.title)
}

pub fn markdown(report: &Report) -> String {
    let mut blocks = vec![format!("<!-- {MARK} -->\n")];
    let tables: Vec<Table> = shown_tables(report).collect();
    for table in tables.iter().rev() {
        let line = |row: &[String]| format!("| {} |\n", row.iter().map(|c| inert(c)).collect::<Vec<_>>().join(" | "));
        let rule = "|---".repeat(table.name_columns) + &"|--:".repeat(table.head.len() - table.name_columns);
        let rows: String = table.rows.iter().map(|row| line(row)).collect();
        blocks.push(format!("### {}\n\n{}{rule}|\n{rows}", table.title, line(&table.head)));
    }
    blocks.extend(report.cautions().iter().map(|caution| inert(caution) + "\n"));
    blocks.join("\n")
}

/// Text that Markdown shows as it is.
fn inert(text: &str) -> String {
    let escape = |c: char| if "\\`*[]<>|&~".contains(c) { format!("\\{c}") } else { c.to_string() };
    printable(text).chars().map(escape).collect()
}
