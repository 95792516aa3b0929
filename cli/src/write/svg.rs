//! The plan as a picture: time across, addresses up.

use crate::entry::Entry;
use crate::options::Overlaps;
use crate::planned::Planned;
use crate::report::{Bytes, shortened};
use crate::tflite::Split;
use std::collections::HashMap;
use std::fmt::{self, Formatter};
use tensorheap::arena::Memory;
use tensorheap::plan::Overlap;

const WIDTH: f64 = 1200.0;
const LEFT: f64 = 84.0;
const RIGHT: f64 = WIDTH - 24.0;
const HEADING: f64 = 64.0;
/// The room above a panel for its caption, and below it for its axis.
const ABOVE: f64 = 36.0;
const BELOW: f64 = 44.0;
/// The part of that room above in which strips have their numbers.
const STRIP_TAB: f64 = 14.0;
/// The width of a character in a label.
const CHARACTER: f64 = 6.7;

const STYLE: &str = "text{font:12px 'DejaVu Sans',Helvetica,Arial,sans-serif;fill:#222}\
.heading{font-size:17px;font-weight:bold}.middle{text-anchor:middle}.end{text-anchor:end}\
.label{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace;text-anchor:middle}\
.label,line{pointer-events:none}.grid{stroke:#e4e4e4}.frame{fill:none;stroke:#777}\
.b{stroke:#24384a}.b:hover{fill:#ffe14d}.c0{fill:#a6cbe8}.c1{fill:#7fb2d9}.c2{fill:#b5ddd0}.c3{fill:#c9c7ea}\
.live{fill:#f7ae6b}.peak{stroke:#c2410c;stroke-width:1.5;stroke-dasharray:5 3}.peak-text{fill:#c2410c}\
.limit{stroke:#b91c1c;stroke-width:1.5}.bound{stroke:#222;stroke-dasharray:2 3}";
/// For the bytes that an output shares with its input.
const SHARED_STYLE: &str = r##"fill="#7c3aed" fill-opacity="0.35""##;

pub(super) struct Picture<'a>(pub(super) &'a Planned<'a>);

/// Text as XML content. Characters that XML cannot hold become U+FFFD.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => f.write_str("\u{fffd}"),
            _ => c.fmt(f),
        })
    }
}

impl fmt::Display for Picture<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let planned = self.0;
        let mut times: Vec<_> = planned
            .entries
            .iter()
            .flat_map(|entry| [entry.lifetime.start, entry.lifetime.end])
            .collect();
        times.sort_unstable();
        times.dedup();

        // A capacity far above the arena would squash the picture, and a model's counts more than it shows.
        let capacity = planned
            .capacity
            .filter(|&capacity| capacity / 2 <= planned.size && planned.runtime.is_none());
        let size = planned.size.max(capacity.unwrap_or(0));
        let main = Panel {
            planned,
            times: &times,
            memory: Memory::Main,
            size,
            top: HEADING + ABOVE,
            height: 560.0,
        };
        let fast = Panel {
            memory: Memory::Fast,
            size: planned.fast_size,
            top: main.bottom() + BELOW + ABOVE,
            height: 220.0,
            ..main
        };
        let height = if fast.size > 0 { fast.bottom() } else { main.bottom() } + BELOW;

        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">"#
        )?;
        writeln!(f, r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>"##)?;
        let (count, proof) =
            (planned.entries.len(), if planned.is_optimal() { ", optimal" } else { "" });
        writeln!(
            f,
            r#"<text class="heading" x="{LEFT}" y="28">{count} buffers in {}{proof}</text>"#,
            Bytes(planned.size)
        )?;
        if let Some(kernels) =
            planned.runtime.as_ref().and_then(|runtime| runtime.rewrite.overlapped_for)
        {
            writeln!(
                f,
                r#"<text class="end" x="{RIGHT}" y="28">for {kernels} kernels only</text>"#
            )?;
        }
        write!(f, r#"<text x="{LEFT}" y="50">Lower bound: {} bytes"#, planned.lower_bound)?;
        f.write_str(if planned.is_optimal() { "." } else { " (dotted)." })?;
        if let Some(capacity) = capacity {
            write!(f, " Capacity: {capacity} bytes (red).")?;
        }
        if !overlaps(planned).is_empty() {
            f.write_str(" Purple: an output overwrites its input.")?;
        }
        let split = planned.runtime.as_ref().and_then(|runtime| runtime.changes.split.as_ref());
        if split.is_some() {
            f.write_str(" Numbered bands are strips.")?;
        }
        writeln!(
            f,
            " Orange buffers are live at the peak. Hover over a buffer for its name.</text>"
        )?;

        split.into_iter().try_for_each(|split| main.draw_strips(f, split))?;
        main.draw(f)?;

        if !planned.is_optimal() {
            main.level(f, "bound", planned.lower_bound)?;
        }
        if let Some(capacity) = capacity {
            main.level(f, "limit", capacity)?;
        }
        main.mark_peak(f)?;
        if fast.size > 0 {
            writeln!(
                f,
                r#"<text x="{LEFT}" y="{}">Fast memory: {}</text>"#,
                fast.top - 8.0,
                Bytes(fast.size)
            )?;
            fast.draw(f)?;
        }
        writeln!(f, "</svg>")
    }
}

