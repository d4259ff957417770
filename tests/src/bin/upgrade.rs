//! Takes a database through pg_upgrade. The arguments are the old and the new server's pg_config.

use zscore_tests::{Cluster, stored_objects};

fn main() {
    let configs: Vec<_> = std::env::args().skip(1).collect();
    let [old, new] = [0, 1].map(|index| Cluster::create_with(&configs[index], &[]));
    old.run("start", &[]);
    let before = stored_objects::create(&mut old.connect());
    old.run("run", &["pg_ctl", "stop", "--pgdata=data"]);

    let old_programs = old.run("run", &["sh", "-c", "dirname \"$(command -v postgres)\""]);
    let old_data = format!("{}/data", old.host());
    new.run(
        "run",
        &["pg_upgrade", "--username=postgres", "--no-sync", "-b", old_programs.trim(), "-d", &old_data, "-D", "data"],
    );
    new.run("start", &[]);
    stored_objects::assert_intact(&mut new.connect(), &before);
    println!("pg_upgrade: 1 passed, 0 failed");
}
