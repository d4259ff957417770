//! TimescaleDB's hypertables, compressed chunks and continuous aggregates give what a plain table gives.

use zscore_tests::{Cluster, Db};

use crate::integrations::recipe;
use crate::same_results;

/// A server in which `subject` is a hypertable.
fn timescaledb() -> (Cluster, Db) {
    let cluster = Cluster::start(&["shared_preload_libraries = timescaledb", "timescaledb.telemetry_level = off"]);
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION timescaledb");
    db.run("CREATE EXTENSION zscore");
    same_results::create_tables(&mut db);
    db.run("SELECT create_hypertable('subject', 'at'); INSERT INTO subject TABLE plain; ANALYZE subject");
    assert!(db.float("SELECT count(*) FROM show_chunks('subject')") > 5.0);
    (cluster, db)
}

fn assert_everything(db: &mut Db) {
    same_results::assert_aggregates(db);
    same_results::assert_windows(db);
    same_results::assert_plan_node(db);
    let plan = db.plan(&same_results::RECENT.replace('#', "subject"));
    assert!(plan.contains("_hyper_1_11_chunk") && !plan.contains("_hyper_1_9_chunk"), "a bound skips chunks: {plan}");
    assert!(db.plan("SELECT * FROM subject_rolling WHERE is_outlier(z)").contains("Early Filter"));
    same_results::assert_reports(db);
    same_results::assert_series(db);
    same_results::assert_checks(db);
    db.run("SELECT zscore_drop_check('plain'), zscore_drop_check('subject')");
    same_results::assert_watches(db);
}

#[test]
fn hypertables_agree() {
    let (_cluster, mut db) = timescaledb();
    assert_everything(&mut db);
}

#[test]
fn compressed_chunks_agree() {
    let (_cluster, mut db) = timescaledb();
    db.run("ALTER TABLE subject SET (timescaledb.compress, timescaledb.compress_segmentby = 'g')");
    let compress =
        "SELECT count(compress_chunk(c)) FROM show_chunks('subject', older_than => timestamptz '2026-03-01Z') c";
    assert!(db.float(compress) > 5.0);
    assert_everything(&mut db);
}

#[test]
fn continuous_aggregates_hold_baselines_and_serve_as_sources() {
    let (_cluster, mut db) = timescaledb();
    let query =
        "SELECT time_bucket('1 day', at) AS day, g, zscore_agg(x) AS baseline, sum(x) AS total FROM # GROUP BY 1, 2";
    db.run(&format!(
        "CREATE MATERIALIZED VIEW subject_daily WITH (timescaledb.continuous, timescaledb.materialized_only = false)
         AS {} WITH NO DATA",
        query.replace('#', "subject")
    ));
    db.run(&format!("CREATE VIEW plain_daily AS {}", query.replace('#', "plain")));
    // The later days are computed as they are read.
    db.run("CALL refresh_continuous_aggregate('subject_daily', NULL, timestamptz '2026-02-10Z')");
    for sql in [
        "SELECT * FROM #_daily ORDER BY day, g",
        "SELECT g, zscore_merge(baseline) FROM #_daily GROUP BY g ORDER BY g",
        "SELECT day, g, modified_zscore(total) OVER (PARTITION BY g) FROM #_daily ORDER BY day, g",
        "SELECT * FROM zscore_profile('#_daily', '{total}')",
        "SELECT worst_score FROM zscore_outliers('#_daily', '{total}', 'zscore')",
        "SELECT * FROM zscore_series('#_daily', 'day', 'sum', 'total', until => '2026-03-20Z')",
    ] {
        same_results::assert_same(&mut db, sql);
    }
    assert_eq!(db.text("SELECT zscore_merge(baseline) FROM subject_daily"), db.text("SELECT zscore_agg(x) FROM plain"));
}

#[test]
fn the_documented_continuous_aggregate_merges() {
    let (_cluster, mut db) = timescaledb();
    db.run("ALTER TABLE subject RENAME TO readings");
    for (old, new) in [("at", "taken_at"), ("g", "sensor"), ("x", "celsius")] {
        db.run(&format!("ALTER TABLE readings RENAME {old} TO {new}"));
    }
    let recipe = recipe("continuous aggregate");
    let (create, merge) = recipe.split_once(';').unwrap();
    db.run(create);
    assert_eq!(
        db.text(merge),
        db.text("SELECT g, zscore_agg(x) FROM plain WHERE at >= '2026-03-02' GROUP BY g ORDER BY g")
    );
}