/// The overlaps in which a kernel may write over its input. A model without any has only copies.
fn overlaps<'p>(planned: &'p Planned<'_>) -> &'p [Overlap] {
    let is_portable =
        planned.runtime.as_ref().is_some_and(|it| it.options.overlaps == Overlaps::Off);
    if is_portable { &[] } else { &planned.sharing.overlaps }
}

/// For a model's tensor, its index, as in `#12 `.
fn index_prefix(entry: &Entry) -> String {
    if entry.name.is_empty() { String::new() } else { format!("#{} ", entry.id) }
}

/// The picture of one memory.
#[derive(Clone, Copy)]
struct Panel<'a> {
    planned: &'a Planned<'a>,
    /// The times at which anything starts or ends. They are drawn evenly apart.
    times: &'a [i64],
    memory: Memory,
    size: u64,
    top: f64,
    height: f64,
}

impl Panel<'_> {
    fn bottom(&self) -> f64 {
        self.top + self.height
    }

    fn column(&self) -> f64 {
        (RIGHT - LEFT) / self.times.len().saturating_sub(1).max(1) as f64
    }

    fn x(&self, time: i64) -> f64 {
        LEFT + self.column() * self.times.partition_point(|&other| other < time) as f64
    }

    fn y(&self, address: u64) -> f64 {
        self.bottom() - self.height * address as f64 / self.size.max(1) as f64
    }

    fn level(&self, f: &mut Formatter<'_>, class: &str, address: u64) -> fmt::Result {
        let y = self.y(address);
        writeln!(f, r#"<line class="{class}" x1="{LEFT}" x2="{RIGHT}" y1="{y:.2}" y2="{y:.2}"/>"#)
    }

    fn draw(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.draw_axes(f)?;
        let entries = self.planned.entries.iter().enumerate().filter(|(_, entry)| {
            entry.memory == self.memory && entry.size > 0 && !entry.lifetime.is_empty()
        });
        // The labels come last, since buffers may overlap.
        entries.clone().try_for_each(|(index, entry)| self.draw_entry(f, index, entry))?;
        self.draw_overlaps(f)?;
        entries.clone().try_for_each(|(_, entry)| self.draw_label(f, entry))?;
        let Self { top, height, .. } = self;
        writeln!(
            f,
            r#"<rect class="frame" x="{LEFT}" y="{top}" width="{}" height="{height}"/>"#,
            RIGHT - LEFT
        )
    }

    /// Draws a band behind the steps of each strip, with its number above it.
    fn draw_strips(&self, f: &mut Formatter<'_>, split: &Split) -> fmt::Result {
        let (top, height) = (self.top - STRIP_TAB, self.height + STRIP_TAB);
        for stage in &split.stages {
            let ((first, last), count) = (stage.operators.clone().into_inner(), stage.strips.len());
            for (number, steps) in (1..).zip(&stage.strips) {
                let (x, width) = (self.x(steps.start), self.x(steps.end) - self.x(steps.start));
                let fill = if number % 2 == 1 { "#fdf3d0" } else { "#f3e2a6" };
                write!(
                    f,
                    r#"<rect class="strip" fill="{fill}" x="{x:.2}" y="{top}" width="{width:.2}" height="{height}">"#
                )?;
                writeln!(
                    f,
                    "<title>strip {number} of {count}, operators {first} to {last}</title></rect>"
                )?;
                if width >= 2.0 * CHARACTER {
                    let (x, y) = (x + width / 2.0, self.top - 3.0);
                    writeln!(f, r#"<text class="label" x="{x:.1}" y="{y}">{number}</text>"#)?;
                }
            }
        }
        Ok(())
    }

    /// Shades the bytes that an output and its input both hold, in the step that they share.
    fn draw_overlaps(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for overlap in overlaps(self.planned) {
            let [input, output] =
                [overlap.input, overlap.output].map(|index| &self.planned.entries[index]);
            let [read, written] = [input, output].map(|entry| entry.offset.unwrap_or(0));
            let (start, end) = (read.max(written), (read + input.size).min(written + output.size));
            if start >= end || input.memory != self.memory || output.memory != self.memory {
                continue;
            }
            let (x, y) = (self.x(output.lifetime.start), self.y(end));
            let (width, height) = (self.x(input.lifetime.end) - x, self.y(start) - y);
            write!(
                f,
                r#"<rect class="shared" {SHARED_STYLE} x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}">"#
            )?;
            let (input, output) = (Text(input.label()), Text(output.label()));
            writeln!(
                f,
                "<title>{output}&#10;overwrites {} bytes of&#10;{input}</title></rect>",
                end - start
            )?;
        }
        Ok(())
    }

    /// For a model whose subgraphs have steps of their own: the operator that each step runs.
    fn operator_labels(&self) -> Option<HashMap<i64, String>> {
        let model = self.planned.model().filter(|model| model.planned_callee().is_some())?;
        let positions = self.planned.timeline()?.positions(&model.contents);
        let mut labels = HashMap::new();
        for (step, position) in positions {
            labels
                .entry(step)
                .or_insert_with(|| format!("{}:{}", position.subgraph, position.index));
        }
        Some(labels)
    }

    fn draw_axes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let step = (self.size / (self.height / 50.0) as u64).max(1).next_power_of_two();
        let units = [(50, "PiB"), (40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        let (shift, unit) =
            units.into_iter().find(|(shift, _)| step >> shift > 0).unwrap_or((0, "B"));
        for address in (0..=self.size / step).map(|count| count * step) {
            self.level(f, "grid", address)?;
            let (x, y) = (LEFT - 6.0, self.y(address) + 4.0);
            writeln!(
                f,
                r#"<text class="end" x="{x}" y="{y:.1}">{} {unit}</text>"#,
                address >> shift
            )?;
        }

        let longest = [self.times.first(), self.times.last()]
            .into_iter()
            .flatten()
            .map(|time| time.to_string().len())
            .max();
        let operators = self.operator_labels();
        let caption = if operators.is_some() { "subgraph:operator" } else { "step" };
        let room = 8.0 * longest.unwrap_or(1) as f64 + 28.0;
        for &time in self.times.iter().step_by((room / self.column()).ceil().max(1.0) as usize) {
            let (x, y) = (self.x(time), self.bottom());
            let label = operators.as_ref().map_or_else(
                || time.to_string(),
                |labels| labels.get(&time).cloned().unwrap_or_default(),
            );
            writeln!(
                f,
                r#"<path class="frame" d="M{x:.1} {y}v5"/><text class="middle" x="{x:.1}" y="{}">{label}</text>"#,
                y + 18.0
            )?;
        }
        writeln!(
            f,
            r#"<text class="middle" x="{}" y="{}">{caption}</text>"#,
            (LEFT + RIGHT) / 2.0,
            self.bottom() + 36.0
        )
    }

    /// The left, top, width and height of an entry. Even the smallest can be seen and pointed at.
    fn rectangle(&self, entry: &Entry) -> [f64; 4] {
        let offset = entry.offset.unwrap_or(0);
        let (x, bottom) = (self.x(entry.lifetime.start), self.y(offset));
        let width = (self.x(entry.lifetime.end) - x).max(0.5);
        let height = (bottom - self.y(offset + entry.size)).max(1.0);
        [x, bottom - height, width, height]
    }

    fn draw_entry(&self, f: &mut Formatter<'_>, index: usize, entry: &Entry) -> fmt::Result {
        let (offset, size, steps) = (entry.offset.unwrap_or(0), entry.size, &entry.lifetime);
        let [x, y, width, height] = self.rectangle(entry);
        let stroke = (width.min(height) / 12.0).min(0.7);
        let is_live = self.planned.peak.live.binary_search(&index).is_ok();
        let colour = if is_live { "live" } else { ["c0", "c1", "c2", "c3"][index % 4] };
        write!(
            f,
            r#"<rect class="b {colour}" x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}" stroke-width="{stroke:.2}">"#
        )?;
        let id = index_prefix(entry);
        write!(f, "<title>{}{}&#10;{size} bytes at {offset}", Text(&id), Text(entry.label()))?;
        writeln!(f, "&#10;steps {} to {}</title></rect>", steps.start, steps.end - 1)
    }

    fn draw_label(&self, f: &mut Formatter<'_>, entry: &Entry) -> fmt::Result {
        let ([x, y, width, height], id) = (self.rectangle(entry), index_prefix(entry));

        // Write the label along the longer side, if it does not fit across.
        let room = |length: f64| ((length - 4.0) / CHARACTER) as usize;
        let characters = entry.label().chars().count();
        let is_turned = height > width && room(width) < id.len() + characters;
        let (length, thickness) = if is_turned { (height, width) } else { (width, height) };
        // A model's names are too alike to be told by a few letters, and it has indices.
        let least = characters.min(if id.is_empty() { 6 } else { 16 });
        let label = match room(length) {
            _ if thickness < 12.0 => return Ok(()),
            room if room >= id.len() + least => {
                format!("{id}{}", shortened(entry.label(), (room - id.len()).min(48)))
            }
            room if room >= id.trim().len() && !id.is_empty() => id.trim().into(),
            _ => return Ok(()),
        };
        let (x, y, turn) =
            (x + width / 2.0, y + height / 2.0, if is_turned { " rotate(-90)" } else { "" });
        writeln!(
            f,
            r#"<text class="label" transform="translate({x:.1} {y:.1}){turn}" y="4">{}</text>"#,
            Text(&label)
        )
    }

    fn mark_peak(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.planned.peak.live.is_empty() {
            return Ok(());
        }
        let (step, bytes) = (self.planned.peak.step, self.planned.peak.bytes);
        let x = self.x(step) + self.column() / 2.0;
        writeln!(
            f,
            r#"<line class="peak" x1="{x:.2}" x2="{x:.2}" y1="{}" y2="{}"/>"#,
            self.top - STRIP_TAB - 16.0,
            self.bottom()
        )?;
        let (class, x) = if x > WIDTH / 2.0 { (" end", x - 6.0) } else { ("", x + 6.0) };
        writeln!(
            f,
            r#"<text class="peak-text{class}" x="{x:.1}" y="{}">peak: {bytes} bytes live at step {step}</text>"#,
            self.top - STRIP_TAB - 4.0
        )
    }
}
