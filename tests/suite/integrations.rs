//! Runs the recipes of `docs/integrations.md` with the real tools, which `scripts/fetch-tool` fetches.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use zscore_tests::{Db, project_path};

use crate::docs::demo_database;

const PATIENCE: Duration = Duration::from_secs(120);
const ADD_CHECK: &str = "SELECT zscore_add_check('order volume', 'orders', 'placed_at', group_by => '{country}')";
/// When the demo's German orders have been missing for two days.
const RUN: &str = "SELECT zscore_run_checks(as_of => '2026-03-30 03:00')";

/// The rest of the page's block whose first line is a comment with this name.
pub fn recipe(name: &str) -> String {
    let page = fs::read_to_string(project_path("docs/integrations.md")).unwrap();
    let (_, rest) = page.split_once(&format!(" {name}\n")).expect(name);
    rest.split_once("```").unwrap().0.into()
}

fn with_check() -> Db {
    let mut db = demo_database();
    db.run("SELECT zscore_init()");
    db.run(ADD_CHECK);
    db
}

/// Its environment is empty, so that no proxy or profile of the caller's leads it elsewhere.
fn tool(path: &str, folder: &Path) -> Command {
    let mut command = Command::new(project_path("target/tools").join(path));
    command.env_clear().env("HOME", folder).current_dir(folder);
    command
}

fn write(folder: &Path, name: &str, text: &str) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// A process that ends when this is dropped.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// A project whose one model, `sales`, is a copy of the demo's orders.
fn dbt_project(db: &Db, settings: &str) -> TempDir {
    let project = TempDir::new().unwrap();
    let target = json!({
        "type": "postgres", "host": db.host, "port": 5432, "user": "postgres", "password": "",
        "dbname": db.name, "schema": "public",
    });
    let profiles = json!({"shop": {"target": "test", "outputs": {"test": target}}});
    write(project.path(), "profiles.yml", &profiles.to_string());
    write(project.path(), "dbt_project.yml", &format!("name: shop\nprofile: shop\n{settings}"));
    write(project.path(), "models/sales.sql", "{{ config(materialized='table') }} SELECT * FROM orders");
    project
}

