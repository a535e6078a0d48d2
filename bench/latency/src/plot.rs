//! HDR logs and a percentile plot, under `target/bench`.

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use plotters::prelude::*;
use std::error::Error;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

type Named<'a> = (String, &'a Histogram<u64>);

const COLOURS: [RGBColor; 4] =
    [RGBColor(120, 120, 120), RGBColor(230, 159, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];
/// The horizontal axis counts nines: 3 is the 99.9th percentile.
const NINES: f64 = 3.0;

pub fn save(name: &str, latencies: &[Named]) {
    let dir = tickweir_bench::root().join("target/bench");
    fs::create_dir_all(&dir).unwrap();
    write_log(&dir.join(format!("{name}.hlog")), latencies).unwrap();
    draw(&dir.join(format!("{name}.svg")), latencies).unwrap();
}

fn write_log(path: &Path, latencies: &[Named]) -> Result<(), Box<dyn Error>> {
    let (mut file, mut serializer) = (File::create(path)?, V2DeflateSerializer::new());
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("nanoseconds")
        .begin_log_with(&mut file, &mut serializer)?;
    for (name, histogram) in latencies {
        log.write_histogram(histogram, Duration::ZERO, Duration::ZERO, Tag::new(name))
            .map_err(|error| format!("{error:?}"))?;
    }
    Ok(())
}

fn draw(path: &Path, latencies: &[Named]) -> Result<(), Box<dyn Error>> {
    let micros = |histogram: &Histogram<u64>, nines: f64| {
        histogram.value_at_quantile(1.0 - 0.1_f64.powf(nines)) as f64 / 1e3
    };
    let highest =
        latencies.iter().map(|(_, histogram)| micros(histogram, NINES)).fold(1.0, f64::max);
    let area = SVGBackend::new(path, (720, 360)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart =
        (ChartBuilder::on(&area).margin(16).x_label_area_size(40).y_label_area_size(56))
            .build_cartesian_2d(0.0..NINES, (0.1..1.2 * highest).log_scale())?;
    (chart
        .configure_mesh()
        .x_labels(4)
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 14)))
    .x_label_formatter(&|nines| format!("p{}", (1e3 - 1e3 * 0.1_f64.powf(*nines)).round() / 10.0))
    .y_desc("round trip, µs")
    .draw()?;
    for ((name, histogram), colour) in latencies.iter().zip(COLOURS) {
        let points = (1..=100)
            .map(|step| f64::from(step) * NINES / 100.0)
            .map(|nines| (nines, micros(histogram, nines)));
        let style = colour.stroke_width(2);
        (chart.draw_series(LineSeries::new(points, style))?.label(name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 14))
        .draw()?;
    Ok(area.present()?)
}
