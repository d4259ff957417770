//! The window functions `zscore` and `modified_zscore`.

mod moving;

use pgrx::pg_sys::{self, Datum, NodeTag};

use crate::pg::call::{Call, as_boolean, as_float, as_integer, float_datum, sql_functions};
use crate::pg::column::{Column, Fitted};
use crate::pg::input::Input;
use crate::pg::memory::Scratch;
use crate::pg::window_api::Window;
use crate::pg::{nodes, options, progress, settings};
use crate::stats::{Method, Rules, Value};
use moving::MovingFrame;

sql_functions! {
    /// `zscore(x, population, min_rows, min_spread) OVER w`
    fn zscore_window(call) {
        score_row(call, Method::Standard)
    }

    /// `modified_zscore(x, min_rows, min_spread) OVER w`
    fn modified_zscore_window(call) {
        score_row(call, Method::Modified)
    }
}

/// The options of a window function, given a way to get the arguments after `x`.
#[inline]
pub fn read_rules(method: Method, mut argument: impl FnMut(usize) -> Option<Datum>) -> Rules {
    let (population, rest) = match method {
        Method::Standard => (argument(1).map(as_boolean), 2),
        Method::Modified => (Some(false), 1),
    };
    options::rules(population, argument(rest).map(as_integer), argument(rest + 1).map(as_float))
}

/// What one window function in a query keeps from row to row.
struct Scorer {
    source: Source,
    /// The options, when they are the same for every row.
    constant_rules: Option<Rules>,
    frame: Frame,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each function in a query")]
enum Frame {
    Whole(Column, Fitted),
    Moving(MovingFrame),
}

/// Evaluates `x`. Each row is read once, so a volatile `x` is the same in its score and in every baseline.
#[derive(Clone, Copy)]
struct Source {
    input: Input,
    /// The number of the input column, when `x` is nothing more.
    column: Option<usize>,
    scratch: Scratch,
}

impl Source {
    /// `None` past the end of the partition.
    #[inline(always)]
    fn read(self, window: Window, position: u64) -> Option<Value> {
        self.scratch.run(
            #[inline(always)]
            || {
                // SAFETY: `column` and `input` describe the first argument.
                unsafe {
                    let datum = match self.column {
                        _ if position != window.position() => window.first_argument_at(position)?,
                        Some(number) => window.column(number),
                        None => window.argument(0),
                    };
                    Some(self.input.read(datum))
                }
            },
        )
    }
}

#[inline]
fn score_row(call: Call, method: Method) -> Option<Datum> {
    let window = Window::of(call);
    let scorer = call.cached(|| Scorer::new(call, window, method));
    let rules = scorer.constant_rules.unwrap_or_else(|| read_rules(method, |index| window.argument(index)));
    let score = match &mut scorer.frame {
        Frame::Whole(column, fitted) => {
            // Position 0 also marks a rescan, and the end of a partition that was left early.
            if window.position() == 0 {
                column.clear();
                let mut position = 0;
                while let Some(x) = scorer.source.read(window, position) {
                    column.push(x);
                    progress::count_row();
                    position += 1;
                }
                *fitted = column.fit();
            }
            fitted.get(rules.population).score(column.next(), &rules)
        }
        Frame::Moving(frame) => frame.score_row(window, scorer.source, &rules),
    };
    score.map(float_datum)
}

impl Scorer {
    fn new(call: Call, window: Window, method: Method) -> Self {
        let memory = call.site_memory().child(c"zscore window");
        let clause = window.clause();
        let (column, has_constant_options) = inspect_arguments(call).unwrap_or((None, false));
        Self {
            source: Source { input: Input::require(call.argument_type(0)), column, scratch: Scratch::new(memory) },
            constant_rules: has_constant_options.then(|| read_rules(method, |index| window.argument(index))),
            frame: if clause.is_whole_partition() {
                Frame::Whole(
                    Column::new(memory, method, settings::work_mem() / window.function_count()),
                    Fitted::default(),
                )
            } else {
                Frame::Moving(MovingFrame::new(memory.for_frame(), method, clause))
            },
        }
    }
}

/// The column that `x` is, if it is one, and whether all the options are constants.
fn inspect_arguments(call: Call) -> Option<(Option<usize>, bool)> {
    // SAFETY: `fn_expr` is NULL or a node, and a function's arguments are nodes.
    unsafe {
        let function =
            nodes::downcast::<pg_sys::WindowFunc, _>((*(*call.raw()).flinfo).fn_expr, NodeTag::T_WindowFunc)?;
        let mut arguments = nodes::items::<pg_sys::Node>(function.args);
        let x = nodes::downcast::<pg_sys::Var, _>(arguments.next()?, NodeTag::T_Var);
        let column = x
            .filter(|x| i64::from(x.varno) == i64::from(pg_sys::OUTER_VAR) && x.varattno > 0)
            .map(|x| x.varattno as usize);
        Some((column, arguments.all(|option| (*option).type_ == NodeTag::T_Const)))
    }
}
