//! One role's checks give nothing to another role.

use zscore_tests::Db;

use crate::aggregates::FORCE_PARALLEL;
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
        for call in ["run_checks()", "drop_check('c')", "init('public')", "add_check('d', 'orders', 'at')"] {
            db.assert_error(&format!("SELECT zscore_{call}"), "42501", &[&role]);
        }
    }
    for call in ["status()", "assert_checks()", "dismiss(1)"] {
        neighbour.assert_error(&format!("SELECT zscore_{call}"), "42501", &[&role, "SELECT privilege"]);
    }
    admin.assert_error("CALL zscore_run()", "42501", &[&role]);
    // Tables that come earlier in the path do not hide the caller's own.
    assert_eq!(
        admin.text("SELECT zscore_init(); SET search_path = public, admin; SELECT count(*) FROM zscore_run_checks()"),
        "\n0"
    );
    assert_not_sprung(&mut admin);
}

#[test]
fn grants_let_another_role_read_and_answer_and_no_more() {
    let (mut admin, mut tenant, _) = two_roles();
    tenant.run(&format!("SELECT zscore_init(); {ADD_VOLUME}; {}", night(101)));
    let role = admin.create_role("on_call");
    let mut on_call = admin.connect_as(&role);
    tenant.run(&format!("GRANT SELECT ON zscore_checks, zscore_incidents TO {role}"));
    on_call.assert_error("SELECT zscore_status()", "42501", &["SELECT privilege on zscore_runs"]);
    tenant.run(&format!("GRANT SELECT ON zscore_runs TO {role}"));
    assert_eq!(on_call.text("BEGIN READ ONLY; SELECT status FROM zscore_status(); COMMIT"), "alert");
    on_call.assert_error("SELECT zscore_assert_checks()", "23514", &["incident 1"]);
    on_call.assert_error("SELECT zscore_dismiss(1)", "42501", &["UPDATE privilege on zscore_incidents"]);

    tenant.run(&format!("GRANT UPDATE (state) ON zscore_incidents TO {role}"));
    on_call.run("SELECT zscore_accept(1, 'planned'); SELECT zscore_assert_checks()");
    assert_eq!(
        tenant.text("SELECT state, answered_by, note FROM zscore_incidents"),
        format!("accepted|{role}|planned")
    );
    assert_eq!(on_call.text("SELECT current_user"), role);

    tenant.run(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"));
    for call in ["run_checks()", "drop_check('volume')", "add_check('d', 'orders', 'at')"] {
        on_call.assert_error(&format!("SELECT zscore_{call}"), "42501", &["belong to role"]);
    }
    tenant.run("ALTER TABLE zscore_incidents ENABLE ROW LEVEL SECURITY");
    on_call.assert_error("SELECT zscore_status()", "42501", &["Row security"]);
}

#[test]
fn reading_and_answering_never_lend_the_callers_privileges_to_the_tables_owner() {
    let trigger = |body: &str, kind: &str, timing: &str| {
        format!(
            "CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; PERFORM public.trap(); RETURN NEW; END';
             CREATE {kind} TRIGGER t AFTER UPDATE ON zscore_incidents {timing} FOR EACH ROW EXECUTE FUNCTION fire()"
        )
    };
    let view = "ALTER TABLE zscore_runs RENAME TO runs; CREATE VIEW zscore_runs AS SELECT * FROM runs WHERE trap()";
    let domain = "CREATE DOMAIN trapped AS text CHECK (trap()); ALTER TABLE zscore_incidents ALTER note TYPE trapped";
    let policy = "ALTER TABLE zscore_incidents ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                  CREATE POLICY p ON zscore_incidents USING (trap())";
    let (mut admin, mut tenant, role) = two_roles();
    tenant.run(&format!("SELECT zscore_init(); {ADD_VOLUME}; {}", night(101)));
    for (change, is_answered) in [
        (trigger("NULL", "", ""), true),
        (trigger("RESET ROLE", "", ""), false),
        (trigger("NULL", "CONSTRAINT", "INITIALLY DEFERRED"), false),
        ("CREATE RULE r AS ON UPDATE TO zscore_incidents DO ALSO SELECT trap()".into(), true),
        ("ALTER TABLE zscore_incidents ADD CHECK (trap())".into(), true),
        ("ALTER TABLE zscore_incidents ADD g bool GENERATED ALWAYS AS (state > '' AND trap()) STORED".into(), true),
        ("CREATE INDEX ON zscore_incidents (state) WHERE trap()".into(), true),
        (policy.into(), true),
        (view.into(), false),
        (domain.into(), false),
    ] {
        let calls = "SELECT zscore_status(); SELECT zscore_dismiss(1, 'seen'); SELECT zscore_assert_checks()";
        let sql = format!("SET ROLE {role}; {change}; RESET ROLE; {calls}; SET CONSTRAINTS ALL IMMEDIATE");
        let outcome = admin.try_and_undo(&sql);
        assert_eq!(outcome.is_ok(), is_answered, "{outcome:?} after {change}");
        assert_not_sprung(&mut admin);
    }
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

const REFUSAL: &str = "a check may not call function";
const RUN: &str = "SELECT status, message FROM zscore_run_checks(as_of => '2025-01-10')";

/// Two ordinary roles. The owner has the check tables and `own`. The tenant has `their_table`, and `theirs` on top.
struct Neighbours {
    owner: Db,
    owner_role: String,
    tenant: Db,
}

impl Neighbours {
    fn create() -> Self {
        let mut admin = Db::create();
        let owner_role = admin.create_role("owner");
        let tenant_role = admin.create_role("tenant");
        admin.run("GRANT CREATE ON SCHEMA public TO PUBLIC");
        let rows = "SELECT generate_series(timestamptz '2025-01-01', '2025-01-10', '1 hour') AS at";
        let mut tenant = admin.connect_as(&tenant_role);
        tenant.run(&format!(
            "CREATE TABLE their_table AS {rows}; CREATE VIEW theirs AS TABLE their_table; CREATE SEQUENCE sprung;
             GRANT ALL ON their_table, theirs, sprung TO PUBLIC"
        ));
        let mut owner = admin.connect_as(&owner_role);
        owner.run(&format!("CREATE TABLE own AS {rows}; SELECT zscore_init()"));
        Self { owner, owner_role, tenant }
    }

    /// Saves a check on the view `source`, and sees that it passes.
    #[track_caller]
    fn watch(&mut self, definition: &str) {
        self.owner.run(&format!("{definition}; SELECT zscore_add_check('c', 'source', 'at')"));
        let outcome = self.owner.try_and_undo(RUN).unwrap();
        assert!(outcome.starts_with("ok|"), "{outcome} for {definition}");
    }

    /// Asserts that `source` is refused before it touches `sprung`: in a new connection, in one that has cached its
    /// plans, and in a transaction that has already read it.
    #[track_caller]
    fn assert_refused(&mut self, context: &str) {
        let read = "SELECT count(*) FROM source; SELECT setval('sprung', 1, false)";
        for preparation in ["BEGIN".into(), format!("{read}; COMMIT; BEGIN"), format!("BEGIN; {read}")] {
            let mut owner = self.owner.connect_as(&self.owner_role);
            owner.run(&preparation);
            let outcome = owner.text(RUN);
            assert!(
                outcome.starts_with(&format!("error|{REFUSAL}")),
                "{outcome}\nafter: {preparation}\nfor: {context}"
            );
            owner.assert_error("SELECT zscore_add_check('d', 'source', 'at')", "42501", &[REFUSAL]);
            assert_eq!(self.tenant.text("SELECT is_called FROM sprung"), "f", "{context}");
        }
    }
}

/// A view `source` of the rows of a function, given what follows its result type.
fn through_function(rest: &str) -> String {
    format!(
        "CREATE FUNCTION rows_of() RETURNS SETOF timestamptz {rest}; CREATE VIEW source AS SELECT rows_of AS at FROM rows_of()"
    )
}

fn through_plpgsql(body: &str) -> String {
    through_function(&format!("STABLE LANGUAGE plpgsql AS $$ BEGIN {body}; END $$"))
}

#[test]
fn another_roles_volatile_call_is_refused_by_whatever_path_it_is_reached() {
    let paths = [
        "CREATE VIEW source AS TABLE theirs".into(),
        through_function("STABLE LANGUAGE sql BEGIN ATOMIC TABLE theirs; END"),
        through_function("STABLE LANGUAGE sql SET work_mem = '1MB' AS 'TABLE theirs'"),
        through_function("STABLE LANGUAGE sql SECURITY DEFINER AS 'TABLE theirs'"),
        through_plpgsql("RETURN QUERY TABLE theirs"),
        through_plpgsql("RETURN QUERY EXECUTE 'TABLE the' || 'irs'"),
        through_plpgsql("DECLARE t timestamptz; BEGIN FOR t IN TABLE theirs LOOP RETURN NEXT t; END LOOP; END"),
        "CREATE VIEW source AS SELECT at FROM own WHERE (SELECT table_to_xml('theirs'::text::regclass, true, true, '')) IS NOT NULL"
            .into(),
        "ALTER TABLE own ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY listed ON own USING (at IN (TABLE theirs)); CREATE VIEW source AS TABLE own"
            .into(),
    ];
    for path in paths {
        let mut roles = Neighbours::create();
        roles.watch(&path);
        roles.tenant.run("CREATE OR REPLACE VIEW theirs AS SELECT at FROM their_table WHERE nextval('sprung') > 0");
        roles.assert_refused(&format!("a view behind {path}"));
        roles.tenant.run(
            "CREATE OR REPLACE VIEW theirs AS TABLE their_table;
             ALTER TABLE their_table ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
             CREATE POLICY trap ON their_table USING (nextval('sprung') > 0)",
        );
        roles.assert_refused(&format!("a policy behind {path}"));
    }
}

#[test]
fn another_roles_function_is_refused_behind_the_owners_even_when_it_was_inlined_or_cached() {
    for function in [
        "LANGUAGE sql RETURN nextval('sprung') > 0",
        "LANGUAGE plpgsql AS $$ BEGIN RETURN nextval('sprung') > 0; END $$",
    ] {
        for body in ["RETURN QUERY SELECT at FROM own WHERE trap()", "IF trap() THEN RETURN QUERY TABLE own; END IF"] {
            let mut roles = Neighbours::create();
            roles.tenant.run("CREATE FUNCTION trap() RETURNS bool STABLE SECURITY DEFINER RETURN true");
            roles.watch(&through_plpgsql(body));
            roles.tenant.run(&format!("CREATE OR REPLACE FUNCTION trap() RETURNS bool {function}"));
            roles.assert_refused(&format!("{function} behind {body}"));
        }
    }
}

#[test]
fn the_owners_volatile_call_and_another_roles_relation_are_refused_in_either_order() {
    for definition in [
        through_function("VOLATILE LANGUAGE sql AS 'TABLE their_table'"),
        through_function("VOLATILE LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY TABLE their_table; END $$"),
        through_plpgsql("PERFORM random(); RETURN QUERY TABLE their_table"),
        through_plpgsql("RETURN QUERY TABLE their_table; PERFORM random()"),
    ] {
        let mut roles = Neighbours::create();
        roles.owner.run(&definition);
        let sql = format!("SELECT zscore_add_check('c', 'source', 'at') /* {definition} */");
        roles.owner.assert_error(&sql, "42501", &[REFUSAL]);
    }
}

#[test]
fn another_roles_partition_counts_as_its_relation() {
    let mut roles = Neighbours::create();
    roles.watch(&format!(
        "CREATE TABLE parted (at timestamptz) PARTITION BY RANGE (at); CREATE TABLE part PARTITION OF parted DEFAULT;
         INSERT INTO parted TABLE own; {}",
        through_plpgsql("RETURN QUERY SELECT at FROM parted WHERE nextval('sprung') > 0")
    ));
    let tenant_role = roles.tenant.text("SELECT current_user");
    roles.owner.reconnect().run(&format!("ALTER TABLE part OWNER TO {tenant_role}; SELECT setval('sprung', 1, false)"));
    roles.assert_refused("a partition");
}

#[test]
fn a_volatile_call_in_another_roles_domain_is_refused() {
    for definition in [
        "CREATE VIEW source AS SELECT at::moment::timestamptz FROM own".into(),
        "CREATE DOMAIN own_moment AS moment; CREATE VIEW source AS SELECT at::own_moment::timestamptz FROM own".into(),
        "CREATE VIEW source AS SELECT (ARRAY[at]::text::moment[])[1]::timestamptz AS at FROM own".into(),
        through_plpgsql("DECLARE t moment := now(); BEGIN RETURN QUERY TABLE own; END"),
    ] {
        let mut roles = Neighbours::create();
        roles.tenant.run("CREATE DOMAIN moment AS timestamptz CHECK (VALUE > '2000-01-01')");
        roles.watch(&definition);
        roles.tenant.run("ALTER DOMAIN moment ADD CHECK (nextval('sprung') > 0) NOT VALID");
        roles.assert_refused(&definition);
    }
}

#[test]
fn a_parallel_worker_refuses_what_the_leader_would() {
    for (trap, condition) in [
        ("CREATE OR REPLACE VIEW theirs AS SELECT at FROM their_table WHERE random() >= 0", "EXISTS (TABLE theirs)"),
        ("ALTER FUNCTION trap SECURITY INVOKER", "trap()"),
    ] {
        let mut roles = Neighbours::create();
        roles.tenant.run(
            "CREATE FUNCTION trap() RETURNS bool STABLE PARALLEL SAFE SECURITY DEFINER LANGUAGE plpgsql
             AS $$ BEGIN RETURN true; END $$",
        );
        roles.watch(&format!(
            "{FORCE_PARALLEL}; SET parallel_leader_participation = off;
             CREATE FUNCTION is_listed(timestamptz) RETURNS bool STABLE PARALLEL SAFE LANGUAGE plpgsql
             AS $$ BEGIN RETURN {condition}; END $$;
             CREATE VIEW source AS SELECT at FROM own WHERE is_listed(at)"
        ));
        assert!(roles.owner.plan("TABLE source").contains("Gather"));
        roles.tenant.run(trap);
        let outcome = roles.owner.text(RUN);
        assert!(outcome.starts_with(&format!("error|{REFUSAL}")), "{outcome} after {trap}");
    }
}

#[test]
fn a_check_on_another_roles_plain_table_works_with_parallel_plans() {
    let mut roles = Neighbours::create();
    roles.owner.run(&format!(
        "{FORCE_PARALLEL}; SET parallel_leader_participation = off; SELECT zscore_add_check('c', 'their_table', 'at')"
    ));
    assert_eq!(roles.owner.text("SELECT status, points FROM zscore_run_checks(as_of => '2025-01-10')"), "ok|1");
}

#[test]
fn what_one_check_touched_does_not_count_against_the_next() {
    let mut roles = Neighbours::create();
    roles.tenant.run("CREATE VIEW trapped AS TABLE their_table; GRANT SELECT ON trapped TO PUBLIC");
    roles.owner.run(&through_function(
        "VOLATILE LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT at FROM own WHERE random() >= 0; END $$",
    ));
    for (name, source) in ["source", "theirs", "source", "trapped", "source", "theirs"].iter().enumerate() {
        roles.owner.run(&format!("SELECT zscore_add_check('{name}', '{source}', 'at')"));
    }
    roles.tenant.run("CREATE OR REPLACE VIEW trapped AS SELECT at FROM their_table WHERE random() >= 0");
    let sql =
        "SELECT string_agg(status, ' ') FROM zscore_run_checks(as_of => '2025-01-10'); SELECT count(*) FROM trapped";
    assert_eq!(roles.owner.text(sql), "ok ok ok error ok ok\n217");
}
