//! What a custom scan needs of the executor: its children's rows, its expressions, its own result, and EXPLAIN.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;

use pgrx::pg_sys::{
    self, Datum, EState, ExplainState, ExprContext, ExprState, List, NodeTag, PlanState, ScanState, TupleTableSlot,
};

use super::datum::float_datum;
use super::field::Field;
use super::guard::{guarded, import};
use super::memory::{Buffer, Memory};
use super::nodes::{self, items};
use super::progress;
use super::record::ResultRow;
use super::row::{self, ScanRow, ScanRowType};
use super::types::FromSql;
use super::{catalog, text};

import! {
    fn ExecInitNode(plan: *mut pg_sys::Plan, state: *mut EState, flags: c_int) -> *mut PlanState;
    fn ExecReScan(node: *mut PlanState);
    fn ExecEndNode(node: *mut PlanState);
    fn MemoryContextReset(context: pg_sys::MemoryContext);
    fn ExplainPropertyList(label: *const c_char, items: *mut List, output: *mut ExplainState);
    fn ExplainPropertyText(label: *const c_char, text: *const c_char, output: *mut ExplainState);
    fn ExplainPropertyInteger(label: *const c_char, unit: *const c_char, value: i64, output: *mut ExplainState);
}

/// A plan node whose rows are read forwards.
pub struct ChildPlan<'m> {
    state: *mut PlanState,
    /// Where each column of `row` stands in the node's own rows.
    sources: &'m [usize],
    /// How many of the node's columns have to be read.
    width: usize,
    row: ScanRow<'m>,
    has_row: bool,
}

impl<'m> ChildPlan<'m> {
    /// Begins `plan`, and checks that the columns at `sources` make a row of `row_type`.
    ///
    /// # Safety
    /// `plan` must be a child of a node that is beginning with `executor` and `flags`, in a query that lasts for `'m`.
    pub unsafe fn begin(
        memory: Memory<'m>,
        plan: *mut pg_sys::Plan,
        executor: *mut EState,
        flags: c_int,
        row_type: &'m ScanRowType<'m>,
        sources: &'m [usize],
    ) -> Self {
        assert_eq!(sources.len(), row_type.width());
        let unneeded = (pg_sys::EXEC_FLAG_REWIND | pg_sys::EXEC_FLAG_BACKWARD | pg_sys::EXEC_FLAG_MARK) as c_int;
        // SAFETY: as promised.
        let state = unsafe { ExecInitNode(plan, executor, flags & !unneeded) };
        for (column, &source) in sources.iter().enumerate() {
            // SAFETY: a node that has begun describes its rows.
            let attribute = unsafe { row::attribute(pg_sys::ExecGetResultType(state), source) };
            row::require_type(attribute.atttypid, row_type.type_id(column));
        }
        let width = sources.iter().map(|source| source + 1).max().unwrap_or(0);
        Self { state, sources, width, row: ScanRow::new(memory, row_type), has_row: false }
    }

    /// For the parent to show to PostgreSQL.
    pub fn state(&self) -> *mut PlanState {
        self.state
    }

    /// Moves to the next row, if there is one.
    #[inline(always)]
    pub fn next(&mut self) -> Option<&ScanRow<'m>> {
        let state = self.state;
        let width = self.width;
        self.has_row = false;
        progress::count_row();
        // SAFETY: this is ExecProcNode. The types were checked, and the values stay until the node runs again.
        unsafe {
            if !(*state).chgParam.is_null() {
                ExecReScan(state);
            }
            let code = (*state).ExecProcNode.expect("an initialized node");
            // One guard serves both calls, as it costs about as much as either.
            let fetched = guarded(|| {
                let fetched = code(state);
                if !row::holds_row(fetched) {
                    return std::ptr::null_mut();
                }
                row::deform(fetched, width);
                fetched
            });
            self.row.load(fetched.as_ref()?, self.sources.iter().copied());
        }
        self.has_row = true;
        Some(&self.row)
    }

    /// The row that [`next`](Self::next) last gave.
    #[inline(always)]
    pub fn current(&self) -> Option<&ScanRow<'m>> {
        self.has_row.then_some(&self.row)
    }

    /// Starts the rows again. The parent's ExecReScan has already passed on its changed parameters.
    pub fn rescan(&mut self) {
        self.has_row = false;
        // SAFETY: the node has begun. One whose parameters changed rescans itself when it is next read.
        unsafe {
            if (*self.state).chgParam.is_null() {
                ExecReScan(self.state);
            }
        }
    }

    pub fn end(self) {
        // SAFETY: the node has begun, and this was the only way to run it.
        unsafe { ExecEndNode(self.state) }
    }
}

