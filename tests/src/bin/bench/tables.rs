//! The benchmark's data. A table is made when a case first names it.

const NORMAL: &str = "100 + 15 * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())";

/// Like a real table: heavy tails, NULLs, long decimals, tied times, and a few large groups among many small ones.
const MESSY: &str = "
    CASE WHEN random() < 0.85 THEN (500 / (1.0001 - random()) ^ 0.7)::bigint END AS cents,
    (random() * 1e6)::int::numeric / (1 + id % 977) AS ratio, -ln(1 - random()) * interval '40 s' AS wait,
    md5((3000 ^ random())::int::text)::uuid AS customer, timestamptz '2025-01-01' + id / 5 * interval '3 min' AS at";

/// The columns of `year_10m`, beside `id` and `at`.
pub const MEASURES: [&str; 6] = ["m0", "m1", "m2", "m3", "m4", "m5"];
pub const CATEGORIES: [&str; 6] = ["c0", "c1", "c2", "c3", "c4", "c5"];
pub const LABELS: [&str; 6] = ["l0", "l1", "l2", "l3", "l4", "l5"];

/// The rows of 2025, with an index on their time. Categories have 3 to 18 values, and labels a million.
fn year(name: &'static str, rows: u32) -> (&'static str, String) {
    let measures = MEASURES.map(|column| format!("random() * 100 AS {column}"));
    let categories =
        (1..).zip(CATEGORIES).map(|(n, column)| format!("chr(97 + (random() * {})::int) AS {column}", 3 * n - 1));
    let labels = LABELS.map(|column| format!("to_hex((random() * 1e6)::int) AS {column}"));
    let columns = measures.into_iter().chain(categories).chain(labels).collect::<Vec<_>>().join(", ");
    let definition = format!(
        "CREATE TABLE {name} AS
         SELECT id, timestamptz '2025-01-01' + id * (interval '8760 hours' / {rows}) AS at, {columns}
         FROM generate_series(0, {rows} - 1) id;
         ALTER TABLE {name} ADD PRIMARY KEY (id); CREATE INDEX ON {name} (at)"
    );
    (name, definition)
}

/// `id` is indexed, so an ordered window needs no sort that would hide the function's own cost.
fn table(name: &'static str, rows: u32, columns: &str) -> (&'static str, String) {
    let definition = format!(
        "CREATE TABLE {name} AS SELECT id, (random() * 999.999 - 0.499)::int AS g, {columns} FROM generate_series(1, {rows}) id;
         CREATE INDEX ON {name} (id)"
    );
    (name, definition)
}

/// A reading every 10 minutes from each of 500 sensors, with no index.
fn sensors(name: &'static str, rows: u32, order: &str) -> (&'static str, String) {
    let definition = format!(
        "CREATE TABLE {name} AS
         SELECT id % 500 AS sensor, 'sensor ' || id % 500 AS name, (random() * 20000)::int AS of_20000,
                (random() * 250000)::int AS of_250000, timestamptz '2025-01-01' + id * interval '1.2 s' AS at, {NORMAL} AS x
         FROM generate_series(1, {rows}) id {order}"
    );
    (name, definition)
}

pub fn definitions() -> Vec<(&'static str, String)> {
    let normal = format!("{NORMAL} AS x");
    vec![
        table("floats", 1_000_000, &normal),
        sensors("sensors", 1_000_000, ""),
        sensors("sensors_shuffled", 1_000_000, "ORDER BY hashint4(id)"),
        sensors("sensors_10m", 10_000_000, ""),
        sensors("sensors_10m_shuffled", 10_000_000, "ORDER BY hashint4(id)"),
        table("floats_20k", 20_000, &normal),
        table("floats_10m", 10_000_000, &normal),
        table("floats_100", 100, &normal),
        table(
            "wide",
            1_000_000,
            &format!("{normal}, 'customer ' || id % 1000 AS name, repeat(md5(id::text), 6) AS note"),
        ),
        table("many_groups", 1_000_000, &format!("{normal}, (random() * 250000)::int AS account")),
        table("ten_columns", 1_000_000, &(0..10).map(|n| format!("{normal}{n}")).collect::<Vec<_>>().join(", ")),
        table("events_10m", 10_000_000, &format!("{normal}, timestamptz '2025-01-01' + id * interval '3 s' AS at")),
        table("events", 1_000_000, &format!("{normal}, timestamptz '2025-01-01' + id * interval '30 s' AS at")),
        table(
            "outcomes",
            1_000_000,
            "random() < 0.1 AS failed, (random() < 0.1)::int AS retries,
             timestamptz '2025-01-01' + id * interval '30 s' AS at",
        ),
        table(
            "baselines",
            1_000_000,
            &format!("{normal}, ROW('zscore', 50, {NORMAL}, 1 + random())::zscore_baseline AS b"),
        ),
        year("year_10m", 10_000_000),
        table("numerics", 1_000_000, &format!("({NORMAL})::numeric(12, 2) AS x")),
        table("mostly_zero", 1_000_000, "CASE WHEN random() < 0.9 THEN 0 ELSE (random() * 20)::int END AS x"),
        table("messy_3k", 3_000, MESSY),
        table("messy_700k", 700_000, MESSY),
        table("sorted", 1_000_000, "id + random() AS x"),
    ]
}
