//! `is_outlier`, and what the planner needs to know about it.

use pgrx::pg_sys::{self, Datum, NodeTag, Oid};

use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::Fields;
use crate::pg::{nodes, options};

/// The share of rows that the planner should expect to be flagged. Its own guess is a third.
const FLAGGED_SHARE: f64 = 0.01;

sql_functions!(
    /// `is_outlier(score, threshold, direction)`
    fn zscore_is_outlier(call: Call) -> Option<Datum> {
        let threshold = options::threshold(call.float(1), call.bytes(2));
        Some(call.float(0).is_some_and(|score| threshold.flags(score)).into())
    }

    /// The planner support function of `is_outlier`.
    fn zscore_is_outlier_support(call: Call) -> Option<Datum> {
        let request = call.datum(0)?.cast_mut_ptr::<pg_sys::Node>();
        // SAFETY: the argument is a request node, and each type matches its tag.
        unsafe {
            if let Some(estimate) =
                nodes::downcast::<pg_sys::SupportRequestSelectivity, _>(request, NodeTag::T_SupportRequestSelectivity)
            {
                estimate.selectivity = FLAGGED_SHARE;
                return Some(request.into());
            }
            match nodes::downcast::<pg_sys::SupportRequestSimplify, _>(request, NodeTag::T_SupportRequestSimplify) {
                // The direction ignores collation, and postgres_fdw keeps a call that has one on the local server.
                Some(simplify) if (*simplify.fcall).inputcollid != Oid::INVALID => {
                    let copy = pg_sys::copyObjectImpl(simplify.fcall.cast()).cast::<pg_sys::FuncExpr>();
                    (*copy).inputcollid = Oid::INVALID;
                    Some(copy.into())
                }
                _ => Some(Datum::null()),
            }
        }
    }
);