/// An expression that refers to no row.
pub struct CompiledExpr<'m> {
    state: *mut ExprState,
    type_id: pg_sys::Oid,
    context: *mut ExprContext,
    query: PhantomData<&'m ()>,
}

impl CompiledExpr<'_> {
    /// # Safety
    /// `expression` must be such an expression from the plan of `node`, whose query must outlast the result.
    pub unsafe fn new(expression: *mut pg_sys::Expr, node: *mut PlanState) -> Self {
        // SAFETY: as promised.
        unsafe {
            Self {
                state: pg_sys::ExecInitExpr(expression, node),
                type_id: catalog::base_type(pg_sys::exprType(expression.cast())),
                context: (*node).ps_ExprContext,
                query: PhantomData,
            }
        }
    }

    /// `None` is NULL.
    pub fn evaluate<T: for<'a> FromSql<'a>>(&self) -> Option<T> {
        let mut is_null = false;
        // SAFETY: it needs no row. The value has the expression's type, and a `T` borrows nothing from it.
        let field = unsafe {
            let value = evaluate(self.state, self.context, &mut is_null);
            Field::new(self.type_id, (!is_null).then_some(value), Memory::new((*self.context).ecxt_per_tuple_memory))
        };
        field.get(|| "an option".into())
    }
}

/// A column that a scan adds to its child's row.
pub enum Computed<'row> {
    Float(Option<f64>),
    Row(ResultRow<'row>),
}

/// Computes the target list of a scan whose tuple is a row followed by [`Computed`] columns.
pub struct Projection<'m> {
    node: *mut ScanState,
    row_type: &'m ScanRowType<'m>,
    computed_types: Buffer<'m, pg_sys::Oid>,
    /// When the result needs no computing: each column's place in the scan tuple, or `None` for a NULL constant.
    copies: Option<Buffer<'m, Option<usize>>>,
}

impl<'m> Projection<'m> {
    /// # Safety
    /// `node` must be a custom scan that is beginning, in a query that lasts for `'m`.
    pub unsafe fn new(
        memory: Memory<'m>,
        node: *mut ScanState,
        row_type: &'m ScanRowType<'m>,
        computed: usize,
    ) -> Self {
        // SAFETY: as promised. A target list holds target entries.
        unsafe {
            let scanned = (*(*node).ss_ScanTupleSlot).tts_tupleDescriptor;
            assert!(scanned == row_type.descriptor());
            let computed_types = (0..computed).map(|index| row::attribute(scanned, row_type.width() + index).atttypid);
            let copies = items::<pg_sys::TargetEntry>((*(*node).ps.plan).targetlist).map(|entry| {
                if let Some(variable) = nodes::downcast::<pg_sys::Var, _>((*entry).expr, NodeTag::T_Var) {
                    let source = variable.varattno as usize - 1;
                    row::require_type(row::attribute(scanned, source).atttypid, variable.vartype);
                    return Some(Some(source));
                }
                let constant = nodes::downcast::<pg_sys::Const, _>((*entry).expr, NodeTag::T_Const)?;
                constant.constisnull.then_some(None)
            });
            let copies = copies.collect::<Option<Vec<_>>>().map(|copies| memory.collect(copies));
            Self { node, row_type, computed_types: memory.collect(computed_types), copies }
        }
    }

    pub fn computed_types(&self) -> &[pg_sys::Oid] {
        &self.computed_types
    }

