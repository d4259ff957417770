//! Reading and making PostgreSQL's nodes and lists, and a safe view of those that are expressions.

use std::ffi::c_void;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, List, Node, NodeTag, Oid};

use super::catalog;
use super::field::Field;
use super::guard::{self, import};
use super::memory::Memory;

/// A table of callbacks for PostgreSQL to keep a pointer to.
pub struct Static<T>(pub T);

// SAFETY: the tables are never written, and their pointers lead to constants.
unsafe impl<T> Sync for Static<T> {}

/// Moves a node into the current memory context.
pub fn allocate<T>(node: T) -> *mut T {
    // SAFETY: the block has room for a `T`, and nodes need no more than palloc's alignment.
    unsafe {
        let block = pg_sys::palloc(size_of::<T>()).cast::<T>();
        block.write(node);
        block
    }
}

/// A list in the current memory context.
pub fn list<T>(items: impl IntoIterator<Item = *mut T>) -> *mut List {
    // SAFETY: NIL is the empty list, and the pointers are only stored.
    items.into_iter().fold(std::ptr::null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

type Mutator = unsafe extern "C-unwind" fn(*mut Node, *mut c_void) -> *mut Node;

/// A copy of `node` with `mutator` applied to its children.
///
/// # Safety
/// `node` must be NULL or an expression.
unsafe fn mutate(node: *mut Node, mutator: Mutator, context: *mut c_void) -> *mut Node {
    #[cfg(any(feature = "pg14", feature = "pg15"))]
    import! { fn expression_tree_mutator(node: *mut Node, mutator: Mutator, context: *mut c_void) -> *mut Node; }
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    import! { fn expression_tree_mutator_impl(node: *mut Node, mutator: Mutator, context: *mut c_void) -> *mut Node; }
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    use expression_tree_mutator_impl as expression_tree_mutator;
    // SAFETY: as promised.
    unsafe { expression_tree_mutator(node, mutator, context) }
}

/// Whether `node` or anything under it passes `test`.
///
/// # Safety
/// `node` must be NULL or an expression.
unsafe fn contains<F: Fn(*mut Node) -> bool>(node: *mut Node, test: &F) -> bool {
    type Walker = unsafe extern "C-unwind" fn(*mut Node, *const c_void) -> bool;
    #[cfg(any(feature = "pg14", feature = "pg15"))]
    import! { fn expression_tree_walker(node: *mut Node, walker: Walker, context: *const c_void) -> bool; }
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    import! { fn expression_tree_walker_impl(node: *mut Node, walker: Walker, context: *const c_void) -> bool; }
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    use expression_tree_walker_impl as expression_tree_walker;

    unsafe extern "C-unwind" fn visit<F: Fn(*mut Node) -> bool>(node: *mut Node, test: *const c_void) -> bool {
        // SAFETY: the walker passes on a part of the expression, and the context that it was given.
        guard::entry(|| unsafe { contains(node, &*test.cast::<F>()) })
    }
    if node.is_null() {
        return false;
    }
    // SAFETY: as promised.
    test(node) || unsafe { expression_tree_walker(node, visit::<F>, std::ptr::from_ref(test).cast()) }
}

/// `node` as a `T`, if it carries `tag`.
///
/// # Safety
/// `node` must be NULL or a live node, and `T` must be the structure for `tag`.
#[inline]
pub unsafe fn downcast<'a, T, U>(node: *mut U, tag: NodeTag) -> Option<&'a mut T> {
    // SAFETY: every node starts with its tag.
    unsafe { node.cast::<pg_sys::Node>().as_ref().filter(|node| node.type_ == tag).map(|_| &mut *node.cast()) }
}

/// The pointers in a list.
///
/// # Safety
/// `list` must be NIL or a live list of `T`, and must not change meanwhile.
pub unsafe fn items<T>(list: *const List) -> impl ExactSizeIterator<Item = *mut T> + Clone {
    // SAFETY: as promised.
    let length = unsafe { list.as_ref() }.map_or(0, |list| list.length as usize);
    // SAFETY: the index is within the list.
    (0..length).map(move |index| unsafe { (*(*list).elements.add(index)).ptr_value.cast() })
}

/// An expression of a query whose planning lasts for `'p`. Two are equal if their trees are.
#[derive(Clone, Copy)]
pub struct Expr<'p>(*mut Node, PhantomData<&'p Node>);

/// What stands at the top of an [`Expr`].
pub enum ExprKind<'p> {
    /// A `Var`, with its attribute number.
    Column(i16),
    Constant(Field<'p>),
    /// Of a function or an operator.
    Call {
        function: Oid,
        arguments: Vec<Expr<'p>>,
    },
    WindowCall(WindowCall<'p>),
    Or(Vec<Expr<'p>>),
    IsNotNull(Expr<'p>),
    SubPlan,
    /// A parameter that the executor sets, from an InitPlan or an outer row.
    ExecParam,
    Other,
}

/// A function with `OVER`.
pub struct WindowCall<'p> {
    pub function: Oid,
    pub arguments: Vec<Expr<'p>>,
    pub is_aggregate: bool,
    /// The `winref` of its window.
    pub window: u32,
}

impl<'p> Expr<'p> {
    /// # Safety
    /// `node` must be an expression that lasts for `'p`, as must the current memory context.
    pub unsafe fn new<T>(node: *mut T) -> Self {
        Self(node.cast(), PhantomData)
    }

    /// # Safety
    /// `list` must be NIL or a list of what [`new`](Self::new) takes.
    pub unsafe fn from_list(list: *const List) -> Vec<Self> {
        // SAFETY: as promised.
        unsafe { items::<Node>(list).map(|node| Self::new(node)).collect() }
    }

    pub fn to_list(expressions: &[Self]) -> *mut List {
        list(expressions.iter().map(|expression| expression.0))
    }

    pub fn as_ptr(self) -> *mut pg_sys::Expr {
        self.0.cast()
    }

    pub fn kind(self) -> ExprKind<'p> {
        // SAFETY: each cast follows the node's tag, and a constant holds a value of its type.
        unsafe {
            match (*self.0).type_ {
                NodeTag::T_Var => ExprKind::Column((*self.0.cast::<pg_sys::Var>()).varattno),
                NodeTag::T_Const => {
                    let constant = &*self.0.cast::<pg_sys::Const>();
                    let datum = (!constant.constisnull).then_some(constant.constvalue);
                    let memory = Memory::new(pg_sys::CurrentMemoryContext);
                    ExprKind::Constant(Field::new(catalog::base_type(constant.consttype), datum, memory))
                }
                NodeTag::T_FuncExpr => {
                    let call = &*self.0.cast::<pg_sys::FuncExpr>();
                    ExprKind::Call { function: call.funcid, arguments: Self::from_list(call.args) }
                }
                NodeTag::T_OpExpr => {
                    let call = &*self.0.cast::<pg_sys::OpExpr>();
                    ExprKind::Call { function: pg_sys::get_opcode(call.opno), arguments: Self::from_list(call.args) }
                }
                NodeTag::T_WindowFunc => {
                    let call = &*self.0.cast::<pg_sys::WindowFunc>();
                    ExprKind::WindowCall(WindowCall {
                        function: call.winfnoid,
                        arguments: Self::from_list(call.args),
                        is_aggregate: call.winagg,
                        window: call.winref,
                    })
                }
                NodeTag::T_BoolExpr => match &*self.0.cast::<pg_sys::BoolExpr>() {
                    any if any.boolop == pg_sys::BoolExprType::OR_EXPR => ExprKind::Or(Self::from_list(any.args)),
                    _ => ExprKind::Other,
                },
                NodeTag::T_NullTest => match &*self.0.cast::<pg_sys::NullTest>() {
                    test if test.nulltesttype == pg_sys::NullTestType::IS_NOT_NULL => {
                        ExprKind::IsNotNull(Self::new(test.arg))
                    }
                    _ => ExprKind::Other,
                },
                NodeTag::T_SubPlan => ExprKind::SubPlan,
                NodeTag::T_Param if (*self.0.cast::<pg_sys::Param>()).paramkind == pg_sys::ParamKind::PARAM_EXEC => {
                    ExprKind::ExecParam
                }
                _ => ExprKind::Other,
            }
        }
    }

    pub fn type_id(self) -> Oid {
        // SAFETY: it is an expression.
        unsafe { pg_sys::exprType(self.0) }
    }

    pub fn collation(self) -> Oid {
        // SAFETY: it is an expression.
        unsafe { pg_sys::exprCollation(self.0) }
    }

    /// The columns, placeholders, aggregates and window calls that it is computed from.
    pub fn inputs(self) -> Vec<Self> {
        let whole = pg_sys::PVC_INCLUDE_AGGREGATES | pg_sys::PVC_INCLUDE_WINDOWFUNCS | pg_sys::PVC_INCLUDE_PLACEHOLDERS;
        // SAFETY: it is an expression, and the result is a list of its parts.
        unsafe { Self::from_list(pg_sys::pull_var_clause(self.0, whole as _)) }
    }

    /// Whether it or any part of it passes `test`.
    pub fn contains(self, test: impl Fn(ExprKind) -> bool) -> bool {
        // SAFETY: it is an expression, and `kind` goes by the tag of each part.
        unsafe { contains(self.0, &|part| test(Self::new(part).kind())) }
    }

    /// Whether it reads a column or an aggregate.
    pub fn reads_row(self) -> bool {
        // SAFETY: it is an expression.
        unsafe { pg_sys::contain_var_clause(self.0) || pg_sys::contain_agg_clause(self.0) }
    }

    pub fn has_subplans(self) -> bool {
        // SAFETY: it is an expression.
        unsafe { pg_sys::contain_subplans(self.0) }
    }

    /// Whether it calls a function that is not IMMUTABLE.
    pub fn has_mutable_calls(self) -> bool {
        // SAFETY: it is an expression.
        unsafe { pg_sys::contain_mutable_functions(self.0) }
    }

    /// It does not look into subplans.
    pub fn has_volatile_calls(self) -> bool {
        // SAFETY: it is an expression.
        unsafe { pg_sys::contain_volatile_functions(self.0) }
    }

    /// A copy in which each part that equals the first of a pair is the second, which must have the same type.
    pub(super) fn with_replacements(self, pairs: &[(Self, Self)]) -> Self {
        unsafe extern "C-unwind" fn replace(node: *mut Node, context: *mut c_void) -> *mut Node {
            // SAFETY: the mutator passes on NULL or a part of the expression, and the context that it was given.
            guard::entry(|| unsafe {
                let pairs = *context.cast::<&[(Expr, Expr)]>();
                match pairs.iter().find(|(old, _)| pg_sys::equal(old.0.cast(), node.cast())) {
                    Some((_, new)) => new.0,
                    None => mutate(node, replace, context),
                }
            })
        }
        // SAFETY: it is an expression, and so is the copy.
        unsafe { Self::new(replace(self.0, (&raw const pairs).cast_mut().cast())) }
    }

    /// A copy with each window call as a plain call, whose arguments are NULL where a FILTER fails. The calls are for
    /// inspection, not for running.
    pub fn without_windows(self) -> Self {
        // SAFETY: it is an expression, and so is the copy.
        unsafe { Self::new(without_windows(self.0, std::ptr::null_mut())) }
    }
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both are nodes.
        unsafe { pg_sys::equal(self.0.cast(), other.0.cast()) }
    }
}

/// `CASE WHEN test THEN then ELSE otherwise END`
pub(super) fn case<'p>(test: Expr<'p>, then: Expr<'p>, otherwise: Expr<'p>) -> Expr<'p> {
    assert!(test.type_id() == pg_sys::BOOLOID && then.type_id() == otherwise.type_id());
    let arm = allocate(pg_sys::CaseWhen {
        xpr: pg_sys::Expr { type_: NodeTag::T_CaseWhen },
        expr: test.as_ptr(),
        result: then.as_ptr(),
        location: -1,
    });
    let case = allocate(pg_sys::CaseExpr {
        xpr: pg_sys::Expr { type_: NodeTag::T_CaseExpr },
        casetype: then.type_id(),
        casecollid: then.collation(),
        arg: std::ptr::null_mut(),
        args: list([arm]),
        defresult: otherwise.as_ptr(),
        location: -1,
    });
    // SAFETY: it is a whole expression.
    unsafe { Expr::new(case) }
}

