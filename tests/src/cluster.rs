//! Further throwaway servers, for tests that need shards, a standby or a crash.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::{Db, project_path};

/// It is stopped and deleted when dropped.
pub struct Cluster {
    folder: TempDir,
    pg_config: String,
}

impl Cluster {
    /// `settings` are lines for `postgresql.conf`.
    pub fn start(settings: &[&str]) -> Self {
        let cluster = Self::create(settings);
        cluster.run("start", &[]);
        cluster
    }

    /// A server that has not been started.
    pub fn create(settings: &[&str]) -> Self {
        Self::create_with(&std::env::var("PG_CONFIG").expect("PG_CONFIG, which make sets"), settings)
    }

    /// As [`create`](Self::create), for another PostgreSQL that the extension has been built for.
    pub fn create_with(pg_config: &str, settings: &[&str]) -> Self {
        let cluster =
            Self { folder: TempDir::with_prefix("zscore.").expect("a temporary folder"), pg_config: pg_config.into() };
        cluster.run("create", settings);
        cluster
    }

    /// Adds a line to `postgresql.conf`, for the next start.
    pub fn configure(&self, setting: &str) {
        let mut file =
            File::options().append(true).open(self.folder.path().join("data/postgresql.conf")).expect("a cluster");
        writeln!(file, "{setting}").expect("a writable file");
    }

    pub fn host(&self) -> &str {
        self.folder.path().to_str().expect("a UTF-8 path")
    }

    pub fn connect(&self) -> Db {
        Db::connect(self.host(), "postgres", "postgres")
    }

    /// Installs the extension as it was built in the source tree at `project`, over what is there. Sessions that have
    /// loaded the library keep the one that they have.
    pub fn install_from(&self, project: &Path) {
        let output = Command::new(project.join("scripts/install"))
            .env("PG_CONFIG", &self.pg_config)
            .env("DESTDIR", self.folder.path().join("root"))
            .output()
            .expect("a built source tree");
        assert!(output.status.success(), "{output:?}");
    }

    /// Adds a file to the server's own folder of extension scripts.
    pub fn add_extension_file(&self, name: &str, text: &str) {
        let shared = self.connect().text("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'");
        let folder = Path::new(&shared).join("extension");
        assert!(folder.starts_with(self.folder.path()), "{shared} is not this server's own");
        std::fs::write(folder.join(name), text).expect("a writable folder");
    }

    /// Runs an action of `scripts/cluster`, and returns what it printed.
    #[track_caller]
    pub fn run(&self, action: &str, arguments: &[&str]) -> String {
        let output = self.script(action, arguments);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn script(&self, action: &str, arguments: &[&str]) -> Output {
        Command::new(project_path("scripts/cluster"))
            .env("PG_CONFIG", &self.pg_config)
            .args([action, self.host()])
            .args(arguments)
            .output()
            .expect("bash")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.script("stop", &[]);
    }
}
