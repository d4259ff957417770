//! A profile and a series of values sort their own rows. The order and the groups must be PostgreSQL's.

use zscore_tests::Db;

use crate::scan_differential::create_collation;

const TABLE: &str = r#"
    CREATE TYPE mood AS ENUM ('sad', 'calm');
    CREATE DOMAIN label AS varchar(20) COLLATE any_case;
    CREATE TABLE t AS
    SELECT nullif(h % 7, 3)::int2 AS small, h % 300 * 10000000000000000 AS big, h % 5000 AS many,
           (ARRAY['', 'null', NULL, 'a"b\', E'\n\t', 'é', 'Z', 'b', '\u0041'])[abs(h % 9) + 1] COLLATE any_case AS word,
           (ARRAY['ab', 'B', 'c'])[abs(h % 3) + 1]::label AS label, (ARRAY['a', 'bc'])[abs(h % 2) + 1]::char(4) AS padded,
           (ARRAY['ab', 'AB', 'c'])[abs(h % 3) + 1] COLLATE any_case AS either_case,
           nullif(h % 3, 0) > 0 AS flag, md5((h % 11)::text)::uuid AS id, (h % 13 / 4.0)::numeric(5, 2) AS price,
           (ARRAY[1.0, 1.00, 2])[abs(h % 3) + 1] AS either_scale, (enum_range(NULL::mood))[abs(h % 2) + 1] AS mood,
           ('{2025-01-02,2025-02-01,0044-03-15 BC,infinity}'::date[])[abs(h % 4) + 1] AS day,
           repeat('long', 3000 * abs(h % 2)) AS long,
           CASE WHEN n = 1 THEN '-infinity' ELSE timestamptz '2000-01-01Z' + hashint4(-n) % 900 * interval '1 h' END AS at,
           coalesce(('{NaN,Infinity,-Infinity}'::float8[])[n % 40], nullif(hashint8(n + 7) % 30, 5) / 8.0::float8) AS x
    FROM generate_series(1, 9000) n, hashint4(n) h;
    SET DateStyle = 'SQL, YMD'; SET array_nulls = off"#;

/// `many` outgrows the smaller `work_mem`, under which the rows take several passes to merge.
const KEYS: &str = "small big many word label padded flag id price mood day long word,small,flag";

fn each_setting(mut check: impl FnMut(&mut Db)) {
    let mut db = Db::create();
    create_collation(&mut db);
    db.run(TABLE);
    for work_mem in ["64kB", "4MB"] {
        db.run(&format!("SET work_mem = '{work_mem}'"));
        check(&mut db);
    }
}

fn json(keys: &str) -> String {
    let fields: Vec<_> = keys.split_terminator(',').map(|key| format!("'{key}', {key}")).collect();
    format!("md5(jsonb_build_object({})::text)", fields.join(", "))
}

#[track_caller]
fn assert_same(db: &mut Db, ours: &str, plain: &str) {
    let (actual, expected) = (db.rows(ours), db.rows(plain));
    assert!(!expected.is_empty() && actual.len() == expected.len(), "{} rows from {ours}", actual.len());
    assert_eq!(actual.iter().zip(&expected).find(|(a, b)| a != b), None, "{ours}");
}

#[test]
fn a_series_of_values_comes_in_the_order_of_key_time_and_value() {
    each_setting(|db| {
        for keys in KEYS.split(' ').chain([""]) {
            let order: String = keys.split_terminator(',').map(|key| format!("{key}, ")).collect();
            assert_same(
                db,
                &format!(
                    "SELECT md5(group_key::text), ts, value
                     FROM zscore_series('t', 'at', 'value', 'x', group_by => '{{{keys}}}')"
                ),
                &format!("SELECT {}, at, x FROM t ORDER BY {order}at, x", json(keys)),
            );
        }
    });
}

#[test]
fn a_profile_has_the_groups_of_group_by() {
    each_setting(|db| {
        let profile =
            |keys| format!("zscore_profile('t', '{{x}}', method => 'modified_zscore', group_by => '{{{keys}}}')");
        let finite = "FILTER (WHERE abs(x) < 'Infinity')";
        let figures =
            format!("count(x) {finite}, count(*) - count(x), percentile_cont(0.5) WITHIN GROUP (ORDER BY x) {finite}");
        for keys in KEYS.split(' ') {
            assert_same(
                db,
                &format!("SELECT md5(group_key::text), n, null_count, center FROM {}", profile(keys)),
                &format!("SELECT {}, {figures} FROM t GROUP BY {keys} ORDER BY {keys}", json(keys)),
            );
        }
        // Either spelling may stand for such a group.
        for keys in ["either_case", "either_scale"] {
            assert_same(
                db,
                &format!("SELECT n, null_count, center FROM {}", profile(keys)),
                &format!("SELECT {figures} FROM t GROUP BY {keys} ORDER BY {keys}"),
            );
        }
    });
}

#[test]
fn a_key_may_have_a_collation_that_the_user_cannot_name() {
    let mut db = Db::create();
    let reader = db.create_role("reader");
    db.run(&format!(
        "CREATE SCHEMA closed; CREATE COLLATION closed.plain FROM \"C\";
         CREATE TABLE t AS SELECT (n % 2)::text COLLATE closed.plain AS g, n AS x FROM generate_series(1, 5) n;
         GRANT SELECT ON t TO {reader}; SET ROLE {reader}"
    ));
    let counts = "SELECT array_agg(n) FROM zscore_profile('t', '{x}', group_by => '{g}')";
    assert_eq!(db.text(counts), "{2,3}");
}
