//! The report as one page that needs no other file.

use std::collections::BTreeSet;

use bellbound::output::counted;

use super::plots::Plots;
use super::summary::Summary;
use super::tables::{self, CROSSED, Rows};
use crate::sweep::options::Study;
use crate::sweep::quantity::{Quantity, Style};

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A study's heading, and what to look for in it.
fn introduce(study: Study) -> (&'static str, &'static str) {
    match study {
        Study::Bandwidth => (
            "The kernel estimator, as the bandwidth falls",
            "The bandwidth and distance bounds fall in proportion to b, so long as the sample \
             still covers every query. The repaired bound holds but does not fall. The printed \
             one is not a guarantee, and the counterexamples cross it.",
        ),
        Study::SampleSize => (
            "The kernel estimator, as the sample grows",
            "At one bandwidth, more rows bring coverage and a narrower envelope and cells. The \
             error stops falling at the kernel's own bias, and the bandwidth bound never moves.",
        ),
        Study::Grid => (
            "A known model, as the grid's step falls",
            "The scheme is first order where V is smooth, and slower where it is not. The solver's \
             distance from the scheme's own solution is another, and far smaller, matter.",
        ),
        Study::Learning => (
            "Learning from trajectories, as the grid's step falls",
            "Theorem 5 says that the paper's learner converges as the step falls. Where its \
             hypotheses hold, every sweep is checked against conditions (9) and (10), and \
             to_scheme against the floor. It promises nothing under sensor noise.",
        ),
    }
}

struct Page<'a> {
    html: String,
    summaries: &'a [Summary<'a>],
    quantities: BTreeSet<Quantity>,
}

impl Page<'_> {
    fn element(&mut self, tag: &str, attributes: &str, text: &str) {
        self.html += &format!("<{tag}{attributes}>{}</{tag}>\n", escape(text));
    }

    fn table(&mut self, rows: &Rows) {
        self.html += "<div class=\"table\"><table>\n";
        for (index, row) in rows.iter().enumerate() {
            self.html += if row[0] == "order" { "<tr class=\"order\">" } else { "<tr>" };
            for cell in row {
                let quantity = self.quantities.iter().find(|quantity| quantity.name() == cell);
                let title = quantity.map(|q| format!(" title=\"{}\"", escape(q.meaning())));
                match self.summaries.iter().find(|s| s.series.to_string() == *cell) {
                    _ if index == 0 => self.element("th", &title.unwrap_or_default(), cell),
                    Some(linked) => {
                        let (target, text) = (escape(&linked.series.slug()), escape(cell));
                        self.html += &format!("<td><a href=\"#{target}\">{text}</a></td>");
                    }
                    None => self.element("td", class(cell.ends_with(CROSSED)), cell),
                }
            }
            self.html += "</tr>\n";
        }
        self.html += "</table></div>\n";
    }

    fn series(&mut self, summary: &Summary<'_>, plots: &[String]) {
        let series = summary.series;
        let anchor = format!(" id=\"{}\"", escape(&series.slug()));
        self.element("h3", &anchor, &format!("{}, {}", series.system, series.variant));
        self.element("p", " class=\"caption\"", &summary.caption());
        self.html.extend(plots.iter().map(|plot| plot.trim()));
        self.table(&tables::results(summary));
        tables::gaps(summary).inspect(|gaps| self.table(gaps));
        for note in summary.notes() {
            self.element("p", class(note.starts_with(CROSSED)), &note);
        }
    }
}

fn class(crossed: bool) -> &'static str {
    if crossed { " class=\"crossed\"" } else { "" }
}

/// The whole page. `sound` says that no proven bound was crossed.
pub fn page(summaries: &[Summary<'_>], plots: &Plots, sound: bool) -> String {
    let settings = summaries.iter().map(|summary| summary.series.setting());
    let mut quantities: BTreeSet<_> = summaries.iter().flat_map(Summary::quantities).collect();
    quantities.extend(settings);
    quantities.retain(|quantity| quantity.style() != Style::Timing);
    let html = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Bellbound convergence study</title>\n<style>\n{}</style>\n",
        include_str!("style.css")
    );
    let mut page = Page { html, summaries, quantities: quantities.clone() };
    page.element("h1", "", "Bellbound convergence study");
    let cases = counted(summaries.iter().map(|summary| summary.measurements.len()).sum(), "case");
    match sound {
        true => {
            let verdict = format!("No proven bound was crossed, in {cases}.");
            page.element("p", " class=\"verdict\"", &verdict);
        }
        false => {
            page.element("p", " class=\"verdict failed\"", "FAILED: a proven bound was crossed.")
        }
    }
    page.html.extend(plots.overview.as_deref());
    for (heading, rows) in
        [("Bounds", tables::bounds(summaries)), ("Orders", tables::orders(summaries))]
    {
        if rows.len() > 1 {
            page.element("h2", "", heading);
            page.table(&rows);
        }
    }
    let mut study = None;
    for (summary, plots) in summaries.iter().zip(&plots.of_series) {
        if study.replace(summary.series.study) != study {
            let (heading, words) = introduce(summary.series.study);
            page.element("h2", "", heading);
            page.element("p", "", words);
        }
        page.series(summary, plots);
    }
    page.element("h2", "", "Reading the tables");
    let key = "An order is a fitted power of the first column. ± is a standard deviation over the \
               seeds, and the bars of a plot run from the least to the greatest. - stands where \
               some seed has no such number, and ! marks a limit that was crossed.";
    page.element("p", "", key);
    page.html += "<dl>\n";
    for quantity in quantities {
        page.element("dt", "", quantity.name());
        page.element("dd", "", quantity.meaning());
    }
    page.html + "</dl>\n</html>\n"
}
