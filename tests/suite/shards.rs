//! Real shard servers behind postgres_fdw, and what Citus asks of an aggregate.

use zscore_tests::{Cluster, Db};

#[test]
fn baselines_and_filters_run_on_the_shards() {
    let (mut db, shards) = (Db::create(), [Cluster::start(&[]), Cluster::start(&[])]);
    db.run(
        "CREATE EXTENSION postgres_fdw; SET enable_partitionwise_aggregate = on; SET extra_float_digits = -2;
         CREATE TABLE t (shard int, g int, x float8) PARTITION BY LIST (shard)",
    );
    for (number, shard) in shards.iter().enumerate() {
        shard.connect().run("CREATE EXTENSION zscore; CREATE TABLE t (shard int, g int, x float8)");
        db.run(&format!(
            "CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw
                 OPTIONS (host '{}', dbname 'postgres', extensions 'zscore', batch_size '1000');
             CREATE USER MAPPING FOR postgres SERVER s{number};
             CREATE FOREIGN TABLE t{number} PARTITION OF t FOR VALUES IN ({number}) SERVER s{number} OPTIONS (table_name 't')",
            shard.host()
        ));
    }
    db.run(
        "CREATE TABLE local AS SELECT n % 2 AS shard, n % 6 AS g, (hashint4(n) % 100 + (n % 500 = 0)::int * 900)::float8 AS x
                               FROM generate_series(1, 6000) n;
         INSERT INTO t TABLE local; ANALYZE t",
    );
    let baseline = format!("'{}'::zscore_baseline", db.text("SELECT modified_zscore_agg(x) FROM t"));
    for (sql, remote) in [
        (
            "SELECT shard, g, zscore_agg(x), modified_zscore_agg(x) FROM # GROUP BY 1, 2 ORDER BY 1, 2".into(),
            "modified_zscore_agg(x)",
        ),
        ("SELECT zscore_merge(b) FROM (SELECT zscore_agg(x) b FROM # GROUP BY shard) s".into(), "zscore_agg(x)"),
        (format!("SELECT x FROM # WHERE is_outlier(zscore(x, {baseline})) ORDER BY x"), "is_outlier(public.zscore(x, "),
        (format!("SELECT x FROM # WHERE is_outlier(zscore(x, {baseline}), 4, 'high') ORDER BY x"), "is_outlier("),
    ] {
        let sql: String = sql;
        let plan = db.plan(&sql.replace('#', "t"));
        let on_shards = plan.lines().filter(|line| line.contains("Remote SQL") && line.contains(remote)).count();
        assert_eq!(on_shards, 2, "{plan}");
        let result = db.text(&sql.replace('#', "t"));
        assert!(!result.is_empty() && result == db.text(&sql.replace('#', "local")), "{sql}");
    }
    let merged = db.text("SELECT zscore_merge(b) FROM (SELECT zscore_agg(x) b FROM t GROUP BY shard) s");
    assert_eq!(merged, db.text("SELECT zscore_agg(x) FROM local"));
}

#[test]
fn mean_aggregates_can_be_split_as_citus_splits_them() {
    let mut db = Db::create();
    let sql = "SELECT count(*), bool_and(pronargs = 1 AND aggcombinefn <> 0 AND aggtranstype <> 'internal'::regtype)
               FROM pg_aggregate JOIN pg_proc ON oid = aggfnoid WHERE proname IN ('zscore_agg', 'zscore_merge')";
    assert_eq!(db.text(sql), "8|t");

    // Workers run the step function and send its state as text; the coordinator combines and finishes.
    db.run(
        "CREATE AGGREGATE on_worker(int) (STYPE = bytea, SFUNC = zscore_agg_step);
         CREATE AGGREGATE on_coordinator(bytea) (STYPE = bytea, SFUNC = zscore_agg_combine, FINALFUNC = zscore_agg_final)",
    );
    let split = "SELECT on_coordinator(state::bytea)
                 FROM (SELECT (on_worker(n) FILTER (WHERE n % 4 > 0))::text FROM generate_series(1, 99) n GROUP BY n % 4) s(state)";
    assert_eq!(db.text(split), db.text("SELECT zscore_agg(n) FROM generate_series(1, 99) n WHERE n % 4 > 0"));
}
