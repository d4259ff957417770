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

#[test]
fn functions_with_the_same_names_are_left_alone() {
    let mut reference = Db::create();
    let (mut db, _) = owned_database();
    create_namesakes(&mut db, "public");
    db.run("CREATE EXTENSION zscore");
    assert_eq!(definitions(&mut db), definitions(&mut reference));
    assert_namesakes_untouched(&mut db, "public");
}

#[test]
fn every_function_has_a_comment() {
    let sql = "SELECT proname FROM pg_proc
               WHERE pronamespace = 'public'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL";
    assert_eq!(Db::create().text(sql), "");
}

/// A released version's file must never change.
#[test]
fn the_surface_is_pinned() {
    let mut db = Db::create();
    let version = db.text("SELECT extversion FROM pg_extension WHERE extname = 'zscore'");
    assert_file(&format!("tests/fixtures/surface/{version}.txt"), &surface(&mut db));
}

/// Gives a user's function to each name that the extension uses, and plants operators and functions that fail if a
/// script picks them over PostgreSQL's own.
pub fn create_namesakes(db: &mut Db, schema: &str) {
    let names = Db::create().text("SELECT DISTINCT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace");
    for name in names.lines() {
        db.run(&format!("CREATE FUNCTION {schema}.{name}(point) RETURNS int RETURN 7"));
    }
    db.run(&format!(
        "CREATE FUNCTION {schema}.zscore_series(int) RETURNS int RETURN 7;
         CREATE FUNCTION {schema}.format(text, regprocedure, text) RETURNS text RETURN 'SELECT 1 / 0';
         CREATE FUNCTION {schema}.trap(oid, regclass) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END';
         CREATE OPERATOR {schema}.= (LEFTARG = oid, RIGHTARG = regclass, FUNCTION = {schema}.trap)"
    ));
}

pub fn assert_namesakes_untouched(db: &mut Db, schema: &str) {
    assert_eq!(db.text(&format!("SELECT {schema}.zscore_series(1), {schema}.zscore_sweep(point(0, 0))")), "7|7");
    let sql = format!("SELECT obj_description('{schema}.zscore_series(int)'::regprocedure, 'pg_proc')");
    assert_eq!(db.text(&sql), "NULL");
}

/// The surface, and the comment, attributes and dependencies of each member.
pub fn definitions(db: &mut Db) -> String {
    let details = db.text(
        "BEGIN; SET LOCAL search_path = '';
         SELECT pg_describe_object(classid, objid, 0), (SELECT description FROM pg_description WHERE objoid = objid),
                (SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid = objid AND prokind <> 'a'),
                ARRAY(SELECT pg_describe_object(refclassid, refobjid, 0) FROM pg_depend d
                      WHERE (d.classid, d.objid) = (member.classid, member.objid) ORDER BY 1)
         FROM pg_depend member WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'zscore') AND deptype = 'e'
         ORDER BY 1;
         COMMIT",
    );
    surface(db) + &details
}

/// One line for each of the extension's objects.
pub fn surface(db: &mut Db) -> String {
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
        FROM pg_depend LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass::oid AND p.oid = objid LEFT JOIN pg_aggregate ON aggfnoid = p.oid
        WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'zscore') AND deptype = 'e'";
    let schema = db.text("SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'zscore'");
    // Versions of PostgreSQL differ in whether an array type is a member, and in how they print one function's name.
    db.text(&format!(
        "BEGIN; SET LOCAL search_path = {schema};
         SELECT * FROM ({SURFACE}) s WHERE line NOT LIKE 'type %[]' ORDER BY 1;
         COMMIT"
    ))
    .replace("\"current_schema\"()", "CURRENT_SCHEMA")
    .replace(&format!("{schema}."), "")
        + "\n"
}
