//! The functions that SQL calls in `explore` and `monitor`. Exporting one is unsafe, which those modules forbid.

use crate::explore::{self, JointRows, JointScorer};
use crate::monitor::{self, BucketNumbering, ValueCounts, checks};
use crate::pg::aggregate::{Deserialized, Internal};
use crate::pg::array::{Array, FloatArray};
use crate::pg::call::sql_functions;
use crate::pg::options;
use crate::pg::record::ResultSet;
use crate::pg::time::{AnyTime, Interval, Timestamptz};
use crate::pg::types::{Bytea, Text};

type JointState<'group> = Internal<'group, JointRows<'group>>;
type CountsState<'group> = Internal<'group, ValueCounts<'group>>;

sql_functions!(
    /// `zscore_profile`
    fn zscore_profile(call: &'call Call) -> ResultSet<'call> {
        explore::profile(call)
    }

    /// `zscore_outliers`
    fn zscore_outliers(call: &'call Call) -> ResultSet<'call> {
        explore::outliers(call)
    }

    /// `zscore_assert`
    fn zscore_assert(call: &Call) -> i64 {
        explore::assert(call)
    }

    /// `zscore_sweep`
    fn zscore_sweep(call: &'call Call) -> ResultSet<'call> {
        explore::sweep(call)
    }

    /// `zscore_histogram`
    fn zscore_histogram(call: &Call) -> String {
        explore::histogram(call)
    }

    /// `zscore_plot`
    fn zscore_plot(call: &Call) -> String {
        explore::plot(call)
    }

    /// Adds a row to `zscore_joint_agg`.
    fn zscore_joint_step(call: &Call, state: JointState<'group>, x: Option<Array>) -> JointState<'group> {
        let mut state = state;
        if let Some(x) = x {
            state.get_or_insert_with(call, |memory| JointRows::new(memory, x.len())).add(x);
        }
        state
    }

    /// Finishes `zscore_joint_agg`.
    fn zscore_joint_final(call: &'call Call, state: JointState<'group>) -> Option<Bytea<'call>> {
        let mut state = state;
        state.get()?.fit(call.result_memory())
    }

    /// `zscore_joint_parts`
    fn zscore_joint_parts(
        call: &'call Call<'site>,
        #[cache] scorer: &mut Option<&'site mut JointScorer>,
        fit: Option<Bytea>,
        x: Option<Array<'call>>,
        min_rows: Option<i64>,
        threshold: Option<f64>,
    ) -> Option<FloatArray<'call>> {
        let scorer = scorer.get_or_insert_with(|| call.site_memory().keep_until_reset(JointScorer::default()));
        scorer.parts(fit, x?, options::min_rows(min_rows), options::non_negative("threshold", threshold))
    }

    /// `zscore_series`
    fn zscore_series(call: &'call Call) -> ResultSet<'call> {
        monitor::series(call)
    }

    /// `zscore_init`
    fn zscore_init(call: &Call) {
        checks::init(call)
    }

    /// `zscore_add_check`
    fn zscore_add_check(call: &Call) {
        checks::add_check(call)
    }

    /// `zscore_drop_check`
    fn zscore_drop_check(call: &Call) {
        checks::drop_check(call)
    }

    /// `zscore_run_checks`
    fn zscore_run_checks(call: &'call Call) -> ResultSet<'call> {
        checks::run_checks(call)
    }

    /// `zscore_run`
    fn zscore_run(call: &Call) {
        checks::run_and_commit(call)
    }

    /// `zscore_status`
    fn zscore_status(call: &'call Call) -> ResultSet<'call> {
        checks::status(call)
    }

    /// `zscore_assert_checks`
    fn zscore_assert_checks(call: &Call) {
        checks::assert_checks(call)
    }

    /// `zscore_dismiss`
    fn zscore_dismiss(call: &Call) {
        checks::dismiss(call)
    }

    /// `zscore_accept`
    fn zscore_accept(call: &Call) {
        checks::accept(call)
    }

    /// `zscore_explain`
    fn zscore_explain(call: &'call Call) -> ResultSet<'call> {
        checks::explain(call)
    }

    /// `zscore_plot_incident`
    fn zscore_plot_incident(call: &Call) -> String {
        checks::plot_incident(call)
    }

    /// `zscore_watch`
    fn zscore_watch(call: &Call) -> String {
        checks::watch(call)
    }

    /// `zscore_watch_schema`
    fn zscore_watch_schema(call: &'call Call) -> ResultSet<'call> {
        checks::watch_schema(call)
    }

    /// Adds a value to `zscore_value_counts`.
    fn zscore_value_counts_step(call: &Call, state: CountsState<'group>) -> CountsState<'group> {
        let mut state = state;
        if let Some(x) = call.fields().nth(1) {
            state.get_or_insert_with(call, ValueCounts::new).add(x, call.argument_types()[1]);
        }
        state
    }

    /// Packs a worker's state.
    fn zscore_value_counts_serialize(call: &'call Call, state: CountsState<'group>) -> Option<Bytea<'call>> {
        let mut state = state;
        Some(Bytea::new(state.get()?.pack(call.result_memory())))
    }

    /// Hands a packed state to `zscore_value_counts_combine`.
    fn zscore_value_counts_deserialize(
        call: &'call Call,
        packed: Option<Bytea<'call>>,
    ) -> Option<Internal<'call, Bytea<'call>>> {
        Some(Internal::new(call.result_memory(), packed?))
    }

    /// Adds a packed state.
    fn zscore_value_counts_combine(
        call: &Call,
        state: CountsState<'group>,
        packed: Deserialized<'call, Bytea<'call>>,
    ) -> CountsState<'group> {
        let mut state = state;
        let Deserialized(mut packed) = packed;
        if let Some(packed) = packed.get() {
            state.get_or_insert_with(call, ValueCounts::new).merge_packed(packed);
        }
        state
    }

    /// Finishes `zscore_value_counts`.
    fn zscore_value_counts_final(_call: &Call, state: CountsState<'group>) -> Option<String> {
        let mut state = state;
        state.get()?.to_json()
    }

    /// `zscore_bucket_number`
    fn zscore_bucket_number(
        call: &Call<'site>,
        #[cache] numbering: &mut Option<BucketNumbering<'site>>,
        time: Option<AnyTime>,
        bucket: Option<Interval>,
        time_zone: Option<Text>,
        until: Option<Timestamptz>,
    ) -> Option<i64> {
        Some(BucketNumbering::cached(call, numbering, bucket?, &time_zone?, until?).number_of(time?))
    }
);
