//! Draws the ratios in the benchmarks' Markdown tables as an SVG chart.

use std::fmt::Write;

const WIDTH: f64 = 900.0;
const ROW_HEIGHT: usize = 20;
const TOP: usize = 44;
/// Where the labels end, and where a ratio of 1 lies.
const LABELS_END: f64 = 440.0;
const LEVEL: f64 = 740.0;
const PIXELS_PER_DOUBLING: f64 = 40.0;

struct Bar {
    label: String,
    ratio: f64,
    colour: &'static str,
}

/// Has a bar for each row that compares a time with a peer's, on a logarithmic scale.
pub fn draw(tables: &str) -> String {
    let bars: Vec<_> = tables.lines().filter_map(bar).collect();
    let height = TOP + ROW_HEIGHT * bars.len() + 8;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="8" y="18" font-weight="bold">Our time over the peer's: left is faster. Green meets its target, red misses it, grey has none.</text>
"##
    );
    for (ratio, name) in [(1.0 / 64.0, "1/64"), (1.0 / 8.0, "1/8"), (1.0, "1"), (4.0, "4")] {
        let (x, y) = (position(ratio), TOP - 6);
        let _ = writeln!(
            svg,
            r##"<path d="M{x} {TOP}V{height}" stroke="#bbb"/><text x="{x}" y="{y}" text-anchor="middle">{name}</text>"##
        );
    }
    for (row, Bar { label, ratio, colour }) in bars.iter().enumerate() {
        let (top, end) = (TOP + row * ROW_HEIGHT + 3, position(*ratio));
        let (left, right, line) = (end.min(LEVEL), end.max(LEVEL), top + 11);
        let (width, figure) = (right - left, right + 5.0);
        let _ = writeln!(
            svg,
            r#"<text x="{LABELS_END}" y="{line}" text-anchor="end">{label}</text><rect x="{left:.1}" y="{top}" width="{width:.1}" height="14" fill="{colour}"/><text x="{figure:.1}" y="{line}">{ratio:.2}</text>"#
        );
    }
    svg + "</svg>\n"
}

fn position(ratio: f64) -> f64 {
    (LEVEL + ratio.log2() * PIXELS_PER_DOUBLING).clamp(LABELS_END + 10.0, WIDTH - 40.0)
}

fn bar(line: &str) -> Option<Bar> {
    let cells: Vec<_> = line.split('|').map(str::trim).collect();
    let ["", task, ours, peer, ratio, verdict, ""] = cells[..] else { return None };
    let peer = peer.split_once(" (")?.1.strip_suffix(')')?;
    // The rest compare us with a limit, or with ourselves on a smaller job.
    if !ours.ends_with('s') || peer == "limit" || peer.starts_with(char::is_numeric) {
        return None;
    }
    let colour = match verdict {
        "none" => "#888",
        verdict if verdict.ends_with("met") => "#2a7d4f",
        _ => "#c23b32",
    };
    let label = format!("{task} / {peer}").replace('`', "").replace('&', "&amp;");
    Some(Bar { label: label.replace('<', "&lt;"), ratio: ratio.parse().ok()?, colour })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::table::{Figure, Row, Table};

    #[test]
    fn only_times_beside_a_peer_get_a_bar() {
        let [quick, slow] = [2, 8].map(Duration::from_millis);
        let table = Table(vec![
            Row::new("`start`", quick, "peer", slow, Some(0.2)),
            Row::new("size", Figure::Bytes(1), "peer", Figure::Bytes(2), None),
            Row::limited("ready", quick.into(), slow.into()),
        ]);
        let svg = draw(&table.to_string());
        assert_eq!(svg.matches(r#"height="14""#).count(), 1);
        assert!(svg.contains(r#">start / peer</text><rect x="660.0""#) && svg.contains("#c23b32"));
    }
}
