//! The rules of a score, on small inputs whose answers are known.

use approx::assert_abs_diff_eq;
use zscore_tests::Db;
use zscore_tests::oracle::assert_scores;

const TRAILING_3: &str = "ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING";

fn query(expression: &str, sql_type: &str, values: &str) -> String {
    format!("SELECT {expression} FROM unnest('{{{values}}}'::{sql_type}[]) WITH ORDINALITY t(x, id) ORDER BY id")
}

fn last(db: &mut Db, function: &str, window: &str, values: &str) -> f64 {
    db.floats(&query(&format!("{function} OVER ({window})"), "float8", values)).pop().flatten().expect("a score")
}

#[test]
fn a_value_that_left_the_frame_leaves_no_trace() {
    let mut db = Db::create();
    assert_eq!(last(&mut db, "zscore(x)", TRAILING_3, "1e12,1,2,3,4"), 2.0);
    assert_eq!(last(&mut db, "zscore(x)", TRAILING_3, "7,0.1,0,0,0,0"), 0.0);
    assert_eq!(last(&mut db, "modified_zscore(x)", TRAILING_3, "1e300,0,0,0.1,0,0,0,0"), 0.0);
}

#[test]
fn a_constant_column_scores_zero() {
    let mut db = Db::create();
    for sql_type in ["float8", "numeric", "real"] {
        let sql = format!(
            "SELECT DISTINCT zscore(0.1::{sql_type}) OVER (), modified_zscore(0.1::{sql_type}) OVER ()
             FROM generate_series(1, 1000)"
        );
        assert_eq!(db.text(&sql), "0|0");
    }
}

#[test]
fn large_offsets_and_tiny_values_keep_their_differences() {
    let mut db = Db::create();
    for (sql_type, values) in [
        ("float8", "1000000001,1000000002,1000000003"),
        ("bigint", "9007199254740993,9007199254740994,9007199254740995"),
        ("float8", "1e-200,2e-200,3e-200"),
        ("float8", "5e-324,1e-323,1.5e-323"),
        ("float8", "-1.7e308,0,1.7e308"),
    ] {
        let scores = db.floats(&query("zscore(x) OVER ()", sql_type, values));
        assert_scores(&scores, &[Some(-1.0), Some(0.0), Some(1.0)], values);
    }
}

#[test]
fn a_decimal_at_the_mean_scores_exactly_zero() {
    assert_eq!(Db::create().floats(&query("zscore(x) OVER ()", "numeric", "0.1,0.2,0.3"))[1], Some(0.0));
}

#[test]
fn a_zero_mad_falls_back_to_the_mean_deviation() {
    let scores = Db::create().floats(&query("modified_zscore(x) OVER ()", "int", "4,4,4,4,4,900"));
    assert_eq!(scores[..5], [Some(0.0); 5]);
    assert_abs_diff_eq!(scores[5].unwrap(), 4.787308, epsilon = 1e-6);
}

#[test]
fn a_jump_after_a_flat_frame_is_infinite_unless_floored() {
    let mut db = Db::create();
    for function in ["zscore", "modified_zscore"] {
        assert_eq!(last(&mut db, &format!("{function}(x)"), TRAILING_3, "5,5,5,6"), f64::INFINITY);
        assert_eq!(last(&mut db, &format!("{function}(x)"), TRAILING_3, "5,5,5,4"), f64::NEG_INFINITY);
        assert_eq!(last(&mut db, &format!("{function}(x, min_spread => 2)"), TRAILING_3, "5,5,5,6"), 0.5);
    }
}

#[test]
fn excluding_the_current_row_unmasks_it() {
    let (mut db, values) = (Db::create(), "10,11,9,10,11,9,1e6");
    let others = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW";
    assert_abs_diff_eq!(last(&mut db, "zscore(x)", "", values), 2.267787, epsilon = 1e-6);
    assert_abs_diff_eq!(last(&mut db, "zscore(x)", others, values), 1118022.808410, epsilon = 1e-6);
}

#[test]
fn an_earlier_outage_masks_only_the_plain_score() {
    let (mut db, values) = (Db::create(), "100,101,99,0,100,101,99,0");
    let trailing_7 = "ORDER BY id ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING";
    assert_abs_diff_eq!(last(&mut db, "zscore(x)", trailing_7, values), -2.267258, epsilon = 1e-6);
    assert_abs_diff_eq!(last(&mut db, "modified_zscore(x)", trailing_7, values), -67.449076, epsilon = 1e-6);
}

#[test]
fn nan_and_infinity_spoil_no_other_row() {
    let mut db = Db::create();
    for sql_type in ["float8", "real", "numeric"] {
        let sql = query("zscore(x) OVER (), is_outlier(zscore(x) OVER ())", sql_type, "1,2,3,NaN,NULL,Infinity");
        assert_eq!(db.text(&sql), "-1|f\n0|f\n1|f\nNaN|t\nNULL|f\nInfinity|t");
    }
    assert_eq!(db.text(&query("modified_zscore(x) OVER ()", "float8", "1,-Infinity")), "NULL\n-Infinity");
}

