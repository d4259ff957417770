//! Histograms and scatter plots.

use zscore_tests::Db;
use zscore_tests::samples::{SHAPES, Sample, seeded};

const OUTLIER_COLOR: &str = "#D55E00";

fn assert_fits(chart: &str) {
    let width = |line: &str| line.chars().map(|c| if c > '\u{2E80}' { 2 } else { 1 }).sum::<usize>();
    assert!(chart.lines().all(|line| width(line) <= 78), "{chart}");
}

/// How many outliers a chart draws, not counting the one in its key.
fn outlier_marks(svg: &str) -> usize {
    let document = roxmltree::Document::parse(svg).unwrap();
    assert_eq!(document.root_element().tag_name().namespace(), Some("http://www.w3.org/2000/svg"));
    document.descendants().filter(|node| node.attribute("fill") == Some(OUTLIER_COLOR)).count().saturating_sub(1)
}

#[test]
fn awkward_data_draws_and_its_outliers_show() {
    let mut db = Db::create();
    for case in 0..SHAPES * 4 {
        Sample::load(&mut db, &mut seeded(case), case, [1, 2, 9, 300][(case / SHAPES) as usize]);
        let sql = "SELECT count(*) > 0 AND min(n) > 0 FROM zscore_outliers('t', '{x}') o, zscore_profile('t', '{x}') WHERE o.worst_score <> 'NaN'";
        let has_outliers = db.text(sql) == "t";
        for call in ["histogram('t', 'x'", "plot('t', 'id', 'x'", "plot('t', 'x', 'id', '{x}'"] {
            let text = db.text(&format!("SELECT zscore_{call})"));
            assert_fits(&text);
            assert_eq!(text.matches('X').count() > 1, has_outliers, "{text}");
            assert_eq!(
                outlier_marks(&db.text(&format!("SELECT zscore_{call}, format => 'svg')"))) > 0,
                has_outliers,
                "{text}"
            );
        }
    }
}

#[test]
fn one_huge_value_does_not_flatten_the_rest() {
    let mut db = Db::create();
    for rows in [7, 5000] {
        db.run(&format!("CREATE OR REPLACE VIEW t AS SELECT n, CASE n WHEN 3 THEN 1e8 ELSE 100 + n * 7 % 20 END AS x FROM generate_series(1, {rows}) n"));
        for method in ["zscore", "modified_zscore"] {
            for (call, marks) in [("histogram('t', 'x'", &['#'][..]), ("plot('t', 'n', 'x'", &['.', 'o', '#'])] {
                let chart = db.text(&format!("SELECT zscore_{call}, method => '{method}')"));
                let used = chart
                    .lines()
                    .filter_map(|line| line.split_once(['|', '+']))
                    .filter(|(_, cells)| cells.contains(marks));
                assert!(used.count() >= 5 && chart.contains("100000000"), "{chart}");
            }
        }
    }
}

#[test]
fn an_svg_is_bounded_and_keeps_each_lone_outlier() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT n, hashint4(n) / 2e9 + (n % 50000 = 0)::int * 4.5 AS x FROM generate_series(1, 500000) n");
    let svg = db.text("SELECT zscore_plot('t', 'n', 'x', method => 'modified_zscore', format => 'svg')");
    assert!(svg.len() < 1_000_000, "{} bytes", svg.len());
    assert_eq!(outlier_marks(&svg), 10);
    for words in ["x by n in t", "500000 rows, 10 outliers", "high bound", "ordinary"] {
        assert!(svg.contains(words), "no {words:?}");
    }
    assert_eq!(
        outlier_marks(&db.text(
            "SELECT zscore_plot('t', 'n', 'x', method => 'modified_zscore', hide_outliers => true, format => 'svg')"
        )),
        0
    );
}

#[test]
fn dates_and_times_are_labelled_as_such() {
    let mut db = Db::create();
    for (x, label) in [
        ("date '2026-01-01' + n", "2026-02"),
        ("date '1900-01-01' + n * 400", "1960-01"),
        ("timestamp '2026-01-01' + n * interval '10 min'", "01-01 12:00"),
        ("timestamptz '2026-01-01' + n * interval '2 h'", "2026-01-05"),
        ("time '08:00' + n * interval '1 min'", "09:00"),
        (
            "CASE n WHEN 1 THEN 'infinity' WHEN 2 THEN '0001-01-01' ELSE date '2026-01-01' + n END",
            "left to 0001-01-01, right to Infinity",
        ),
    ] {
        db.run(&format!("DROP VIEW IF EXISTS \"温度の表\"; CREATE VIEW \"温度の表\" AS SELECT {x} AS \"{}\", n % 9 AS y FROM generate_series(1, 100) n", "温".repeat(21)));
        let chart = db.text(&format!("SELECT zscore_plot('温度の表', '{}', 'y')", "温".repeat(21)));
        assert!(chart.contains(label), "{chart}");
        assert_fits(&chart);
    }
}

#[test]
fn no_values_is_said_in_words() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT NULL::int AS x");
    for call in ["histogram('t', 'x')", "plot('t', 'x', 'x')", "histogram('t', 'x', 'SVG')"] {
        let chart = db.text(&format!("SELECT zscore_{call}"));
        assert!(chart.contains("1 row, 1 NULL or NaN") && chart.contains("no finite values"), "{chart}");
    }
}
