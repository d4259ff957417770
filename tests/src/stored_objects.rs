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
    db.run("SET search_path = ''; REFRESH MATERIALIZED VIEW public.summary; REINDEX TABLE public.readings");
    assert_eq!(contents(db), before);
    db.run("SET search_path = public, \"Odd Schema\"");
    assert_eq!(db.text("INSERT INTO readings VALUES (0, NULL, 70) RETURNING z"), "2");
    assert_eq!(
        db.text("SELECT status, points, new_incidents FROM zscore_run_checks(as_of => '2026-02-17Z')"),
        "alert|2|0"
    );
}

fn contents(db: &mut Db) -> String {
    db.text("SELECT line FROM public.everything ORDER BY 1")
}
