//! Seeded feeds for the tests of `zscore_series`, and assertions about their verdicts.
//!
//! Feeds and conditions are SQL over the columns of `steps`, which has a row for each group and bucket:
//!
//! | Column | Meaning |
//! |---|---|
//! | `g` | The group. Each gets its own random numbers. |
//! | `ts`, `day`, `hour` | The start of the bucket |
//! | `d` | Days since Tuesday 2019-01-01 |
//! | `month`, `day_of_month`, `weekday` | Monday is 1 |
//! | `is_workday`, `is_office_hour`, `is_month_end` | Monday to Friday; 9:00 to 17:00 on those; the month's last day |
//! | `shock` | A standard normal number, the same for the whole day |
//!
//! A feed can call `normal(mean, sd)` and `poisson(mean)`. A condition can also use the columns of `zscore_series`.

use rand::Rng;
use zscore_tests::Db;
use zscore_tests::samples::seeded;

const FIRST_DAY: &str = "date '2019-01-01'";

/// The share of a noisy feed's ordinary points that may be flagged.
pub const RARELY: f64 = 0.01;
pub const NEVER: f64 = 0.0;

pub const COUNT: &str = "'count'";
pub const SUM: &str = "'sum', 'x'";
pub const AVG: &str = "'avg', 'x'";

pub struct Feeds {
    db: Db,
    days: u32,
    bucket: &'static str,
    /// How the rows were made and how they were judged, to say in a failure.
    recipe: String,
    arguments: String,
}

impl Feeds {
    pub fn daily(days: u32) -> Self {
        Self::new(days, "1 day", 8)
    }

    pub fn hourly(days: u32) -> Self {
        Self::new(days, "1 hour", 3)
    }

