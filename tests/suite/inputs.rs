//! The types that can be scored, and how they are read.

use rand::Rng;
use zscore_tests::Db;
use zscore_tests::samples::{pick, seeded};

#[test]
fn domains_score_as_their_base_type() {
    let mut db = Db::create();
    db.run("CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN net AS price; CREATE DOMAIN wait AS interval");
    let sql = "SELECT zscore(n::net) OVER (), zscore((n * interval '1 hour')::wait) OVER (), zscore(n::net, 2, 1)
               FROM generate_series(1, 3) n";
    assert_eq!(db.text(sql), "-1|-1|-1\n0|0|0\n1|1|1");
    assert_eq!(db.text("SELECT zscore(ARRAY[1, 2, 3]::net[])"), "{-1,0,1}");
}

#[test]
fn other_types_fail_when_the_query_is_parsed() {
    let mut db = Db::create();
    for value in ["'1'::text", "now()", "true", "1::money", "current_date"] {
        db.assert_error(&format!("CREATE VIEW v AS SELECT zscore({value}) OVER ()"), "42883", &["zscore"]);
        db.assert_error(&format!("CREATE VIEW v AS SELECT zscore(ARRAY[{value}])"), "42804", &["type"]);
    }
}

#[test]
fn intervals_are_their_epoch() {
    let sql =
        "SELECT count(*) FROM unnest('{1 year,-13 months,1 day -3 hours,0.000001 s,25 months 3 days}'::interval[]) x
               WHERE zscore(x, 0, 1) = extract(epoch FROM x)::float8";
    assert_eq!(Db::create().text(sql), "5");
}

#[test]
fn infinite_intervals_score_as_themselves_where_they_exist() {
    let (mut db, sql) = (Db::create(), "SELECT zscore('{1 s,infinity,2 s,3 s,-infinity}'::interval[])");
    if db.major_version() >= 17 {
        assert_eq!(db.text(sql), "{-1,Infinity,0,1,-Infinity}");
    } else {
        db.assert_error(sql, "22007", &["infinity"]);
    }
}

#[test]
fn numerics_beyond_float8_are_refused() {
    let mut db = Db::create();
    for value in ["1e309", "-1e100000", "1e-400"] {
        db.assert_error(&format!("SELECT zscore({value}) OVER ()"), "22003", &["x is out of range"]);
    }
}

#[test]
fn toasted_numerics_are_read() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT (n || '.' || repeat('123', 5000))::numeric AS x FROM generate_series(1, 3) n");
    assert_eq!(db.text("SELECT round(zscore(x) OVER ()) FROM t"), "-1\n0\n1");
}

#[test]
fn fuzzed_numerics_round_as_the_cast_does() {
    let (mut db, mut rng) = (Db::create(), seeded(0));
    let mut csv =
        String::from("\n0\n0.000\n1.7976931348623158e308\n2.5e-324\n9007199254740993\n9007199254740993.0000000001\n");
    for _ in 0..30_000 {
        let length = pick(&mut rng, &[1, 3, 8, 12, 15, 16, 17, 20, 22, 27, 28, 40, 900]);
        let alphabet = pick(&mut rng, &[&b"0123456789"[..], b"0123456789", b"09", b"0005"]);
        let digits: String = (0..length).map(|_| char::from(pick(&mut rng, alphabet))).collect();
        let exponent = if rng.random_bool(0.8) { rng.random_range(-25..30) } else { rng.random_range(-320..308) };
        csv += &format!("{}{}.{digits}e{exponent}\n", pick(&mut rng, &["", "-"]), rng.random_range(1..10));
        // Exactly halfway between two floats.
        let odd = u128::from(rng.random_range(1u64 << 53..1 << 54) | 1);
        let places = rng.random_range(0..12);
        csv += &format!("{}e-{places}\n", odd * 5u128.pow(places));
    }
    db.run("CREATE TABLE t (x numeric)");
    db.copy_csv("t", csv.as_bytes());
    assert_eq!(db.text("SELECT x FROM t WHERE zscore(x, 0, 1) <> x::float8 LIMIT 3"), "");

    // Steps of one in the 21st digit are resolved, so the digits beyond float8 are right too.
    let sql = "SELECT x, z FROM (SELECT x FROM t WHERE abs(x) BETWEEN 1e-280 AND 1e308 OFFSET 0) t,
                    LATERAL (SELECT ('1e' || floor(log(abs(x)::float8))::int - 20)::numeric) s(step),
                    LATERAL zscore(ARRAY[x - step, x, x + step]) z
               WHERE abs(z[2]) > 1e-10 OR abs(z[3] - 1) > 1e-10 LIMIT 3";
    assert_eq!(db.text(sql), "");
}

#[test]
fn messages_arrive_in_a_database_that_is_not_utf8() {
    let mut db = Db::create_bare("ENCODING 'LATIN1'");
    db.run("CREATE EXTENSION zscore");
    db.assert_error("SELECT is_outlier(1, 3, 'höher')", "22023", &["\"höher\""]);
}
