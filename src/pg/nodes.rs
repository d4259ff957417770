//! Reading and making PostgreSQL's nodes and lists.

use std::ffi::c_void;

use pgrx::pg_sys::{self, List, Node, NodeTag};

use super::guard::{self, import};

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
pub unsafe fn mutate(node: *mut Node, mutator: Mutator, context: *mut c_void) -> *mut Node {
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
pub unsafe fn contains<F: Fn(*mut Node) -> bool>(node: *mut Node, test: &F) -> bool {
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