#[track_caller]
fn assert_dbt(project: &TempDir, arguments: &[&str], status: i32, words: &str) {
    let mut dbt = tool("dbt/bin/python", project.path());
    dbt.args(["-m", "dbt.cli.main"]).args(arguments).args(["--no-send-anonymous-usage-stats", "--no-version-check"]);
    let output = dbt.env("DO_NOT_TRACK", "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.code() == Some(status) && printed.contains(words), "{}: {printed}", output.status);
}

#[test]
fn dbt_fails_a_test_on_outliers() {
    let mut db = demo_database();
    let project = dbt_project(&db, "");
    for name in ["tests/generic/no_outliers.sql", "models/schema.yml"] {
        write(project.path(), name, &recipe(name));
    }
    // A view, with no groups and a name that needs quoting.
    write(project.path(), "models/odd.sql", r#"SELECT amount AS "Buyer's Price" FROM orders WHERE country = 'DE'"#);
    let odd =
        json!({"models": [{"name": "odd", "columns": [{"name": "Buyer's Price", "data_tests": ["no_outliers"]}]}]});
    write(project.path(), "models/odd.yml", &odd.to_string());
    // These are outliers only if the countries are taken together.
    db.run("INSERT INTO orders (country, amount) SELECT 'JP', 900000 + n FROM generate_series(1, 20) n");
    assert_dbt(&project, &["build"], 0, "PASS=4 ");

    db.run("INSERT INTO orders (country, amount) VALUES ('FR', 800000), ('FR', 700000)");
    assert_dbt(&project, &["build", "--store-failures"], 1, "Got 2 results");
    let failures = db.text(
        "SELECT oid::regclass FROM pg_class
         WHERE relnamespace = 'public_dbt_test__audit'::regnamespace AND relname LIKE '%sales%'",
    );
    assert_eq!(db.text(&format!("SELECT row_data->'amount' FROM {failures} ORDER BY 1")), "700000.00\n800000.00");
}

#[test]
fn dbt_runs_the_checks_after_a_build_and_keeps_their_incidents() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE orders AS
         SELECT current_date - day + n * interval '1 minute' AS placed_at
         FROM generate_series(0, 60) day, generate_series(1, 100) n;
         CREATE TABLE sales AS TABLE orders;
         SELECT zscore_init();
         SELECT zscore_add_check('sales volume', 'sales', 'placed_at')",
    );
    let project = dbt_project(&db, &recipe("dbt_project.yml"));
    assert_dbt(&project, &["build"], 0, "ERROR=0");
    assert_eq!(db.text("SELECT status FROM zscore_runs"), "ok");

    db.run("DELETE FROM orders WHERE placed_at >= current_date - 1");
    assert_dbt(&project, &["build"], 1, r#"check "sales volume": count was 0"#);
    assert_eq!(db.text("SELECT state, value FROM zscore_incidents"), "open|0");
    assert_dbt(&project, &["run"], 0, "ERROR=0");
    assert_eq!(db.text("SELECT count(*) FROM zscore_runs"), "2");
}

/// The firing alerts, each with its check. None while Prometheus starts.
fn firing(prometheus: SocketAddr) -> Option<Vec<String>> {
    let (mut stream, mut reply) = (TcpStream::connect(prometheus).ok()?, String::new());
    stream.write_all(b"GET /api/v1/alerts HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok()?;
    let body: Value = serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()?;
    let alerts = body["data"]["alerts"].as_array()?.iter().filter(|alert| alert["state"] == "firing");
    let label = |alert: &Value, name: &str| alert["labels"][name].as_str().unwrap_or("-").to_owned();
    Some(alerts.map(|alert| format!("{} {}", label(alert, "alertname"), label(alert, "check_name"))).collect())
}

#[track_caller]
fn wait_for_alerts(prometheus: SocketAddr, expected: &[&str]) {
    let start = Instant::now();
    while firing(prometheus).is_none_or(|alerts| alerts != expected) {
        assert!(start.elapsed() < PATIENCE, "{:?} fire, and not {expected:?}", firing(prometheus));
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn prometheus_fires_each_alert() {
    let mut db = with_check();
    let role = db.create_role("exporter");
    db.run(&format!("GRANT SELECT ON zscore_checks, zscore_runs, zscore_incidents TO {role}"));
    let folder = TempDir::new().unwrap();
    let [exporter, prometheus] = [loopback(), loopback()].map(|listener| listener.local_addr().unwrap());
    let settings = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "postgres", "static_configs": [{"targets": [exporter.to_string()]}]}],
    });
    write(folder.path(), "prometheus.yml", &settings.to_string());
    for name in ["queries.yml", "rules.yml"] {
        write(folder.path(), name, &recipe(name));
    }
    let _exporter = Running::start(
        tool("prometheus/usr/bin/prometheus-postgres-exporter", folder.path())
            .env("DATA_SOURCE_NAME", format!("host={} dbname={} user={role} sslmode=disable", db.host, db.name))
            .args(["--extend.query-path=queries.yml", "--disable-default-metrics", "--disable-settings-metrics"])
            .args(["--log.level=error", &format!("--web.listen-address={exporter}")]),
    );
    let _prometheus = Running::start(
        tool("prometheus/usr/bin/prometheus", folder.path())
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .args(["--log.level=error", &format!("--web.listen-address={prometheus}")]),
    );

    wait_for_alerts(prometheus, &["ZscoreCheckNotRun order volume"]);
    db.run(RUN);
    wait_for_alerts(prometheus, &["ZscoreIncident order volume"]);
    db.run("SELECT zscore_dismiss(1)");
    wait_for_alerts(prometheus, &[]);
    db.run("DROP TABLE orders");
    db.run(RUN);
    wait_for_alerts(prometheus, &["ZscoreCheckFailed order volume"]);
    db.run(&format!("REVOKE SELECT ON zscore_runs FROM {role}"));
    wait_for_alerts(prometheus, &["ZscoreNotScraped -"]);
}

#[test]
fn the_grafana_query_gives_a_stored_series_with_its_band() {
    let mut db = with_check();
    db.run(RUN);
    let role = db.create_role("grafana");
    db.run(&format!("GRANT SELECT ON zscore_points TO {role}"));
    let range = "ts BETWEEN '2026-03-16T00:00:00Z' AND '2026-03-30T00:00:00Z'";
    let panel = recipe("Grafana panel").replace("$__timeFilter(ts)", range);
    let mut grafana = db.connect_as(&role);
    let counts = "SELECT count(*), count(*) FILTER (WHERE low < expected AND expected < high), sum(value)";
    let orders = db.text("SELECT count(*) FROM orders WHERE country = 'DE' AND placed_at >= '2026-03-16Z'");
    assert_eq!(grafana.text(&format!("{counts} FROM ({panel}) s")), format!("14|14|{orders}"));
    assert_eq!(
        grafana.text(&format!("SELECT s.time::date, outlier FROM ({panel}) s WHERE outlier IS NOT NULL")),
        "2026-03-28|0\n2026-03-29|0"
    );
}

/// A local server for the listener to call.
struct Hook {
    address: SocketAddr,
    connections: Receiver<TcpStream>,
}

