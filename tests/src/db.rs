//! A connection to a database of one's own.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use postgres::error::DbError;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

/// A file of the project, given its path from the root.
pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

/// Every method panics, showing the SQL, when the server does not do as expected.
pub struct Db {
    pub client: Client,
    pub host: String,
    pub name: String,
}

impl Db {
    /// A new database with the extension installed.
    pub fn create() -> Self {
        let mut db = Self::create_bare("");
        db.run("CREATE EXTENSION zscore");
        db
    }

    /// A new, empty database, made with the given `CREATE DATABASE` options.
    pub fn create_bare(options: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let host = std::env::var("PGHOST").unwrap_or_default();
        assert!(host.contains("/zscore."), "this needs a throwaway server: run it through make");
        let name = format!("db_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Self::connect(&host, "postgres", "postgres")
            .run(&format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
        Self::connect(&host, &name, "postgres")
    }

    pub fn connect(host: &str, name: &str, user: &str) -> Self {
        let client = Config::new().host(host).dbname(name).user(user).connect(NoTls).expect("a connection");
        Self { client, host: host.into(), name: name.into() }
    }

    /// Another connection to the same database.
    pub fn reconnect(&self) -> Self {
        self.connect_as("postgres")
    }

    pub fn connect_as(&self, user: &str) -> Self {
        Self::connect(&self.host, &self.name, user)
    }

    /// Makes a role that can log in and nothing more. Roles are shared between databases, so its name is made unique.
    pub fn create_role(&mut self, name: &str) -> String {
        let role = format!("{}_{name}", self.name);
        self.run(&format!("CREATE ROLE {role} LOGIN"));
        role
    }

    /// A client program such as psql, pointed at this database.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.env("PGHOST", &self.host).env("PGDATABASE", &self.name).current_dir(project_path(""));
        command
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// The rows of every statement, as text. NULL is the word `NULL`.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<Vec<String>> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error:?}\nin: {sql}"),
        }
    }

    /// As [`rows`](Self::rows), for SQL that may fail. A lost connection still panics.
    #[track_caller]
    fn try_rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Box<DbError>> {
        let messages = match self.client.simple_query(sql) {
            Ok(messages) => messages,
            Err(error) => match error.as_db_error() {
                Some(error) => return Err(Box::new(error.clone())),
                None => panic!("{error:?}\nin: {sql}"),
            },
        };
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|i| row.get(i).unwrap_or("NULL").into()).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }

    /// The result as `psql -At` prints it.
    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        unaligned(&self.rows(sql))
    }

    /// As [`text`](Self::text), for SQL that may fail.
    #[track_caller]
    pub fn try_text(&mut self, sql: &str) -> Result<String, Box<DbError>> {
        self.try_rows(sql).map(|rows| unaligned(&rows))
    }

    /// As [`try_text`](Self::try_text), in a transaction that is rolled back.
    #[track_caller]
    pub fn try_and_undo(&mut self, sql: &str) -> Result<String, Box<DbError>> {
        self.run("BEGIN");
        let outcome = self.try_text(sql);
        self.run("ROLLBACK");
        outcome
    }

    /// Every field of the result, row by row.
    #[track_caller]
    pub fn floats(&mut self, sql: &str) -> Vec<Option<f64>> {
        self.rows(sql)
            .iter()
            .flatten()
            .map(|field| (field != "NULL").then(|| field.parse().expect("a number")))
            .collect()
    }

    #[track_caller]
    pub fn float(&mut self, sql: &str) -> f64 {
        match self.floats(sql)[..] {
            [Some(value)] => value,
            ref other => panic!("expected one number, got {other:?}\nin: {sql}"),
        }
    }

    #[track_caller]
    pub fn error(&mut self, sql: &str) -> DbError {
        match self.try_rows(sql) {
            Ok(_) => panic!("expected an error\nin: {sql}"),
            Err(error) => *error,
        }
    }

    /// Asserts the SQLSTATE, and that the message, detail and hint together hold each of `words`.
    #[track_caller]
    pub fn assert_error(&mut self, sql: &str, code: &str, words: &[&str]) {
        let error = self.error(sql);
        assert_eq!(error.code().code(), code, "{error}\nin: {sql}");
        for word in words {
            assert!(error.to_string().contains(word), "no {word:?} in {error}\nin: {sql}");
        }
    }

    #[track_caller]
    pub fn plan(&mut self, sql: &str) -> String {
        self.text(&format!("EXPLAIN (VERBOSE, COSTS OFF) {sql}"))
    }

    pub fn copy_csv(&mut self, table: &str, csv: &[u8]) {
        let mut writer =
            self.client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv, HEADER)")).expect("a table");
        writer.write_all(csv).expect("an open connection");
        writer.finish().expect("valid CSV");
    }

    /// Copies this database into an empty one with pg_dump and psql, both run as `role`.
    pub fn dump_into(&self, target: &Self, role: &str) {
        let mut dump = self.program("pg_dump").args(["-U", role]).stdout(Stdio::piped()).spawn().expect("pg_dump");
        let mut restore = target.program("psql");
        restore.args(["-X", "-q", "-v", "ON_ERROR_STOP=1", "-U", role]).stdin(dump.stdout.take().expect("a pipe"));
        let restored = restore.output().expect("psql");
        assert!(dump.wait().expect("pg_dump").success() && restored.status.success(), "{restored:?}");
    }

    /// What `psql -At` prints for a short script, which need not be UTF-8. It stops at the first error.
    pub fn psql(&self, client_encoding: &str, script: &[u8]) -> Output {
        let mut command = self.program("psql");
        command.args(["-X", "-q", "-At", "-v", "ON_ERROR_STOP=1"]).env("PGCLIENTENCODING", client_encoding);
        let mut psql =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("psql");
        psql.stdin.take().expect("a pipe").write_all(script).expect("a running psql");
        psql.wait_with_output().expect("psql")
    }

    pub fn major_version(&mut self) -> u32 {
        self.float("SELECT current_setting('server_version_num')::int / 10000") as u32
    }

    /// Waits until a query returns true.
    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        let start = Instant::now();
        while self.text(condition) != "t" {
            assert!(start.elapsed() < Duration::from_secs(120), "still false: {condition}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// The most private memory, in MB, that this backend or any one of its parallel workers held while `sql` ran.
    /// Like `work_mem`, it is for each process.
    pub fn peak_megabytes(&mut self, sql: &str) -> f64 {
        let leader = self.text("SELECT pg_backend_pid()");
        let processes = format!("SELECT pid FROM pg_stat_activity WHERE {leader} IN (pid, leader_pid)");
        let mut observer = self.reconnect();
        let mut peak = self.megabytes();
        std::thread::scope(|scope| {
            let query = scope.spawn(|| self.run(sql));
            while !query.is_finished() {
                let pids = observer.rows(&processes).concat();
                peak = pids.iter().filter_map(|pid| private_megabytes(pid)).fold(peak, f64::max);
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        peak
    }

    /// The private memory, in MB, that this backend holds now.
    pub fn megabytes(&mut self) -> f64 {
        private_megabytes(&self.text("SELECT pg_backend_pid()")).expect("a running backend, and Linux's RssAnon")
    }
}

fn unaligned(rows: &[Vec<String>]) -> String {
    rows.iter().map(|row| row.join("|")).collect::<Vec<_>>().join("\n")
}

/// `None` if the process has ended.
fn private_megabytes(pid: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().expect("a size") / 1024.0)
}
