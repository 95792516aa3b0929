//! Files of buffer lifetimes, and the order in which to replay them.

use std::path::Path;

use tensorheap::plan::Buffer;

/// Reads the plain CSV that the public benchmarks use, with the columns `lower`, `upper` and `size`.
/// The `tensorheap` command reads the other forms.
pub fn read(path: &Path) -> Result<Vec<Buffer>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let mut lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let header: Vec<_> = lines.next().ok_or("the file is empty")?.0.split(',').collect();
    let column = |name| {
        let column = header.iter().position(|title| title.trim().eq_ignore_ascii_case(name));
        column.ok_or(format!("there is no column `{name}`"))
    };
    if let Some(name) = ["alignment", "offset", "gaps"].into_iter().find(|&n| column(n).is_ok()) {
        return Err(format!("the benchmarks do not read the column `{name}`"));
    }
    let columns = [column("lower")?, column("upper")?, column("size")?];
    let rows = lines.filter(|(line, _)| !line.trim().is_empty());
    rows.map(|(line, number)| {
        let [lower, upper, size] = columns.map(|column| {
            let value = line.split(',').nth(column).and_then(|field| field.trim().parse().ok());
            value.ok_or_else(|| format!("line {number}: `{}` is no whole number", header[column]))
        });
        Ok(Buffer::new(lower?..upper?, size?))
    })
    .collect()
}

/// The birth (`true`) or death of a buffer, with its index and size.
pub type Moment = (bool, usize, usize);

/// The births and deaths of the buffers that take space, in order. Within a step, deaths come first.
pub fn moments(buffers: &[Buffer]) -> Vec<Moment> {
    let mut timed = Vec::new();
    for (index, buffer) in buffers.iter().enumerate() {
        let (steps, size) = (buffer.lifetime(), buffer.size() as usize);
        if size > 0 && !steps.is_empty() {
            timed.extend([(steps.start, (true, index, size)), (steps.end, (false, index, size))]);
        }
    }
    timed.sort_unstable();
    timed.into_iter().map(|(_, moment)| moment).collect()
}