impl Hook {
    fn start() -> Self {
        let (listener, (sender, connections)) = (loopback(), channel());
        let address = listener.local_addr().unwrap();
        thread::spawn(move || listener.incoming().try_for_each(|stream| sender.send(stream.unwrap())));
        Self { address, connections }
    }

    /// Takes the next call, which must be for this check and state, and leaves it unanswered.
    #[track_caller]
    fn expect(&self, check: &str, state: &str) -> TcpStream {
        let mut reader = BufReader::new(self.connections.recv_timeout(PATIENCE).expect("a call"));
        let head: Vec<_> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "POST /hook HTTP/1.1");
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let incident: Value = serde_json::from_reader((&mut reader).take(length.parse().unwrap())).unwrap();
        assert_eq!([&incident["check_name"], &incident["state"]], [check, state]);
        assert_eq!(incident["group_key"], json!({"country": "DE"}));
        reader.into_inner()
    }

    #[track_caller]
    fn answer(&self, check: &str, state: &str, status: u16) {
        let reply = format!("HTTP/1.1 {status} -\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n");
        self.expect(check, state).write_all(reply.as_bytes()).unwrap();
    }
}

/// A database with these checks, none of which has run, and the listener's role.
fn with_webhook(checks: &[&str]) -> (Db, String) {
    let mut db = with_check();
    for name in checks {
        db.run(&ADD_CHECK.replace("order volume", name));
    }
    db.run(&recipe("webhook_sent"));
    let role = db.create_role("webhook");
    db.run(&format!(
        "GRANT SELECT ON zscore_incidents TO {role}; GRANT SELECT, INSERT, UPDATE ON webhook_sent TO {role}"
    ));
    (db, role)
}

fn start_listener(db: &Db, role: &str, hook: &Hook, retry_seconds: &str) -> Running {
    let mut python = tool("python/bin/python", &project_path("docs"));
    python.arg("webhook.py").env("PGHOST", &db.host).env("PGDATABASE", &db.name).env("PGUSER", role);
    Running::start(
        python.env("WEBHOOK_URL", format!("http://{}/hook", hook.address)).env("RETRY_SECONDS", retry_seconds),
    )
}

fn run_check(db: &mut Db, name: &str) {
    db.run(&RUN.replace("as_of", &format!("ARRAY['{name}'], as_of")));
}

#[test]
fn webhook_calls_follow_notifications_in_any_order_of_commits() {
    let ((mut db, role), hook) = (with_webhook(&["before", "slow", "größe"]), Hook::start());
    run_check(&mut db, "before");
    // With no retry in the test's time, only a notification can wake it.
    let _listener = start_listener(&db, &role, &hook, "3600");
    hook.answer("before", "open", 200);

    let mut slow = db.reconnect();
    slow.run("BEGIN");
    run_check(&mut slow, "slow");
    run_check(&mut db, "größe");
    let mut call = hook.expect("größe", "open");
    // The lower id commits later, and while the listener is busy.
    slow.run("COMMIT");
    call.write_all(b"HTTP/1.1 204 -\r\n\r\n").unwrap();
    hook.answer("slow", "open", 200);

    db.run("SELECT zscore_dismiss(1)");
    hook.answer("before", "dismissed", 200);
    db.wait_for("SELECT array_agg(state ORDER BY incident_id) = '{dismissed,open,open}' FROM webhook_sent");
    db.run("SELECT zscore_drop_check('before')");
    assert_eq!(db.text("SELECT count(*) FROM webhook_sent"), "2");
}

#[test]
fn webhook_calls_outlast_failures_reconnects_and_restarts() {
    let ((mut db, role), hook) = (with_webhook(&["refused", "next", "offline", "killed"]), Hook::start());
    run_check(&mut db, "refused");
    run_check(&mut db, "next");
    let listener = start_listener(&db, &role, &hook, "0.1");
    hook.answer("refused", "open", 500);
    hook.answer("next", "open", 200);
    hook.answer("refused", "open", 302);
    drop(hook.expect("refused", "open"));
    hook.answer("refused", "open", 200);
    db.wait_for("SELECT count(*) = 2 FROM webhook_sent");

    db.run(&format!("ALTER ROLE {role} NOLOGIN"));
    db.run(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'"));
    db.wait_for(&format!("SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = '{role}'"));
    run_check(&mut db, "offline");
    db.run(&format!("ALTER ROLE {role} LOGIN"));
    hook.answer("offline", "open", 200);

    run_check(&mut db, "killed");
    let _unanswered = hook.expect("killed", "open");
    drop(listener);
    let _listener = start_listener(&db, &role, &hook, "0.1");
    hook.answer("killed", "open", 200);
    db.wait_for("SELECT count(*) = 4 FROM webhook_sent");
}
