//! A simulated table of orders with 20 columns, for `zscore_watch` to be tried on.

use crate::Db;

/// The time of a day's start. Day 0 is a Monday.
pub const DAY_FUNCTION: &str = "
    SET timezone = 'UTC';
    CREATE FUNCTION day(n int) RETURNS timestamptz
    LANGUAGE sql IMMUTABLE AS $$ SELECT timestamptz '2024-01-01 00:00Z' + n * interval '24 hours' $$";

/// Makes table `shop`, with no faults. It has quiet weekends, growth, long tails, rare values, keys and date parts.
pub fn create(db: &mut Db, seed: u32, days: u32, rows_a_day: u32) {
    let normal = "(sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()))";
    db.run(&format!(
        "SELECT setseed({seed} / 1e6);
         CREATE TABLE shop AS
         WITH days AS MATERIALIZED (
             SELECT d, {rows_a_day} * (1 + d / 1000.0) * CASE WHEN d % 7 >= 5 THEN 0.6 ELSE 1 END
                       * exp(0.05 * {normal}) AS mean
             FROM generate_series(0, {days} - 1) AS d)
         SELECT row_number() OVER () AS id, day(d) + random() * interval '24 hours' AS at,
                row_number() OVER () + 1000 AS receipt, (random() * 1e6)::int AS customer_id,
                extract(month FROM day(d))::int AS month, to_char(day(d), 'YYYY-MM-DD') AS batch,
                exp(3.5 + 0.8 * {normal})::numeric(12, 2) AS amount, (1 - random()) ^ (-1 / 2.0) AS weight,
                {normal} * 20 AS margin, (1 - ln(1 - random()))::int AS quantity,
                CASE WHEN random() < 0.1 THEN (random() * 30)::int ELSE 0 END AS discount,
                CASE WHEN random() < 0.7 THEN 1 + (random() * 4)::int END AS rating,
                -ln(1 - random()) * interval '1 hour' AS wait,
                (ARRAY['DE', 'FR', 'US', 'US', 'GB'])[1 + floor(random() * 5)] AS country,
                CASE WHEN d % 7 < 5 AND random() < 0.3 THEN 'office' WHEN random() < 0.5 THEN 'web' ELSE 'app' END AS channel,
                'brand ' || floor(-3 * ln(1 - random())) AS brand, random() < 0.02 AS is_gift,
                CASE WHEN random() < 0.05 THEN md5(random()::text) END AS coupon, md5(random()::text) AS token,
                CASE WHEN random() < 0.9 THEN day(d + 2) END AS shipped_at
         FROM days, LATERAL (SELECT (mean + sqrt(mean) * {normal})::int AS rows OFFSET 0) AS r, generate_series(1, rows)"
    ));
}

/// Runs the checks on the night after a day, and returns how many incidents are new.
pub fn run_after(db: &mut Db, day: u32) -> u32 {
    let outcome =
        db.rows(&format!("SELECT status, new_incidents, message FROM zscore_run_checks(as_of => day({day} + 1))"));
    assert!(outcome.iter().all(|row| row[0] != "error"), "day {day}: {outcome:?}");
    outcome.iter().map(|row| row[1].parse::<u32>().unwrap()).sum()
}
