//! Reads a window function's value and options.

use pgrx::pg_sys::{self, Datum, NodeTag};

use crate::pg::call::Call;
use crate::pg::datum::{as_boolean, as_float, as_integer};
use crate::pg::input::Input;
use crate::pg::memory::{Memory, Scratch};
use crate::pg::window_api::Window;
use crate::pg::{nodes, options};
use crate::stats::{Method, Rules, Value};

/// The options of a window function, given a way to get the arguments after `x`.
#[inline]
pub fn read_rules(method: Method, mut argument: impl FnMut(usize) -> Option<Datum>) -> Rules {
    let (population, rest) = match method {
        Method::Standard => (argument(1).map(as_boolean), 2),
        Method::Modified => (Some(false), 1),
    };
    options::rules(population, argument(rest).map(as_integer), argument(rest + 1).map(as_float))
}

/// The arguments of one window function in a query.
pub struct Reader<'m> {
    method: Method,
    input: Input,
    /// The number of the input column, when `x` is nothing more.
    column: Option<usize>,
    /// The options, when they are the same for every row.
    constant_rules: Option<Rules>,
    scratch: Scratch<'m>,
}

impl<'m> Reader<'m> {
    pub fn new(call: Call, window: Window, method: Method, memory: Memory<'m>) -> Self {
        let (column, has_constant_options) = inspect(call).unwrap_or((None, false));
        Self {
            method,
            input: Input::require(call.argument_type(0)),
            column,
            constant_rules: has_constant_options.then(|| read_rules(method, |index| window.argument(index))),
            scratch: Scratch::new(memory),
        }
    }

    /// The options for the current row.
    #[inline]
    pub fn rules(&self, window: Window) -> Rules {
        self.constant_rules.unwrap_or_else(|| read_rules(self.method, |index| window.argument(index)))
    }

    /// `x` at a position, or `None` past the end of the partition.
    ///
    /// Callers read each row once, so a volatile `x` is the same in its score and in every baseline.
    #[inline(always)]
    pub fn x(&self, window: Window, position: u64) -> Option<Value> {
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

/// The column that `x` is, if it is one, and whether all the options are constants.
fn inspect(call: Call) -> Option<(Option<usize>, bool)> {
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
