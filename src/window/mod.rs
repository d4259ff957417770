//! The window functions `zscore` and `modified_zscore`.

mod arguments;
mod moving;

use pgrx::pg_sys::Datum;

use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::float_datum;
use crate::pg::window_api::Window;
use crate::pg::{progress, settings};
use crate::spill::sequence::{Fitted, Sequence};
use crate::stats::Method;
use arguments::Reader;
pub use arguments::read_rules;
use moving::MovingFrame;

sql_functions!(
    /// `zscore(x, population, min_rows, min_spread) OVER w`
    fn zscore_window(call: Call) -> Option<Datum> {
        score_row(call, Method::Standard)
    }

    /// `modified_zscore(x, min_rows, min_spread) OVER w`
    fn modified_zscore_window(call: Call) -> Option<Datum> {
        score_row(call, Method::Modified)
    }
);

/// What one window function in a query keeps from row to row.
struct Scorer<'m> {
    arguments: Reader<'m>,
    frame: Frame<'m>,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each function in a query")]
enum Frame<'m> {
    Whole(Sequence<'m>, Fitted),
    Moving(MovingFrame<'m>),
}

#[inline]
fn score_row(call: Call, method: Method) -> Option<Datum> {
    let window = Window::of(call);
    let scorer = call.cached(|| Scorer::new(call, window, method));
    let rules = scorer.arguments.rules(window);
    let score = match &mut scorer.frame {
        Frame::Whole(values, fitted) => {
            // Position 0 also marks a rescan, and the end of a partition that was left early.
            if window.position() == 0 {
                values.clear();
                let mut position = 0;
                while let Some(x) = scorer.arguments.x(window, position) {
                    values.push(x);
                    progress::count_row();
                    position += 1;
                }
                *fitted = values.fit();
            }
            fitted.get(rules.population).score(values.next(), &rules)
        }
        Frame::Moving(frame) => frame.score_row(window, &scorer.arguments, &rules),
    };
    score.map(float_datum)
}

impl<'m> Scorer<'m> {
    fn new(call: Call, window: Window, method: Method) -> Self {
        let memory = call.site_memory().child(c"zscore window");
        let clause = window.clause();
        Self {
            arguments: Reader::new(call, window, method, memory),
            frame: if clause.is_whole_partition() {
                Frame::Whole(
                    Sequence::new(memory, method, settings::work_mem() / window.function_count()),
                    Fitted::default(),
                )
            } else {
                Frame::Moving(MovingFrame::new(memory.for_frame(), method, clause))
            },
        }
    }
}
