//! Installing, dumping and dropping the extension, and its SQL surface.

use zscore_tests::{Db, stored_objects};

use crate::docs::assert_file;

fn owned_database() -> (Db, String) {
    let role = Db::create_bare("").create_role("owner");
    (Db::create_bare(&format!("OWNER {role}")).connect_as(&role), role)
}

#[test]
fn an_owner_installs_it_anywhere_and_drops_it_cleanly() {
    let (mut db, _) = owned_database();
    db.run(
        "CREATE SCHEMA \"A b\"; SET search_path = \"A b\", pg_catalog;
         CREATE DOMAIN \"A b\".text AS int; CREATE DOMAIN \"A b\".bytea AS int;
         CREATE FUNCTION format(pg_catalog.text, pg_catalog.text) RETURNS pg_catalog.text RETURN 'SELECT 1 / 0';
         CREATE FUNCTION now() RETURNS timestamptz RETURN NULL::timestamptz",
    );
    let objects = "SELECT count(*) FROM pg_depend";
    let before = db.text(objects);
    for schema in ["\"A b\"", "public"] {
        db.run(&format!("CREATE EXTENSION zscore SCHEMA {schema}"));
        assert_eq!(db.text(&format!("SELECT {schema}.zscore_agg(n) FROM generate_series(1, 3) n")), "(zscore,3,2,1)");
        db.run(&format!(
            "CREATE TABLE t (at date); SELECT {schema}.zscore_series('t', 'at'); DROP TABLE t; DROP EXTENSION zscore"
        ));
        assert_eq!(db.text(objects), before);
    }
}

#[test]
fn dependent_objects_survive_a_dump() {
    let (mut db, role) = owned_database();
    let before = stored_objects::create(&mut db);
    let mut copy = Db::create_bare(&format!("OWNER {role}")).connect_as(&role);
    db.dump_into(&copy, &role);
    stored_objects::assert_intact(&mut copy, &before);
}

/// A released version's file must never change. A change to the SQL needs a new version in
/// `zscore.control`, a new file here, and a script in `sql/upgrade/` that leads to it.
#[test]
fn every_version_upgrades_to_the_pinned_surface() {
    const SURFACE: &str = "
        SELECT coalesce(
            format('%s(%s) -> %s | %s | %s | %s', p.proname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid),
                   concat(p.prokind, p.provolatile, p.proparallel, p.proisstrict), concat_ws(' ', p.prosrc, p.prosupport),
                   concat_ws(' ', aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggmtransfn, aggminvtransfn,
                             aggmfinalfn, aggtranstype::regtype))
                || CASE WHEN p.oid IS NOT NULL THEN '' END,
            (SELECT attrelid::regclass || ': ' || string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
             FROM pg_type t JOIN pg_attribute ON attrelid = typrelid WHERE t.oid = objid GROUP BY attrelid),
            pg_describe_object(classid, objid, 0)) AS line
        FROM pg_depend LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid LEFT JOIN pg_aggregate ON aggfnoid = p.oid
        WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'zscore') AND deptype = 'e'";
    // Versions of PostgreSQL differ in whether an array type is a member, and in how they print one function's name.
    let surface = |db: &mut Db| {
        db.text(&format!("SELECT * FROM ({SURFACE}) s WHERE line NOT LIKE 'type %[]' ORDER BY 1"))
            .replace("\"current_schema\"()", "CURRENT_SCHEMA")
            + "\n"
    };
    let mut db = Db::create();
    let (current, version) =
        (surface(&mut db), db.text("SELECT extversion FROM pg_extension WHERE extname = 'zscore'"));
    assert_file(&format!("tests/fixtures/surface/{version}.txt"), &current);

    for file in std::fs::read_dir(zscore_tests::project_path("tests/fixtures/surface")).unwrap() {
        let released = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let mut db = Db::create_bare("");
        db.run(&format!("CREATE EXTENSION zscore VERSION '{released}'; ALTER EXTENSION zscore UPDATE"));
        assert_eq!(surface(&mut db), current, "after an upgrade from {released}");
    }
}
