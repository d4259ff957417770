//! `zscore_watch_schema`.

use zscore_tests::Db;

#[test]
fn each_table_gets_a_row_that_says_how_it_is_watched() {
    let mut db = Db::create();
    db.run(
        "SELECT zscore_init();
         CREATE TABLE clicks (seen timestamptz, x int);
         CREATE TABLE countries (code text);
         CREATE TABLE events (a date, b date) PARTITION BY RANGE (b);
         CREATE TABLE events_rest PARTITION OF events DEFAULT;
         CREATE TABLE orders (paid_at timestamptz, created_at timestamptz);
         CREATE TABLE people (birth_date date, updated_at timestamp);
         CREATE TABLE trips (pickup timestamp, dropoff timestamp);
         CREATE VIEW a_view AS TABLE clicks;
         SELECT zscore_watch('trips', 'dropoff', name => 'rides')",
    );
    let expected = "\
        public.clicks|clicks|seen|watched by seen, the only time that can be a row's arrival\n\
        public.countries|countries|NULL|watched as a whole at each run: it has no time column\n\
        public.events|events|b|watched by b, its partition key\n\
        public.orders|orders|created_at|watched by created_at, going by its name\n\
        public.people|people|NULL|watched as a whole at each run: \
            none of birth_date, updated_at plainly says when a row arrived\n\
        public.trips|rides|dropoff|already watched";
    assert_eq!(db.text("SELECT * FROM zscore_watch_schema('public')"), expected);
    assert_eq!(db.text("SELECT message, count(*) FROM zscore_watch_schema('public') GROUP BY 1"), "already watched|6");
    assert_eq!(db.text("SELECT status, count(*) FROM zscore_run_checks() GROUP BY 1"), "ok|6");
    db.assert_error("SELECT zscore_watch_schema('nope')", "3F000", &["nope"]);
    db.assert_error("SELECT zscore_watch_schema('public', bucket => '0')", "22023", &["bucket"]);
}

#[test]
fn a_table_that_cannot_be_watched_does_not_stop_the_others() {
    let mut admin = Db::create();
    let role = admin.create_role("watcher");
    admin.run(&format!(
        "CREATE SCHEMA own AUTHORIZATION {role}; CREATE TABLE private (x int); CREATE TABLE shared (x int, secret int);
         GRANT SELECT (x) ON shared TO {role}"
    ));
    let mut db = admin.connect_as(&role);
    db.run("SET search_path = own, public; SELECT zscore_init(); CREATE TABLE own.shared (x int)");
    let rows = db.rows("SELECT check_name, message FROM zscore_watch_schema('public')");
    assert!(rows[0][0] == "NULL" && rows[0][1].starts_with("not watched: permission denied"), "{rows:?}");
    assert_eq!(rows[1][0], "shared");
    assert_eq!(db.text("SELECT check_name FROM zscore_watch_schema('own')"), "own.shared");
    assert_eq!(db.text("SELECT status, count(*) FROM zscore_run_checks() GROUP BY 1"), "ok|2");
}

#[test]
fn a_thousand_tables_are_watched_without_keeping_their_locks() {
    let mut db = Db::create();
    db.run("SELECT zscore_init(); CREATE SCHEMA many");
    for hundred in 0..10 {
        db.run(&(0..100).map(|n| format!("CREATE TABLE many.t{hundred}_{n} (at date, x int);")).collect::<String>());
    }
    db.run("BEGIN");
    assert_eq!(db.text("SELECT count(time_column) FROM zscore_watch_schema('many')"), "1000");
    let locks = db.float("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()");
    assert!(locks < 100.0, "{locks} locks");
}
