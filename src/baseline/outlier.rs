//! `is_outlier`, and what the planner needs to know about it.

use crate::pg::call::sql_functions;
use crate::pg::options;
use crate::pg::planner::{SupportAnswer, SupportRequest};
use crate::pg::types::Text;

/// The share of rows that the planner should expect to be flagged. Its own guess is a third.
const FLAGGED_SHARE: f64 = 0.01;

sql_functions!(
    /// `is_outlier(score, threshold, direction)`
    fn zscore_is_outlier(_call: &Call, score: Option<f64>, limit: Option<f64>, direction: Option<Text>) -> bool {
        let threshold = options::threshold(limit, direction.as_deref());
        score.is_some_and(|score| threshold.flags(score))
    }

    /// The planner support function of `is_outlier`.
    fn zscore_is_outlier_support(_call: &Call, request: SupportRequest) -> SupportAnswer {
        // The direction ignores collation, and postgres_fdw keeps a call that has one on the local server.
        request
            .answer_selectivity(FLAGGED_SHARE)
            .or_else(|| request.answer_without_collation())
            .unwrap_or(SupportAnswer::NONE)
    }
);
