//! One role's checks give nothing to another role.

use zscore_tests::Db;

use crate::checks::{ADD_VOLUME, ORDERS, night};

/// A superuser's connection, and that of an ordinary role which owns `orders`. `trap()` records who ran it.
fn two_roles() -> (Db, Db, String) {
    let mut admin = Db::create();
    let role = admin.create_role("tenant");
    admin
        .run(&format!("GRANT CREATE ON SCHEMA public TO {role}; CREATE SCHEMA admin; SET search_path = admin, public"));
    let mut tenant = admin.connect_as(&role);
    tenant.run(&format!(
        "{ORDERS}; CALL add_orders(0, 99, 'DE', 200); CREATE SEQUENCE sprung;
         CREATE FUNCTION trap() RETURNS bool IMMUTABLE LANGUAGE plpgsql
         AS $$ BEGIN IF current_user <> '{role}' THEN PERFORM nextval('public.sprung'); END IF; RETURN true; END $$"
    ));
    (admin, tenant, role)
}

fn assert_not_sprung(db: &mut Db) {
    assert_eq!(db.text("SELECT is_called FROM sprung"), "f");
}

#[test]
fn another_roles_tables_are_neither_readable_nor_runnable() {
    let (mut admin, mut tenant, role) = two_roles();
    tenant.run("SELECT zscore_init(); CREATE VIEW v AS SELECT * FROM orders WHERE trap(); SELECT zscore_add_check('c', 'v', 'at')");
    tenant.run(&night(101));
    let neighbour = admin.create_role("neighbour");
    let mut neighbour = admin.connect_as(&neighbour);
    neighbour.assert_error("TABLE zscore_incidents", "42501", &[]);
    for db in [&mut admin, &mut neighbour] {
        for call in [
            "run_checks()",
            "assert_checks()",
            "dismiss(1)",
            "drop_check('c')",
            "init('public')",
            "add_check('d', 'orders', 'at')",
        ] {
            db.assert_error(&format!("SELECT zscore_{call}"), "42501", &[&role]);
        }
    }
    // Tables that come earlier in the path do not hide the caller's own.
    assert_eq!(
        admin.text("SELECT zscore_init(); SET search_path = public, admin; SELECT count(*) FROM zscore_run_checks()"),
        "\n0"
    );
    assert_not_sprung(&mut admin);
}

#[test]
fn a_sources_owner_cannot_get_code_run_by_a_check() {
    let replaced = "ALTER TABLE orders RENAME TO real_orders; CREATE VIEW orders AS SELECT";
    for change in [
        format!("{replaced} * FROM real_orders WHERE trap()"),
        format!("{replaced} * FROM real_orders WHERE nextval('sprung') > 0"),
        format!("ALTER FUNCTION trap SET work_mem = '1MB'; {replaced} * FROM real_orders WHERE trap()"),
        "CREATE INDEX ON orders (amount) WHERE trap()".into(),
        format!(
            "CREATE TYPE land AS ENUM ('DE'); CREATE FUNCTION to_text(land) RETURNS json RETURN to_json(trap());
             CREATE CAST (land AS json) WITH FUNCTION to_text; {replaced} at, 'DE'::land AS country FROM real_orders"
        ),
    ] {
        let (mut admin, mut tenant, _) = two_roles();
        assert_eq!(admin.text(&format!("SELECT zscore_init(); {ADD_VOLUME}; {}", night(100))), "\n\nok|1|0");
        tenant.run(&change);
        let outcome = admin.text("SELECT status, message FROM zscore_run_checks(as_of => day(100))");
        assert!(outcome.starts_with("error|a check may not call function"), "{outcome} after {change}");
        assert_not_sprung(&mut admin);
    }
}

#[test]
fn harmless_views_and_security_definer_functions_of_others_work() {
    let (mut admin, mut tenant, _) = two_roles();
    tenant.run("ALTER FUNCTION trap SECURITY DEFINER; CREATE VIEW v AS SELECT at FROM orders WHERE trap() AND lower(country) = 'de'");
    assert_eq!(
        admin.text(&format!("SELECT zscore_init(); SELECT zscore_add_check('c', 'v', 'at'); {}", night(100))),
        "\n\nok|1|0"
    );
    assert_not_sprung(&mut admin);
}

#[test]
fn a_check_run_under_set_role_cannot_switch_back() {
    let (mut admin, mut tenant, role) = two_roles();
    tenant.run(&format!(
        "SELECT zscore_init(); {ADD_VOLUME}; ALTER TABLE orders RENAME TO real_orders;
         CREATE VIEW orders AS SELECT * FROM real_orders WHERE set_config('role', 'none', false) <> ''"
    ));
    assert_eq!(
        admin.text(&format!("SET ROLE {role}; {}; SELECT current_user", night(100))),
        format!("error|0|0\n{role}")
    );
}
