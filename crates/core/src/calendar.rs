//! A small model cannot count days, so it is shown the days around today.

use std::sync::LazyLock;

use jiff::ToSpan;
use jiff::civil::Date;
use regex::{Captures, Regex};

use crate::model::Model;
use crate::request::Request;
use crate::words::words;
use crate::{Error, Message, phrases};

/// The dates of a conversation that are each put to the model, as what may be today's.
const MOST_CLOCKS: usize = 3;

/// The text on each side of a date that says what it is the date of.
const CONTEXT_BYTES: usize = 60;

/// How the months begin in English, German, Dutch, French, Spanish, Portuguese, Italian, Polish, Turkish and Russian.
const MONTHS: [&str; 12] = [
    "jan ene gen sty oca янв",
    "feb fév fev lut şub фев",
    "mar mär maa мар",
    "apr avr abr kwi nis апр",
    "may mai mei mag maj мая",
    "jun juin giu cze haz июн",
    "jul juil lug lip tem июл",
    "aug aoû ago sie ağu авг",
    "sep set wrz eyl сен",
    "oct okt out ott paź eki окт",
    "nov lis kas ноя",
    "dec dez déc dic gru ara дек",
];

/// The year first or last, with the month as a number or a name.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"([0-9]{4})\s?[-/.年년]\s?([0-9]{1,2})\s?[-/.月월]\s?([0-9]{1,2})",
        r"\b([0-9]{1,2})[./]([0-9]{1,2})[./]([0-9]{4})",
        r"\b([0-9]{1,2})\pL{0,2}\.?[ -](?:\pL{2} )?(\pL{3,})\.?,?[ -](?:\pL{2} )?([0-9]{4})",
        r"(\pL{3,})\.? ([0-9]{1,2})\pL{0,2},? ([0-9]{4})",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// Each date in the text, with where it stands.
pub fn dates(text: &str) -> impl Iterator<Item = (Date, std::ops::Range<usize>)> {
    DATE.captures_iter(text).filter_map(|found| Some((read(&found)?, found.get(0)?.range())))
}

fn read(found: &Captures) -> Option<Date> {
    let (_, [first, second, third]) = found.extract();
    let date = |year: &str, month: &str, day: &str| {
        let lower = month.to_lowercase();
        let named = MONTHS.iter().position(|names| names.split(' ').any(|name| lower.starts_with(name)));
        let month = named.map(|at| at as i8 + 1).or(month.parse().ok())?;
        Date::new(year.parse().ok()?, month, day.parse().ok()?).ok()
    };
    date(third, second, first).filter(|_| third.len() == 4).or_else(|| match third.len() {
        4 => date(third, first, second),
        _ => date(first, second, third),
    })
}

/// Whether a schema speaks of dates, by a `format`, a key or a description.
pub fn may_hold_a_date(schema: &str) -> bool {
    words(schema).iter().any(|word| ["date", "datetime", "yyyy"].contains(&word.as_str()))
}

/// The days around the date that the conversation says it is, or else around this machine's.
pub fn for_request(request: &Request, model: Model) -> Result<String, Error> {
    let spoken =
        request.messages.iter().rev().filter(|message| matches!(message, Message::System(_) | Message::User(_)));
    let stated = spoken.flat_map(|message| dates(message.text()).map(move |(date, span)| (date, span, message.text())));
    for (date, span, text) in stated.take(MOST_CLOCKS) {
        let start = text.ceil_char_boundary(span.start.saturating_sub(CONTEXT_BYTES));
        let context = &text[start..text.floor_char_boundary(span.end + CONTEXT_BYTES)];
        if date == request.today {
            break;
        }
        let [clock, event] = model.aside().pick(&phrases::kind_of_date(context, &text[span]), phrases::DATE_KINDS)?;
        if clock > event {
            return Ok(around(date));
        }
    }
    Ok(around(request.today))
}

fn around(today: Date) -> String {
    let line = |offset: i32| {
        let day = today.saturating_add(offset.days());
        let name = day.strftime("%A");
        let label = match offset {
            ..-1 => format!("last {name}"),
            -1 => format!("yesterday, {name}"),
            0 => format!("today, {name}"),
            1 => format!("tomorrow, {name}"),
            2..7 => format!("this {name}"),
            7 => format!("next {name}, in a week"),
            _ => "in two weeks".into(),
        };
        format!("\n{label}: {day}")
    };
    format!("Calendar:{}", (-7..=7).chain([14]).map(line).collect::<String>())
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_date_is_read_as_people_write_it() {
        let written = [
            "2027-03-14T10:00",
            "Sunday 14 March 2027, 09:15",
            "March 14th, 2027",
            "14. März 2027",
            "14 de marzo de 2027",
            "14.03.2027",
            "3/14/2027",
            "今日は2027年3月14日です",
        ];
        for text in written {
            assert_eq!(dates(text).map(|(date, _)| date).collect::<Vec<_>>(), [date(2027, 3, 14)], "{text}");
        }
        assert_eq!(dates("2027-13-40, 14 things 2027, version 1.2.3").count(), 0);
    }

    #[test]
    fn the_calendar_crosses_the_end_of_a_year() {
        let calendar = around(date(2027, 1, 4));
        for line in ["last Thursday: 2026-12-31", "yesterday, Sunday: 2027-01-03", "this Friday: 2027-01-08"] {
            assert!(calendar.lines().any(|found| found == line), "{calendar}");
        }
    }
}
