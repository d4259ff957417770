//! `zscore_series`.

use pgrx::pg_sys::{Datum, FLOAT8OID, INT8OID, JSONBOID, TEXTOID, TIMESTAMPTZOID};

use super::calendar::checked_instant;
use super::detect::{Incidents, Status};
use super::extract::Extract;
use super::walk::{self, Listener, Point};
use super::watch::{Subject, Watch};
use crate::pg::arguments::Arguments;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::float_datum;
use crate::pg::error::Report;
use crate::pg::memory::{OwnedMemory, Scratch};
use crate::pg::record::ResultSet;
use crate::pg::{options, text, varlena};
use crate::source::Source;

sql_functions!(
    /// `zscore_series(source, time_column, ...)`
    fn zscore_series(call: Call) -> Option<Datum> {
        let mut arguments = Arguments::new(call);
        let source = Source::open(call, arguments.datum());
        let subject = Subject::read(&source, &mut arguments);
        let since = arguments.integer().map(|since| checked_instant("since", since));
        let until = checked_instant("until", options::required("until", arguments.integer()));
        let watch = Watch::read(subject, &mut arguments);
        if since.is_some_and(|since| since > until) {
            Report::bad_argument("since is later than until").raise();
        }
        let since = since.map(|since| watch.start_of_point_at(since));

        let owned = OwnedMemory::new(call.result_memory(), c"zscore output");
        let (f, memory) = (FLOAT8OID, owned.get());
        let mut output = Output {
            result: ResultSet::new(call, [JSONBOID, TIMESTAMPTZOID, f, INT8OID, f, f, f, f, TEXTOID, TEXTOID, INT8OID]),
            since: since.unwrap_or(i64::MIN),
            key: Datum::null(),
            key_memory: Scratch::new(memory),
            incidents: Incidents::new(0),
            statuses: Status::ALL.map(|status| text::datum(status.name())),
        };
        walk::run(&Extract { source: &source, watch: &watch, since, until }, memory, &mut output);
        None
    }
);

struct Output<'m> {
    result: ResultSet<11>,
    since: i64,
    key: Datum,
    /// Holds the current group's key and no other.
    key_memory: Scratch<'m>,
    incidents: Incidents,
    statuses: [Datum; 4],
}

impl Listener for Output<'_> {
    fn start_group(&mut self, key: &[u8], incidents: Incidents) {
        self.key = self.key_memory.run(|| varlena::datum(key));
        self.incidents = incidents;
    }

    fn point(&mut self, Point { time, value, rows, verdict }: Point) {
        if time < self.since {
            return;
        }
        let [expected, low, high] = verdict.band().map(|x| x.map(float_datum));
        let row = [
            Some(self.key),
            Some(time.into()),
            value.map(float_datum),
            Some(rows.into()),
            expected,
            low,
            high,
            verdict.score.map(float_datum),
            Some(self.statuses[verdict.status as usize]),
            verdict.reason.map(|reason| varlena::datum(reason.as_bytes())),
            self.incidents.next(verdict.status).map(Datum::from),
        ];
        // SAFETY: the fields have the types that the result was made with.
        unsafe { self.result.push(row) };
    }
}
