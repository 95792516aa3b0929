//! Results, as a Markdown table or as tab-separated ratios.

use std::process::ExitCode;
use std::{env, fmt};

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Ours,
    Peer,
    /// Needs an operating system: shown for scale, and never the best peer.
    Hosted,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    pub class: Class,
}

impl Column {
    pub const fn new(name: &'static str, class: Class) -> Self {
        Self { name, class }
    }
}

#[derive(Clone, Copy)]
pub enum Cell {
    Value(f64),
    /// This many allocations failed, so there is no figure.
    Failed(u64),
}

impl Cell {
    fn value(self) -> Option<f64> {
        match self {
            Self::Value(value) => Some(value),
            Self::Failed(_) => None,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => write!(f, "{value:.2}"),
            Self::Failed(count) => write!(f, "FAILED({count})"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Better {
    Lower,
    Higher,
}

pub struct Report {
    unit: &'static str,
    better: Better,
    digits: i32,
    columns: Vec<Column>,
    rows: Vec<(String, Vec<Cell>)>,
}

impl Report {
    pub fn new(unit: &'static str, better: Better, columns: Vec<Column>) -> Self {
        Self { unit, better, digits: 2, columns, rows: Vec::new() }
    }

    /// Gives the table this many significant digits, and not two.
    pub fn with_digits(self, digits: i32) -> Self {
        Self { digits, ..self }
    }

    pub fn push(&mut self, name: String, cells: Vec<Cell>) {
        assert_eq!(cells.len(), self.columns.len());
        self.rows.push((name, cells));
    }

    /// Prints the form that the command line asks for. Any failed allocation fails the run.
    pub fn finish(self) -> ExitCode {
        if env::args().any(|argument| argument == "--ratios") {
            self.print_ratios();
        } else {
            self.print_table();
        }
        if self.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    /// Whether no allocation failed. Names those that did on standard error.
    pub fn passed(&self) -> bool {
        let mut passed = true;
        for (name, cells) in &self.rows {
            for (column, cell) in self.columns.iter().zip(cells) {
                if let Cell::Failed(count) = cell {
                    eprintln!("{}: {count} allocations failed in {name}", column.name);
                    passed = false;
                }
            }
        }
        passed
    }

    /// The geometric mean of the ratios, if every row has one.
    pub fn mean_ratio(&self) -> Option<f64> {
        let sum: Option<f64> =
            self.rows.iter().map(|(_, cells)| self.ratio(cells).map(f64::ln)).sum();
        sum.map(|sum| (sum / self.rows.len() as f64).exp())
    }

    pub fn print_ratios(&self) {
        for (name, cells) in &self.rows {
            let peer = self.best_peer(cells);
            println!(
                "{name}\t{}\t{}\t{}\t{}",
                or_dash(self.ours(cells)),
                or_dash(peer.map(|peer| peer.0)),
                or_dash(peer.map(|peer| Cell::Value(peer.1))),
                format_ratio(self.ratio(cells)),
            );
        }
    }

    fn print_table(&self) {
        let has = |class| self.columns.iter().any(|column| column.class == class);
        let direction = match self.better {
            Better::Lower => "lower",
            Better::Higher => "higher",
        };
        let mut header = vec![format!("{} ({direction} is better)", self.unit)];
        header.extend(self.columns.iter().map(|column| match column.class {
            Class::Hosted => format!("{} †", column.name),
            _ => column.name.to_owned(),
        }));
        header.extend(has(Class::Ours).then(|| self.title_of_ratio()));
        println!("| {} |", header.join(" | "));
        println!("|---|{}", "--:|".repeat(header.len() - 1));

        for (name, cells) in &self.rows {
            let mut line: Vec<_> = cells.iter().map(|cell| self.rounded(*cell)).collect();
            let ratio = self.ratio(cells).map(|ratio| self.rounded(Cell::Value(ratio)));
            line.extend(has(Class::Ours).then(|| or_dash(ratio)));
            println!("| {name} | {} |", line.join(" | "));
        }
        if has(Class::Hosted) {
            println!("\n† Hosted reference, not in the same class: left out of the ratio.");
        }
        if let Some(mean) = self.mean_ratio() {
            println!("\nGeometric mean of the ratios: {mean:.3}");
        }
    }

    fn title_of_ratio(&self) -> String {
        let peers: Vec<_> = self.columns.iter().filter(|it| it.class == Class::Peer).collect();
        match peers[..] {
            [only] => format!("over {}", only.name),
            _ => "over the best peer".to_owned(),
        }
    }

    /// A figure without the digits that differ from run to run.
    fn rounded(&self, cell: Cell) -> String {
        let Some(value) = cell.value().filter(|&value| value > 0.0) else {
            return cell.to_string();
        };
        let decimals = self.digits - 1 - value.log10().floor() as i32;
        let unit = 10_f64.powi(-decimals);
        format!("{:.*}", decimals.max(0) as usize, (value / unit).round() * unit)
    }

    fn ours(&self, cells: &[Cell]) -> Option<Cell> {
        let index = self.columns.iter().position(|column| column.class == Class::Ours)?;
        Some(cells[index])
    }

    fn best_peer(&self, cells: &[Cell]) -> Option<(&'static str, f64)> {
        let peers = (self.columns.iter().zip(cells))
            .filter(|(column, _)| column.class == Class::Peer)
            .filter_map(|(column, cell)| Some((column.name, cell.value()?)));
        match self.better {
            Better::Lower => peers.min_by(|a, b| a.1.total_cmp(&b.1)),
            Better::Higher => peers.max_by(|a, b| a.1.total_cmp(&b.1)),
        }
    }

    fn ratio(&self, cells: &[Cell]) -> Option<f64> {
        Some(self.ours(cells)?.value()? / self.best_peer(cells)?.1)
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn format_ratio(ratio: Option<f64>) -> String {
    or_dash(ratio.map(|ratio| format!("{ratio:.3}")))
}