    /// The node's result, which points into `row`. Any columns of the scan tuple after the computed ones are NULL.
    #[inline(always)]
    pub fn project(
        &mut self,
        row: &ScanRow,
        computed: impl for<'row> Fn(usize, Memory<'row>) -> Computed<'row>,
    ) -> *mut TupleTableSlot {
        row.assert_type(self.row_type);
        // SAFETY: this is ResetExprContext, which a scan does before each row.
        let row_memory = unsafe {
            let context = (*(*self.node).ps.ps_ExprContext).ecxt_per_tuple_memory;
            if !(*context).isReset || !(*context).firstchild.is_null() {
                MemoryContextReset(context);
            }
            Memory::new(context)
        };
        let fields = row.fields();
        let scanned = |index: usize| {
            let Some(index) = index.checked_sub(fields.len()) else { return fields[index].get() };
            let declared = *self.computed_types.get(index)?;
            let (type_id, datum) = match computed(index, row_memory) {
                Computed::Float(number) => (pg_sys::FLOAT8OID, float_datum(number?)),
                Computed::Row(row) => row.typed(),
            };
            assert!(type_id == declared, "a column of another type");
            Some(datum)
        };
        // SAFETY: a custom scan's slots are virtual, and their types have been checked.
        unsafe {
            let Some(copies) = &self.copies else {
                row::fill_slot((*self.node).ss_ScanTupleSlot, scanned);
                return self.compute();
            };
            let result = (*self.node).ps.ps_ResultTupleSlot;
            row::fill_slot(result, |index| copies[index].and_then(scanned));
            result
        }
    }

    /// # Safety
    /// The scan tuple must be filled.
    unsafe fn compute(&mut self) -> *mut TupleTableSlot {
        // SAFETY: this is ExecScan's last step. A target list that is not just copies has a projection.
        unsafe {
            let context = (*self.node).ps.ps_ExprContext;
            let projection = (*self.node).ps.ps_ProjInfo;
            (*context).ecxt_scantuple = (*self.node).ss_ScanTupleSlot;
            let result = (*projection).pi_state.resultslot;
            row::mark_filled(result);
            // PostgreSQL 18 asserts that a projection has nowhere to put a result, and earlier versions write one.
            let mut is_null = false;
            let is_null = if cfg!(feature = "pg18") { std::ptr::null_mut() } else { &raw mut is_null };
            evaluate(&raw mut (*projection).pi_state, context, is_null);
            result
        }
    }
}

/// ExecEvalExprSwitchContext.
///
/// # Safety
/// The expression must be ready to run in `context`.
unsafe fn evaluate(expression: *mut ExprState, context: *mut ExprContext, is_null: *mut bool) -> Datum {
    // SAFETY: as promised.
    unsafe {
        let code = (*expression).evalfunc.expect("a compiled expression");
        Memory::new((*context).ecxt_per_tuple_memory).enter(|| guarded(|| code(expression, context, is_null)))
    }
}

/// The part of EXPLAIN's output that describes one custom scan.
pub struct Explain {
    plan: *mut pg_sys::CustomScan,
    deparse_context: *mut List,
    output: *mut ExplainState,
}

impl Explain {
    /// # Safety
    /// The arguments must be those of a call to `ExplainCustomScan` for `plan`, and that call must outlast the result.
    pub unsafe fn new(plan: *mut pg_sys::CustomScan, ancestors: *mut List, output: *mut ExplainState) -> Self {
        // SAFETY: as promised.
        let deparse_context =
            unsafe { pg_sys::set_deparse_context_plan((*output).deparse_cxt, plan.cast(), ancestors) };
        Self { plan, deparse_context, output }
    }

    /// A column of the scan tuple, as SQL.
    pub fn scan_column(&self, index: usize) -> String {
        // SAFETY: a target list holds target entries, and the result is a C string.
        unsafe {
            let entry = items::<pg_sys::TargetEntry>((*self.plan).custom_scan_tlist).nth(index).expect("a column");
            let is_verbose = (*self.output).verbose;
            text::from_c_string(pg_sys::deparse_expression(
                (*entry).expr.cast(),
                self.deparse_context,
                is_verbose,
                false,
            ))
        }
    }

    pub fn list(&mut self, label: &CStr, values: &[String]) {
        let values: Vec<_> = values.iter().map(|value| text::to_server(value)).collect();
        let list = nodes::list(values.iter().map(|value| value.as_ptr().cast_mut()));
        // SAFETY: the list holds C strings, which are only read.
        unsafe { ExplainPropertyList(label.as_ptr(), list, self.output) }
    }

    pub fn text(&mut self, label: &CStr, value: &str) {
        // SAFETY: both are C strings.
        unsafe { ExplainPropertyText(label.as_ptr(), text::to_server(value).as_ptr(), self.output) }
    }

    pub fn integer(&mut self, label: &CStr, value: i64) {
        // SAFETY: the label is a C string, and the unit may be NULL.
        unsafe { ExplainPropertyInteger(label.as_ptr(), std::ptr::null(), value, self.output) }
    }
}