#[test]
fn a_score_beyond_float8_saturates() {
    assert_eq!(last(&mut Db::create(), "zscore(x)", TRAILING_3, "1e-300,2e-300,3e-300,-1e300"), f64::NEG_INFINITY);
}

#[test]
fn is_outlier_is_strict_and_never_null() {
    let sql =
        query("is_outlier(x), is_outlier(x, 3, 'high'), is_outlier(x, 3, 'low')", "float8", "3,-3,3.1,-3.1,NaN,NULL");
    assert_eq!(Db::create().text(&sql), "f|f|f\nf|f|f\nt|t|f\nt|f|t\nt|t|t\nf|f|f");
}

#[test]
fn text_options_ignore_case_and_spaces() {
    assert_eq!(Db::create().text("SELECT is_outlier(4, 3, ' HIGH '), is_outlier(4, direction => E'Low\\t')"), "t|f");
}

#[test]
fn known_parameters() {
    let sql = "SELECT zscore(70, 60, 8), zscore(70.0, mean => 60, stddev => 8), zscore(interval '70 s', 60, 8),
                      zscore(70, NULL, 8), zscore(70, 60, NULL), zscore(NULL::int, 60, 8),
                      zscore(0.1, 0.1, 0), zscore(1, 2, 0), zscore('NaN'::float8, 0, 1), zscore(1e308::float8, -1e308, 1e308)";
    assert_eq!(Db::create().text(sql), "1.25|1.25|1.25|NULL|NULL|NULL|0|-Infinity|NaN|2");
}

#[test]
fn arrays_keep_their_shape() {
    let mut db = Db::create();
    assert_eq!(db.text("SELECT zscore('[0:1][3:4]={{1,2},{NULL,3}}'::int[])"), "[0:1][3:4]={{-1,0},{NULL,1}}");
    assert_eq!(db.text("SELECT zscore(ARRAY[1, 3], population => true), zscore(ARRAY[1.5])"), "{-1,1}|{NULL}");
    assert_eq!(db.text("SELECT modified_zscore('{}'::numeric[]), zscore(NULL::real[])"), "{}|NULL");
}

#[test]
fn options_are_read_from_the_current_row() {
    let sql = query("zscore(x, id = 2, (ARRAY[2, 2, 5, 2])[id], (id = 4)::int * 4) OVER ()", "int", "1,1,3,3");
    let scores = Db::create().floats(&sql);
    assert_scores(&scores, &[Some(-(0.75f64.sqrt())), Some(-1.0), None, Some(0.25)], &sql);
}

#[test]
fn bad_options_name_the_argument_and_its_value() {
    let mut db = Db::create();
    for (expression, words) in [
        ("zscore(1, population => NULL) OVER ()", &["population", "NULL"][..]),
        ("zscore(1, min_rows => 1) OVER ()", &["min_rows", "is 1"]),
        ("modified_zscore(1, min_rows => NULL) OVER ()", &["min_rows", "NULL"]),
        ("modified_zscore(1, min_spread => -0.5) OVER (ROWS 1 PRECEDING)", &["min_spread", "-0.5"]),
        ("zscore(1, min_spread => 'Infinity') OVER ()", &["min_spread", "Infinity"]),
        ("zscore(ARRAY[1], population => NULL)", &["population", "NULL"]),
        ("modified_zscore(ARRAY[1], 5)", &["too many", "min_rows"]),
        ("zscore(1, 0, -1)", &["stddev", "-1"]),
        ("zscore(1, 0, 'NaN'::float8)", &["stddev", "NaN"]),
        ("zscore(1, '-Infinity'::float8, 1)", &["mean", "-Infinity"]),
        ("is_outlier(NULL, -2)", &["threshold", "-2", "is_outlier(z, 2, 'low')"]),
        ("is_outlier(1, 'NaN')", &["threshold", "NaN"]),
        ("is_outlier(1, NULL)", &["threshold", "NULL"]),
        ("is_outlier(1, 3, NULL)", &["direction", "NULL"]),
        ("is_outlier(1, 3, 'ùp')", &["direction", "\"ùp\"", "'high'"]),
    ] {
        db.assert_error(&format!("SELECT {expression}"), "22023", words);
    }
}

#[test]
fn every_object_has_a_comment_and_a_reserved_name() {
    let sql = "SELECT identity FROM pg_depend, pg_identify_object(classid, objid, 0)
               WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'zscore') AND deptype = 'e'
                 AND identity NOT LIKE '%[]'
                 AND (obj_description(objid, classid::regclass::name) IS NULL
                      OR identity !~ '^public\\.(zscore|modified_zscore|adjusted_zscore|is_outlier\\()')";
    assert_eq!(Db::create().text(sql), "");
}
