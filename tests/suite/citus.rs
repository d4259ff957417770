//! A Citus coordinator with two workers gives what one server gives.

use std::path::Path;

use zscore_tests::{Cluster, Db, project_path};

use crate::installation::definitions;
use crate::same_results::{self, assert_same};

/// A coordinator in which `subject` is distributed by `id`.
struct Citus {
    db: Db,
    nodes: [Cluster; 3],
}

fn citus() -> Citus {
    citus_with(&project_path(""))
}

/// With the extension as it was built in the source tree at `project`.
fn citus_with(project: &Path) -> Citus {
    let nodes = [(); 3].map(|()| {
        let node = Cluster::create(&["shared_preload_libraries = citus", "citus.enable_statistics_collection = off"]);
        // A node reaches itself through its own socket, like the others.
        node.configure(&format!("citus.local_hostname = '{}'", node.host()));
        node.configure("citus.node_conninfo = 'sslmode=disable'");
        node.install_from(project);
        node.run("start", &[]);
        node.connect().run("CREATE EXTENSION citus");
        node
    });
    let [coordinator, workers @ ..] = &nodes;
    let mut db = coordinator.connect();
    db.run(&format!("SELECT citus_set_coordinator_host('{}', 5432)", coordinator.host()));
    for worker in workers {
        db.run(&format!("SELECT citus_add_node('{}', 5432)", worker.host()));
    }
    db.run("CREATE EXTENSION zscore");
    same_results::create_tables(&mut db);
    db.run("SELECT create_distributed_table('subject', 'id', shard_count => 4)");
    db.run("INSERT INTO subject TABLE plain; ANALYZE subject");
    assert_eq!(db.text("SELECT count(DISTINCT nodename), count(*) FROM citus_shards"), "2|4");
    Citus { db, nodes }
}

#[test]
fn aggregates_are_split_between_the_workers() {
    let Citus { db, .. } = &mut citus();
    same_results::assert_aggregates(db);
    assert!(db.plan("SELECT zscore_agg(x) FROM subject").contains("worker_partial_agg"));
}

#[test]
fn distributed_baselines_merge() {
    let Citus { db, .. } = &mut citus();
    db.run("CREATE TABLE baselines AS SELECT id % 10 AS part, zscore_agg(x) AS baseline FROM plain GROUP BY 1");
    db.run("SELECT create_distributed_table('baselines', 'part')");
    let merge = "SELECT zscore_merge(baseline) FROM baselines";
    assert_eq!(db.text(merge), db.text("SELECT zscore_agg(x) FROM plain"));
    assert!(db.plan(merge).contains("worker_partial_agg"));
}

#[test]
fn windows_agree_with_the_plan_node_on_and_off() {
    same_results::assert_windows(&mut citus().db);
}

#[test]
fn the_plan_node_reads_a_scan_that_needs_a_subplan() {
    let Citus { db, .. } = &mut citus();
    let sql = "WITH chosen AS MATERIALIZED (SELECT id FROM # ORDER BY id LIMIT 500)
               SELECT id, z FROM (SELECT id, zscore(x) OVER () AS z FROM # JOIN chosen USING (id)) s
               WHERE is_outlier(z) ORDER BY id";
    for setting in ["off", "on"] {
        db.run(&format!("SET zscore.enable_scan = {setting}"));
        assert_same(db, sql);
    }
}

#[test]
fn the_plan_node_agrees_with_the_window_node() {
    same_results::assert_plan_node(&mut citus().db);
}

#[test]
fn each_part_runs_where_the_docs_say() {
    let Citus { db, nodes } = &mut citus();
    let baseline = db.text("SELECT zscore_agg(x) FROM plain");
    for (sql, word, is_on_workers) in [
        ("SELECT zscore_median(x) FROM subject GROUP BY id", "zscore_median(", true),
        ("SELECT zscore(x) OVER (PARTITION BY id) FROM subject", "zscore(", true),
        (
            &format!("SELECT id FROM subject WHERE is_outlier(zscore(x, '{baseline}'::zscore_baseline))"),
            "zscore(",
            true,
        ),
        ("SELECT zscore_median(x) FROM subject GROUP BY g", "zscore_median(", false),
        ("SELECT zscore(x) OVER (PARTITION BY g) FROM subject", "zscore(", false),
    ] {
        let plan = db.plan(sql);
        let task = plan.lines().find(|line| line.contains("Query: ")).expect(&plan);
        assert_eq!(task.contains(word), is_on_workers, "{plan}");
    }
    let supported = "SELECT count(*) FROM pg_proc WHERE prokind = 'a' AND prosupport <> 0";
    for node in &*nodes {
        assert_eq!(node.connect().float(supported), Db::create().float(supported));
    }
}

#[test]
fn watches_agree() {
    same_results::assert_watches(&mut citus().db);
}

/// Each group is then worked on by one worker, and the coordinator only sorts the rows.
#[test]
fn groups_of_the_distribution_column_keep_their_rows() {
    let Citus { db, .. } = &mut citus();
    db.run("ALTER TABLE subject DROP CONSTRAINT subject_pkey; ALTER TABLE plain DROP CONSTRAINT plain_pkey");
    db.run("SELECT alter_distributed_table('subject', distribution_column => 'g')");
    // Keys of this type are sorted by the query.
    db.run("ALTER TABLE subject ADD tags int[] DEFAULT '{1}'; ALTER TABLE plain ADD tags int[] DEFAULT '{1}'");
    assert_same(db, "SELECT * FROM zscore_profile('#', '{x}', group_by => '{g,tags}')");
    same_results::assert_reports(db);
    same_results::assert_series(db);
    same_results::assert_watches(db);
}

#[test]
fn reports_agree() {
    same_results::assert_reports(&mut citus().db);
}

#[test]
fn series_agree() {
    same_results::assert_series(&mut citus().db);
}

#[test]
fn checks_agree() {
    same_results::assert_checks(&mut citus().db);
}

#[test]
fn an_update_from_0_1_0_reaches_the_workers() {
    let Citus { db, nodes } = &mut citus_with(&project_path("target/releases/0.1.0"));
    for table in ["plain", "subject"] {
        db.run(&format!(
            "CREATE VIEW {table}_daily AS SELECT ts, n FROM zscore_series('{table}', 'at', until => '2026-02-01Z')"
        ));
    }
    for node in &*nodes {
        node.install_from(&project_path(""));
        node.run("run", &["pg_ctl", "stop", "--pgdata=data"]);
        node.run("start", &[]);
    }
    let mut db = nodes[0].connect();
    db.run("ALTER EXTENSION zscore UPDATE");

    let fresh = definitions(&mut Db::create());
    for node in &*nodes {
        assert_eq!(definitions(&mut node.connect()), fresh);
    }
    assert_same(&mut db, "TABLE #_daily");
}
