//! The memory of a B-tree's nodes.

use allocator_api2::vec::Vec;

use super::Host;

/// Nodes of one kind, by index. Released nodes keep their memory for the next split.
pub struct Nodes<T, H: Host> {
    pub nodes: Vec<Vec<T, H>, H>,
    released: Vec<usize, H>,
    capacity: usize,
}

impl<T: Copy, H: Host> Nodes<T, H> {
    pub fn new(host: H, capacity: usize) -> Self {
        Self { nodes: Vec::new_in(host), released: Vec::new_in(host), capacity }
    }

    pub fn take_empty(&mut self) -> usize {
        self.released.pop().unwrap_or_else(|| {
            self.nodes.push(Vec::new_in(*self.nodes.allocator()));
            self.nodes.len() - 1
        })
    }

    pub fn release(&mut self, node: usize) {
        self.nodes[node].clear();
        self.released.push(node);
    }

    /// Keeps one node only, so that clearing costs no more than filling did.
    pub fn release_all(&mut self) {
        self.nodes.truncate(1);
        self.released.clear();
        if !self.nodes.is_empty() {
            self.release(0);
        }
    }

    #[inline]
    pub fn split_if_full(&mut self, node: usize) -> Option<usize> {
        (self.nodes[node].len() == self.capacity).then(|| {
            let sibling = self.take_empty();
            self.move_items(node, self.capacity / 2, sibling);
            sibling
        })
    }

    /// Moves `right` into `left` if that leaves it half empty.
    #[inline]
    pub fn merge(&mut self, left: usize, right: usize) -> bool {
        let fits = self.nodes[left].len() + self.nodes[right].len() <= self.capacity / 2;
        if fits {
            self.move_items(right, 0, left);
            self.release(right);
        }
        fits
    }

    fn move_items(&mut self, from: usize, start: usize, to: usize) {
        let [from, to] = self.nodes.get_disjoint_mut([from, to]).expect("two different nodes");
        to.reserve_exact(self.capacity - to.len());
        to.extend_from_slice(&from[start..]);
        from.truncate(start);
    }
}
