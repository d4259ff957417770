//! The window functions `zscore`, `modified_zscore` and `adjusted_zscore`.

mod moving;

use crate::pg::budget::FitBudget;
use crate::pg::call::{Call, EntryPoint, sql_functions};
use crate::pg::types::FromSql;
use crate::pg::window_api::{FirstArgument, Window};
use crate::pg::{options, progress};
use crate::spill::sequence::Sequence;
use crate::stats::{Fitted, Method, Rules, Value};
use moving::MovingFrame;

// The executor passes NULLs, and leaves a window function to fetch its arguments. They are listed to be checked.
sql_functions!(
    /// `zscore(x, population, min_rows, min_spread) OVER w`
    fn zscore_window(
        call: &Call<'site>,
        #[cache] scorer: &mut Option<Scorer<'site>>,
        _x: Option<Value>,
        _population: Option<bool>,
        _min_rows: Option<i64>,
        _min_spread: Option<f64>,
    ) -> Option<f64> {
        score_row(call, scorer, Method::Standard)
    }

    /// `modified_zscore(x, min_rows, min_spread) OVER w`
    fn modified_zscore_window(
        call: &Call<'site>,
        #[cache] scorer: &mut Option<Scorer<'site>>,
        _x: Option<Value>,
        _min_rows: Option<i64>,
        _min_spread: Option<f64>,
    ) -> Option<f64> {
        score_row(call, scorer, Method::Modified)
    }

    /// `adjusted_zscore(x, min_rows, min_spread) OVER w`
    fn adjusted_zscore_window(
        call: &Call<'site>,
        #[cache] scorer: &mut Option<Scorer<'site>>,
        _x: Option<Value>,
        _min_rows: Option<i64>,
        _min_spread: Option<f64>,
    ) -> Option<f64> {
        score_row(call, scorer, Method::Adjusted)
    }
);

/// The code of a method's window function.
pub fn entry_point(method: Method) -> EntryPoint {
    match method {
        Method::Standard => zscore_window,
        Method::Modified => modified_zscore_window,
        Method::Adjusted => adjusted_zscore_window,
    }
}

/// Whatever can evaluate the arguments of a window function.
pub trait Options {
    /// `x` has index 0.
    fn option<T: for<'a> FromSql<'a>>(&self, index: usize) -> Option<T>;

    #[inline]
    fn rules(&self, method: Method) -> Rules {
        let (population, rest) = if method.has_population() { (self.option(1), 2) } else { (Some(false), 1) };
        options::rules(population, self.option(rest), self.option(rest + 1))
    }
}

impl Options for Window<'_, '_> {
    #[inline(always)]
    fn option<T: for<'a> FromSql<'a>>(&self, index: usize) -> Option<T> {
        self.evaluate(index)
    }
}

/// What one window function in a query keeps from row to row.
struct Scorer<'site> {
    x: FirstArgument<'site>,
    /// The options, when they are the same for every row.
    constant_rules: Option<Rules>,
    frame: FrameState<'site>,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each function in a query")]
enum FrameState<'m> {
    Whole(Sequence<'m>, Fitted),
    Moving(MovingFrame<'m>),
}

#[inline(always)]
fn score_row<'site>(call: &Call<'site>, scorer: &mut Option<Scorer<'site>>, method: Method) -> Option<f64> {
    let window = Window::of(call);
    let scorer = match scorer {
        Some(scorer) => scorer,
        None => Scorer::start(scorer, call, window, method),
    };
    let rules = scorer.constant_rules.unwrap_or_else(|| window.rules(method));
    match &mut scorer.frame {
        FrameState::Whole(values, fitted) => {
            // Position 0 also marks a rescan, and the end of a partition that was left early.
            if window.position() == 0 {
                values.clear();
                let mut position = 0;
                while let Some(x) = scorer.x.at(window, position) {
                    values.push(x);
                    progress::count_row();
                    position += 1;
                }
                *fitted = values.fit(method);
            }
            fitted.get(rules.population).score(values.next(), &rules)
        }
        FrameState::Moving(frame) => frame.score_row(window, &scorer.x, &rules),
    }
}

impl<'site> Scorer<'site> {
    #[cold]
    fn start<'a>(
        place: &'a mut Option<Self>,
        call: &Call<'site>,
        window: Window<'_, 'site>,
        method: Method,
    ) -> &'a mut Self {
        let memory = call.site_memory().child(c"zscore window");
        let clause = window.clause();
        place.insert(Self {
            x: FirstArgument::new(window),
            constant_rules: window.has_constant_options().then(|| window.rules(method)),
            frame: if clause.is_whole_partition() {
                FrameState::Whole(
                    Sequence::new(memory, FitBudget::shared_by(window.function_count())),
                    Fitted::default(),
                )
            } else {
                FrameState::Moving(MovingFrame::new(memory.for_frame(), method, clause))
            },
        })
    }
}