    fn new(days: u32, bucket: &'static str, groups: u32) -> Self {
        let mut db = Db::create();
        let seed: f64 = seeded(days.into()).random();
        db.run(&format!(
            "SET timezone = 'UTC'; SET jit = off; SELECT setseed({seed});
             CREATE FUNCTION normal(mean float8, sd float8) RETURNS float8
             RETURN mean + sd * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random());
             CREATE FUNCTION poisson(mean float8) RETURNS int LANGUAGE plpgsql AS $$
             DECLARE
                 arrivals int := 0;
             BEGIN
                 LOOP
                     mean := mean + ln(1 - random());
                     EXIT WHEN mean <= 0;
                     arrivals := arrivals + 1;
                 END LOOP;
                 RETURN arrivals;
             END $$;
             CREATE TABLE steps AS
             WITH days AS MATERIALIZED (
                 SELECT g, d, {FIRST_DAY} + d AS day, normal(0, 1) AS shock
                 FROM generate_series(1, {groups}) g, generate_series(0, {days} - 1) d)
             SELECT days.*, ts, hour, weekday,
                    extract(month FROM day)::int AS month,
                    extract(day FROM day)::int AS day_of_month,
                    weekday <= 5 AS is_workday,
                    weekday <= 5 AND hour BETWEEN 9 AND 16 AS is_office_hour,
                    extract(day FROM day + 1) = 1 AS is_month_end
             FROM days, generate_series(day::timestamptz, day + interval '23 hours', '{bucket}') ts,
                  LATERAL (SELECT extract(hour FROM ts)::int AS hour, extract(isodow FROM day)::int AS weekday) parts
             ORDER BY g, ts;
             ANALYZE steps"
        ));
        Self { db, days, bucket, recipe: String::new(), arguments: String::new() }
    }

    /// Makes the table `t (g, at, x)`, with `count` rows spread evenly over each bucket. `x` can use the row's number `i`.
    pub fn rows(&mut self, count: &str, x: &str) -> &mut Self {
        self.recipe = format!("{count} rows of {x}");
        self.run(&format!(
            "DROP TABLE IF EXISTS t CASCADE;
             CREATE TABLE t AS
             WITH sized AS MATERIALIZED (SELECT *, round({count})::int AS size FROM steps)
             SELECT g, ts + (i - 0.5) / size * interval '{}' AS at, {x} AS x FROM sized, generate_series(1, size) i",
            self.bucket
        ))
    }

    /// Makes `t` with one row for each bucket, and none where `x` is NULL.
    pub fn values(&mut self, x: &str) -> &mut Self {
        self.rows("1", x).run("DELETE FROM t WHERE x IS NULL")
    }

    pub fn run(&mut self, sql: &str) -> &mut Self {
        self.db.run(sql);
        self
    }

    /// Judges `t` to its last day. `arguments` are those of `zscore_series` from `metric` on.
    pub fn judge(&mut self, arguments: &str) -> &mut Self {
        self.judge_until(self.days, arguments)
    }

    pub fn judge_until(&mut self, d: u32, arguments: &str) -> &mut Self {
        self.arguments = format!("{arguments}, bucket => '{}', until => {}", self.bucket, day(d));
        self.run(&format!(
            "DROP TABLE IF EXISTS verdicts;
             CREATE TABLE verdicts AS
             SELECT * FROM (SELECT (group_key->>'g')::int AS g, * FROM zscore_series('t', 'at', {}, group_by => '{{g}}')) s
             RIGHT JOIN (SELECT * FROM steps WHERE d < {d}) steps USING (g, ts)",
            self.arguments
        ))
    }

    /// Keeps the present verdicts, for [`assert_as_before`](Self::assert_as_before).
    pub fn remember(&mut self) -> &mut Self {
        self.run("DROP TABLE IF EXISTS remembered; CREATE TABLE remembered AS TABLE verdicts; CREATE INDEX ON remembered (g, ts)")
    }

    /// Asserts that the chosen points have the remembered values in `columns`.
    #[track_caller]
    pub fn assert_as_before(&mut self, chosen: &str, columns: &str) -> &mut Self {
        let before = format!("SELECT ROW({columns})::text FROM remembered WHERE (g, ts) = (verdicts.g, verdicts.ts)");
        self.assert_all(chosen, &format!("ROW({columns})::text = ({before})"))
    }

    #[track_caller]
    pub fn assert_flagged(&mut self, chosen: &str) -> &mut Self {
        self.assert_all(chosen, "status = 'outlier' AND reason <> ''")
    }

    /// Asserts that the chosen points are judged and found ordinary, but for the share `allowed`.
    #[track_caller]
    pub fn assert_quiet(&mut self, chosen: &str, allowed: f64) -> &mut Self {
        self.assert_most(chosen, "status = 'ok'", allowed)
    }

    #[track_caller]
    pub fn assert_all(&mut self, chosen: &str, claim: &str) -> &mut Self {
        self.assert_most(chosen, claim, NEVER)
    }

    /// Asserts an aggregate claim about each group's chosen points.
    #[track_caller]
    pub fn assert_in_each_group(&mut self, chosen: &str, claim: &str) -> &mut Self {
        let failing = format!("SELECT g FROM verdicts WHERE {chosen} GROUP BY g HAVING ({claim}) IS NOT TRUE");
        self.assert_all(chosen, &format!("g NOT IN ({failing})"))
    }

    #[track_caller]
    fn assert_most(&mut self, chosen: &str, claim: &str, allowed: f64) -> &mut Self {
        let offending = format!("FROM verdicts WHERE ({chosen}) AND ({claim}) IS NOT TRUE");
        let points = self.db.float(&format!("SELECT count(*) FROM verdicts WHERE {chosen}"));
        let offenders = self.db.float(&format!("SELECT count(*) {offending}"));
        assert!(points > 0.0, "no point has {chosen}");
        assert!(
            offenders <= allowed * points,
            "{offenders} of {points} points with {chosen}\nfail {claim}\nfeed: {}\narguments: {}\n\
             g|bucket|d|value|expected|low|high|status|reason|incident\n{}",
            self.recipe,
            self.arguments,
            self.db.text(&format!(
                "SELECT g, to_char(ts, 'Dy YYYY-MM-DD HH24:MI'), d, round(value::numeric, 3), round(expected::numeric, 3),
                        round(low::numeric, 3), round(high::numeric, 3), status, reason, incident
                 {offending} ORDER BY g, ts LIMIT 10"
            ))
        );
        self
    }
}

/// SQL for the start of day `d`.
pub fn day(d: u32) -> String {
    format!("{FIRST_DAY} + {d}")
}
