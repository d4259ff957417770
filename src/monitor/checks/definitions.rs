//! Adding, replacing, loading and dropping checks.

use super::review::Review;
use super::tables::Tables;
use crate::monitor::calendar::before;
use crate::monitor::extract::Extract;
use crate::monitor::walk;
use crate::monitor::watch::{Subject, Watch};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::pg::{settings, statement, trust};
use crate::source::Source;

const MAX_NAME_BYTES: usize = 200;

/// A replacement that measures something else starts afresh, as does one that was run with a time in the future.
/// The old incidents stay, but say nothing about the new series.
const SAVE: &str = "
    INSERT INTO @.zscore_checks AS c (name, source, time_column, metric, value_column, bucket, group_by, direction,
                                      time_zone, threshold, history, season, min_rows, min_spread, merge_gap, delay)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, lower(btrim($12)), $13, $14, $15, $16)
    ON CONFLICT (name) DO UPDATE
    SET (source, time_column, metric, value_column, bucket, group_by, direction, time_zone,
         threshold, history, season, min_rows, min_spread, merge_gap, delay)
        = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, excluded.season, $13, $14, $15, $16),
        (revision, watched_from, judged_until) = (
            SELECT c.revision + (NOT carries_on)::int, CASE WHEN carries_on THEN c.watched_from END,
                   CASE WHEN carries_on THEN c.judged_until END
            FROM (SELECT (c.source, c.time_column, c.metric, c.value_column, c.bucket, c.group_by, c.time_zone)
                         IS NOT DISTINCT FROM ($2, $3, $4, $5, $6, $7, $9)
                         AND (c.judged_until > clock_timestamp()) IS NOT TRUE) AS s(carries_on))";

const CLOSE_SUPERSEDED: &str = "
    UPDATE @.zscore_incidents i SET state = CASE state WHEN 'open' THEN 'closed' ELSE state END, is_ongoing = false
    FROM @.zscore_checks c WHERE c.name = $1 AND i.check_name = $1 AND i.revision < c.revision AND i.is_ongoing";

/// `zscore_add_check(name, source, time_column, ..., delay)`
pub fn add_check(call: &Call) {
    let arguments = Arguments::of_call(call);
    let name = arguments.required::<String>("name").trim().to_owned();
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        Report::bad_argument(format!("name must have 1 to {MAX_NAME_BYTES} bytes, but has {}", name.len())).raise();
    }
    Tables::with(|tables| {
        let check = Check::read(Source::of_argument(call, &arguments), &arguments, Timestamptz::now().0);
        if check.source.is_temporary {
            Report::new(
                Code::ERRCODE_WRONG_OBJECT_TYPE,
                format!("source {} is temporary, so a later run would not find it", check.source.name),
            )
            .raise();
        }
        // Whatever would go wrong tonight goes wrong now.
        let mut review = Review::new(&check.watch, check.until, None, None);
        check.walk(call, &mut review);

        let subject = &check.watch.subject;
        let mut parameters = parameters![
            &name,
            &check.source.quoted,
            &subject.time.name,
            subject.metric.name(),
            subject.value.as_ref().map(|column| &column.name),
            arguments.field("bucket"),
            subject.grouping.0.iter().map(|column| column.name.clone()).collect::<Vec<_>>(),
            subject.direction.name(),
            subject.calendar.zone.name(),
        ];
        for option in ["threshold", "history", "season", "min_rows", "min_spread", "merge_gap", "delay"] {
            parameters.bind(arguments.field(option));
        }
        tables.execute(SAVE, &parameters);
        tables.execute(CLOSE_SUPERSEDED, &parameters);
    });
}

/// `zscore_drop_check(name)`
pub fn drop_check(call: &Call) {
    let name = Arguments::of_call(call).required("name");
    Tables::with(|tables| {
        let parameters = parameters![tables.lock(Some(&[name]))];
        tables.execute("DELETE FROM @.zscore_checks WHERE name = ANY ($1)", &parameters);
    });
}

/// A check's series, at one moment.
pub struct Check {
    source: Source,
    pub watch: Watch,
    /// The end of what can be judged: that moment less the delay, and back to the end of the last whole bucket.
    pub until: i64,
}

impl Check {
    /// `arguments` are those of `zscore_add_check`, or a row of `zscore_checks`.
    pub fn read(source: Source, arguments: &Arguments, as_of: i64) -> Self {
        let watch = Watch::read(Subject::read(&source, arguments), arguments);
        let until = watch.start_of_point_at(before(as_of, "delay", arguments.required("delay")));
        Self { source, watch, until }
    }

    pub fn walk(&self, call: &Call, review: &mut Review) {
        let extract =
            Extract { source: &self.source, watch: &self.watch, since: Some(review.since()), until: self.until };
        // Group keys are compared from run to run, so they must not depend on the connection that runs the check.
        let zone = self.watch.subject.calendar.zone.name();
        let fixed = [(c"timezone", zone.as_str()), (c"intervalstyle", "postgres"), (c"extra_float_digits", "1")];
        trust::refusing_others_code(|| {
            settings::with(&fixed, || {
                statement::with_own_changes(|| walk::run(&extract, call.result_memory(), review))
            });
        });
        review.finish_group();
    }
}
