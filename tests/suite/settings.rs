//! The `zscore.*` settings.

use zscore_tests::Db;

const LOAD_LIBRARY: &str = "SELECT is_outlier(1)";

#[test]
fn a_setting_misspelt_before_the_library_loads_is_a_warning() {
    let script =
        format!("SET zscore.enable_scan = off; SET zscore.misspelt = 1; {LOAD_LIBRARY}; SHOW zscore.enable_scan;");
    let output = Db::create().psql("UTF8", script.as_bytes());
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.stdout, b"f\noff\n", "{warnings}");
    assert!(warnings.contains("WARNING") && warnings.contains("zscore.misspelt"), "{warnings:?}");
}

#[test]
fn a_setting_misspelt_after_the_library_loads_is_an_error_from_postgresql_15() {
    let mut db = Db::create();
    db.run(LOAD_LIBRARY);
    if db.major_version() >= 15 {
        db.assert_error("SET zscore.misspelt = 1", "42602", &["zscore.misspelt"]);
    }
    assert_eq!(db.text("SET zscore.enable_scan = off; SHOW zscore.enable_scan"), "off");
}