/// `value` where `condition` holds and NULL elsewhere, or just `value` if there is no condition.
///
/// # Safety
/// `condition` must be NULL or an expression, and `value` an expression.
unsafe fn null_unless(condition: *mut pg_sys::Expr, value: *mut Node) -> *mut Node {
    if condition.is_null() {
        return value;
    }
    // SAFETY: as promised.
    unsafe {
        let value = Expr::new(value);
        let null = Expr::new(pg_sys::makeNullConst(value.type_id(), -1, value.collation()));
        case(Expr::new(condition), value, null).0
    }
}

/// # Safety
/// `node` must be NULL or an expression.
unsafe extern "C-unwind" fn without_windows(node: *mut Node, context: *mut c_void) -> *mut Node {
    // SAFETY: as promised.
    guard::entry(|| unsafe {
        let Some(call) = downcast::<pg_sys::WindowFunc, _>(node, NodeTag::T_WindowFunc) else {
            return mutate(node, without_windows, context);
        };
        let arguments = list(items::<Node>(call.args).map(|argument| null_unless(call.aggfilter, argument)));
        let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        let plain =
            pg_sys::makeFuncExpr(call.winfnoid, call.wintype, arguments, call.wincollid, call.inputcollid, form);
        pg_sys::copyObjectImpl(plain.cast()).cast()
    })
}
