//! `zscore_series`.

use pgrx::pg_sys::{FLOAT8OID, INT8OID, JSONBOID, TEXTOID, TIMESTAMPTZOID};

use super::calendar::checked_instant;
use super::detect::{Incidents, Status};
use super::extract::Extract;
use super::walk::{self, JudgedPoint, Listener};
use super::watch::{SeriesSubject, Watch};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::Report;
use crate::pg::record::ResultSet;
use crate::pg::time::Timestamptz;
use crate::pg::types::{Jsonb, KeptText};
use crate::source::Source;

/// `zscore_series(source, time_column, ...)`
pub fn series<'call>(call: &'call Call) -> ResultSet<'call> {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let subject = SeriesSubject::read(&source, &arguments);
    let since = arguments.get("since").map(|Timestamptz(since)| checked_instant("since", since));
    let until = checked_instant("until", arguments.required::<Timestamptz>("until").0);
    let watch = Watch::read(subject, &arguments).with_policy(&arguments);
    if since.is_some_and(|since| since > until) {
        Report::bad_argument("since is later than until").raise();
    }
    let since = since.map(|since| watch.start_of_point_at(since));

    let mut output = SeriesOutput {
        result: ResultSet::new(
            call,
            &[
                JSONBOID,
                TIMESTAMPTZOID,
                FLOAT8OID,
                INT8OID,
                FLOAT8OID,
                FLOAT8OID,
                FLOAT8OID,
                FLOAT8OID,
                TEXTOID,
                TEXTOID,
                INT8OID,
            ],
        ),
        since: since.unwrap_or(i64::MIN),
        key: None,
        statuses: [Status::Ok, Status::Outlier, Status::WarmingUp, Status::NoData]
            .map(|status| (status, KeptText::new(status.name()))),
        incidents: Incidents::new(0),
    };
    walk::run(
        &Extract { source: &source, watch: &watch, since, until },
        call.result_memory(),
        &mut output,
        |output, key| {
            output.key = Some(Jsonb::parse(key));
            output.incidents = Incidents::new(watch.merge_gap);
        },
    );
    output.result
}

struct SeriesOutput<'call> {
    result: ResultSet<'call>,
    since: i64,
    key: Option<Jsonb>,
    statuses: [(Status, KeptText); 4],
    incidents: Incidents,
}

impl Listener for SeriesOutput<'_> {
    fn point(&mut self, JudgedPoint { time, value, rows, verdict, .. }: JudgedPoint) {
        if time < self.since {
            return;
        }
        let [expected, low, high] = verdict.band();
        let (_, status) = self.statuses.iter().find(|(status, _)| *status == verdict.status).expect("a listed status");
        self.result.push([
            &self.key,
            &Timestamptz(time),
            &value,
            &(rows as i64),
            &expected,
            &low,
            &high,
            &verdict.score,
            status,
            &verdict.reason,
            &self.incidents.next(&verdict),
        ]);
    }
}
