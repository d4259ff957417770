//! Adding, replacing, loading and dropping checks.

use super::options;
use super::review::Review;
use super::tables::Tables;
use crate::monitor::calendar::before;
use crate::monitor::extract::Extract;
use crate::monitor::walk;
use crate::monitor::watch::{SeriesSubject, Watch};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::pg::{settings, statement, trust};
use crate::source::Source;

/// A name goes into each notification, whose size PostgreSQL limits.
const MAX_NAME_BYTES: usize = 200;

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

        options::save(tables, &name, options::of(&check.source, &check.watch, &arguments));
        tables.execute(CLOSE_SUPERSEDED, &parameters![&name]);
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
        let watch = Watch::read(SeriesSubject::read(&source, arguments), arguments);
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
