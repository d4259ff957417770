//! A database full of things that depend on the extension, for tests of dumps and upgrades.

use crate::Db;

/// Fills an empty database, and returns what [`assert_intact`] will look for.
pub fn create(db: &mut Db) -> String {
    db.run(include_str!("../fixtures/stored_objects.sql"));
    contents(db)
}

/// Asserts that a copy of the database holds the same, and still works.
pub fn assert_intact(db: &mut Db, before: &str) {
    assert_eq!(contents(db), before);
    db.run(
        "SET search_path = ''; REINDEX TABLE public.readings;
         REFRESH MATERIALIZED VIEW public.summary; REFRESH MATERIALIZED VIEW public.kept_daily",
    );
    assert_eq!(contents(db), before);
    db.run("SET search_path = public, \"Odd Schema\"");
    assert_eq!(db.text("SELECT flagged(1)"), db.text("SELECT zscore_outliers FROM swept WHERE threshold = 1"));
    db.assert_error("SELECT dismiss(-1)", "42704", &["-1"]);
    assert_eq!(db.text("INSERT INTO readings VALUES (0, NULL, 70) RETURNING z"), "2");
    assert_eq!(
        db.text("SELECT status, points, new_incidents FROM zscore_run_checks(as_of => '2026-02-17Z')"),
        "alert|2|0"
    );
}

/// Everything that is stored, and the rows of every view.
fn contents(db: &mut Db) -> String {
    db.text("SELECT line FROM public.everything ORDER BY 1")
}
