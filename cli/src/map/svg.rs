//! A map as a picture: each region in rows, with a colour for each owner.

use super::report::Among;
use super::{Extent, HeapMap, Tally};
use std::collections::HashSet;
use std::fmt::{self, Formatter};

const LEFT: u64 = 136;
const ROW_WIDTH: u64 = 768;
const WIDTH: u64 = LEFT + ROW_WIDTH + 24;
const HEADING: u64 = 64;
const ROW_HEIGHT: u64 = 22;
const ROW_PITCH: u64 = 26;
const KEY_PITCH: u64 = 20;
/// The heap takes at most so many rows, and part of one more for each region.
const ROWS: u64 = 16;
const OWNERS_IN_KEY: usize = 32;

/// Okabe and Ito's colours, which most colour-blind readers can tell apart. Later owners repeat them.
const COLOURS: [&str; 8] =
    ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#999999"];
const HOLE: &str = "#f4f4f4";

const STYLE: &str = "text{font:12px 'DejaVu Sans',Helvetica,Arial,sans-serif;fill:#222}\
.heading{font-size:17px;font-weight:bold}\
.address{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace;text-anchor:end}\
.b{stroke:#24384a;stroke-width:.5}.new{fill:#111;pointer-events:none}";

fn colour(owner: Option<u64>) -> &'static str {
    owner.map_or(HOLE, |owner| COLOURS[(owner % COLOURS.len() as u64) as usize])
}

pub(super) struct Picture<'a>(pub(super) &'a HeapMap);

impl fmt::Display for Picture<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let HeapMap { now, before, appeared } = self.0;
        let row_bytes = Tally::of(now.extents()).bytes.div_ceil(ROWS).next_power_of_two();
        let rows_of = |region: &Vec<Extent>| Tally::of(region.iter()).bytes.div_ceil(row_bytes);
        let owners = now.by_owner();
        let key_top = HEADING + now.regions.iter().map(rows_of).sum::<u64>() * ROW_PITCH + 12;
        let height = key_top + (owners.len().min(OWNERS_IN_KEY) as u64 + 2) * KEY_PITCH + 8;

        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">
<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>
<text class="heading" x="{LEFT}" y="28">{}</text>
<text x="{LEFT}" y="50">The largest hole has {} bytes. A row is {row_bytes} bytes.</text>"##,
            Among(Tally::of(now.blocks()), "block"),
            now.holes().map(|hole| hole.size).max().unwrap_or(0),
        )?;
        let (is_new, mut top) = (HashSet::from_iter(appeared), HEADING);
        for region in &now.regions {
            Rows { start: region[0].address, row_bytes, top }.draw(f, region, &is_new)?;
            top += rows_of(region) * ROW_PITCH;
        }

        let mut tops = (key_top..).step_by(KEY_PITCH as usize);
        let mut key = |fill: &str, (down, high): (u64, u64), text: fmt::Arguments<'_>| {
            let y = tops.next().unwrap_or(key_top);
            write!(f, r#"<rect class="b" x="{LEFT}" y="{}" width="14" "#, y + down)?;
            write!(f, r#"height="{high}" fill="{fill}"/>"#)?;
            writeln!(f, r#"<text x="{}" y="{}">{text}</text>"#, LEFT + 22, y + 11)
        };
        for (&owner, &tally) in owners.iter().take(OWNERS_IN_KEY) {
            let blocks = Among(tally, "block");
            key(colour(Some(owner)), (0, 14), format_args!("Owner {owner}: {blocks}"))?;
        }
        key(HOLE, (0, 14), format_args!("Free: {}", Among(Tally::of(now.holes()), "hole")))?;
        if before.is_some() {
            let blocks = Among(Tally::of(appeared.iter()), "block");
            key("#111", (5, 4), format_args!("New since the earlier dump: {blocks}"))?;
        }
        writeln!(f, "</svg>")
    }
}

/// Where a region lies in the picture.
struct Rows {
    start: u64,
    row_bytes: u64,
    top: u64,
}

impl Rows {
    fn x(&self, offset_in_row: u64) -> f64 {
        LEFT as f64 + offset_in_row as f64 / self.row_bytes as f64 * ROW_WIDTH as f64
    }

    fn draw(
        &self,
        f: &mut Formatter<'_>,
        region: &[Extent],
        is_new: &HashSet<&Extent>,
    ) -> fmt::Result {
        // Where the last rectangle ended, in pixels. What is hidden behind it is left out, so that
        // the file stays small however many blocks there are.
        let mut drawn = 0.0;
        for extent in region {
            let mut offset = extent.address - self.start;
            let end = offset + extent.size;
            while offset < end {
                let (y, from) =
                    (self.top + offset / self.row_bytes * ROW_PITCH, offset % self.row_bytes);
                if from == 0 {
                    let (x, address) = (LEFT - 8, self.start + offset);
                    writeln!(
                        f,
                        r#"<text class="address" x="{x}" y="{}">{address:#x}</text>"#,
                        y + 15
                    )?;
                    drawn = 0.0;
                }
                let len = (end - offset).min(self.row_bytes - from);
                let (left, right) = (self.x(from).max(drawn), self.x(from + len));
                if right > drawn {
                    // A hole is never widened, so that it hides no block.
                    let width = (right - left).max(if extent.owner.is_some() { 1.0 } else { 0.0 });
                    piece(f, extent, (left, y), width, is_new.contains(extent))?;
                    drawn = left + width;
                }
                offset += len;
            }
        }
        Ok(())
    }
}

/// The part of `extent` that lies in one row.
fn piece(
    f: &mut Formatter<'_>,
    extent: &Extent,
    (x, y): (f64, u64),
    width: f64,
    is_new: bool,
) -> fmt::Result {
    let Extent { address, size, owner } = *extent;
    let (place, fill) = (format!(r#"x="{x:.1}" width="{width:.1}""#), colour(owner));
    let whose = owner.map_or("free".into(), |owner| format!("owner {owner}"));
    // An outline would hide the colour of a narrow block.
    let class = if width >= 3.0 { r#" class="b""# } else { "" };
    write!(f, r#"<rect{class} {place} y="{y}" height="{ROW_HEIGHT}" fill="{fill}">"#)?;
    writeln!(f, "<title>{address:#x}: {size} bytes, {whose}</title></rect>")?;
    if is_new {
        writeln!(f, r#"<rect class="new" {place} y="{}" height="4"/>"#, y + ROW_HEIGHT - 4)?;
    }
    Ok(())
}
