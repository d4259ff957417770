//! Reading PostgreSQL's nodes and lists.

use pgrx::pg_sys::{self, List, NodeTag};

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
