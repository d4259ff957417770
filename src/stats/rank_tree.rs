//! A sorted multiset that finds a value by its rank.

use super::Host;
use super::node_pool::Nodes;
use super::value::Value;

/// A node of either kind is then 2 kB: few levels, and still quick to shift.
const LEAF_CAPACITY: usize = 128;
const BRANCH_CAPACITY: usize = 64;

/// A B-tree that counts the values under each child.
///
/// A sliding median asks for nearly the same ranks row after row, so the tree keeps a finger on
/// the leaf of each recent answer, and seldom has to descend to read.
pub struct RankTree<H: Host> {
    leaves: Nodes<Value, H>,
    branches: Nodes<Subtree, H>,
    root: usize,
    /// 0 when the root is a leaf.
    height: u32,
    len: usize,
    fingers: [Finger; 3],
}

#[derive(Clone, Copy)]
struct Subtree {
    largest: Value,
    count: usize,
    node: usize,
}

#[derive(Clone, Copy, Default)]
struct Finger {
    leaf: usize,
    /// The child indexes from the root down, as digits. It orders leaves even when their values are equal.
    path: u64,
    first_rank: usize,
    /// 0 when the finger points nowhere.
    len: usize,
}

impl<H: Host> RankTree<H> {
    pub fn new(host: H) -> Self {
        let mut leaves = Nodes::new(host, LEAF_CAPACITY);
        let root = leaves.take_empty();
        let branches = Nodes::new(host, BRANCH_CAPACITY);
        Self { leaves, branches, root, height: 0, len: 0, fingers: Default::default() }
    }

    pub fn clear(&mut self) {
        self.leaves.release_all();
        self.branches.release_all();
        (self.root, self.height, self.len) = (self.leaves.take_empty(), 0, 0);
        self.fingers = Default::default();
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// All values, in runs that come in no particular order.
    pub fn runs(&self) -> impl Iterator<Item = &[Value]> {
        self.leaves.nodes.iter().map(|leaf| leaf.as_slice())
    }

    /// The value with `rank` others before it. Callers give each region they read its own `FINGER`.
    #[inline(always)]
    pub fn get<const FINGER: usize>(&mut self, rank: usize) -> Value {
        if rank.wrapping_sub(self.fingers[FINGER].first_rank) >= self.fingers[FINGER].len {
            self.fingers[FINGER] = self.locate(rank);
        }
        let finger = &self.fingers[FINGER];
        self.leaves.nodes[finger.leaf][rank - finger.first_rank]
    }

    #[inline]
    pub fn insert(&mut self, x: Value) {
        self.len += 1;
        if let Some(sibling) = self.insert_under(self.root, self.height, 0, x) {
            let children = [self.summary(self.root, self.height), self.summary(sibling, self.height)];
            self.root = self.branches.take_empty();
            self.branches.nodes[self.root].extend_from_slice(&children);
            self.height += 1;
        }
    }

    /// Removes one value equal to `x`, and says whether there was one.
    #[inline]
    pub fn remove(&mut self, x: Value) -> bool {
        let found = self.remove_under(self.root, self.height, 0, x);
        self.len -= usize::from(found);
        while self.height > 0 && self.branches.nodes[self.root].len() == 1 {
            let only_child = self.branches.nodes[self.root][0].node;
            self.branches.release(self.root);
            (self.root, self.height) = (only_child, self.height - 1);
        }
        found
    }

    /// Removes `old` and inserts `new`, unless that could change the tree's shape.
    ///
    /// The two searches run side by side, which takes little longer than one.
    #[inline]
    pub fn try_replace(&mut self, old: Value, new: Value) -> bool {
        let (mut nodes, mut paths) = ([self.root; 2], [0; 2]);
        for _ in 0..self.height {
            for (side, x) in [old, new].into_iter().enumerate() {
                let children = &self.branches.nodes[nodes[side]];
                let index = child_for(children, x);
                (nodes[side], paths[side]) = (children[index].node, descend(paths[side], index));
            }
        }
        let [source, target] = nodes.map(|node| &self.leaves.nodes[node][..]);
        let (after_old, after_new) = (count_up_to(source, old), count_up_to(target, new));
        let Some(from) = after_old.checked_sub(1).filter(|&from| source[from] == old) else { return false };
        let touches_largest = [after_old == source.len(), after_new == target.len()];
        if nodes[0] == nodes[1] {
            let (leaf, is_up) = (&mut self.leaves.nodes[nodes[0]], usize::from(after_new > from));
            let to = after_new - is_up;
            leaf.copy_within(from.min(to) + is_up..from.max(to) + is_up, from.min(to) + 1 - is_up);
            leaf[to] = new;
        } else if source.len().is_power_of_two() || target.len() + 1 == LEAF_CAPACITY {
            // A shrinking leaf gets its chance to merge each time that it has halved.
            return false;
        } else {
            self.leaves.nodes[nodes[0]].remove(from);
            self.leaves.nodes[nodes[1]].insert(after_new, new);
            self.recount(paths[0], -1);
            self.recount(paths[1], 1);
        }
        for side in (0..2).filter(|&side| touches_largest[side]) {
            self.refresh_largest(self.root, self.height, paths[side]);
        }
        true
    }

    fn refresh_largest(&mut self, node: usize, height: u32, path: u64) {
        if let Some(level) = height.checked_sub(1) {
            let index = index_at(path, level);
            let child = self.branches.nodes[node][index].node;
            self.refresh_largest(child, level, path);
            self.branches.nodes[node][index].largest = self.largest(child, level);
        }
    }

    /// Records that the leaf at `path` has gained or lost a value.
    #[inline(always)]
    fn recount(&mut self, path: u64, change: isize) {
        let mut node = self.root;
        for level in (0..self.height).rev() {
            let child = &mut self.branches.nodes[node][index_at(path, level)];
            (child.count, node) = (child.count.wrapping_add_signed(change), child.node);
        }
        self.move_fingers(path, change);
    }

    #[inline(never)]
    fn locate(&self, rank: usize) -> Finger {
        let (mut node, mut path, mut first_rank) = (self.root, 0, 0);
        for _ in 0..self.height {
            let children = &self.branches.nodes[node];
            let mut index = 0;
            while first_rank + children[index].count <= rank {
                first_rank += children[index].count;
                index += 1;
            }
            (node, path) = (children[index].node, descend(path, index));
        }
        Finger { leaf: node, path, first_rank, len: self.leaves.nodes[node].len() }
    }

    /// Returns the new right-hand sibling when the node had to split.
    fn insert_under(&mut self, node: usize, height: u32, path: u64, x: Value) -> Option<usize> {
        if height == 0 {
            let leaf = &mut self.leaves.nodes[node];
            leaf.insert(count_up_to(leaf, x), x);
            self.move_fingers(path, 1);
            return self.leaves.split_if_full(node).inspect(|_| self.fingers = Default::default());
        }
        let children = &mut self.branches.nodes[node];
        let index = child_for(children, x);
        let child = &mut children[index];
        child.count += 1;
        if child.largest.below(x) {
            child.largest = x;
        }
        let child = child.node;
        let sibling = self.insert_under(child, height - 1, descend(path, index), x)?;
        let (left, right) = (self.summary(child, height - 1), self.summary(sibling, height - 1));
        self.branches.nodes[node][index] = left;
        self.branches.nodes[node].insert(index + 1, right);
        self.branches.split_if_full(node)
    }

    fn remove_under(&mut self, node: usize, height: u32, path: u64, x: Value) -> bool {
        if height == 0 {
            let leaf = &mut self.leaves.nodes[node];
            let after = count_up_to(leaf, x);
            let found = after > 0 && leaf[after - 1] == x;
            if found {
                leaf.remove(after - 1);
                self.move_fingers(path, -1);
            }
            return found;
        }
        let children = &self.branches.nodes[node];
        let index = child_for(children, x);
        let child = children[index];
        if !self.remove_under(child.node, height - 1, descend(path, index), x) {
            return false;
        }
        self.branches.nodes[node][index].count -= 1;
        if child.count > 1 && child.largest == x {
            self.branches.nodes[node][index].largest = self.largest(child.node, height - 1);
        }
        self.merge_if_sparse(node, height, index);
        true
    }

    /// Drops an empty child, or joins a nearly empty one to a neighbour, so memory follows the count.
    #[inline]
    fn merge_if_sparse(&mut self, node: usize, height: u32, index: usize) {
        let children = &self.branches.nodes[node];
        let child = children[index];
        if child.count == 0 {
            if height == 1 {
                self.leaves.release(child.node)
            } else {
                self.branches.release(child.node)
            }
            self.branches.nodes[node].remove(index);
        } else if children.len() > 1 {
            let first = index.min(children.len() - 2);
            let (left, right) = (children[first].node, children[first + 1].node);
            let merged = if height == 1 { self.leaves.merge(left, right) } else { self.branches.merge(left, right) };
            if !merged {
                return;
            }
            self.branches.nodes[node][first] = self.summary(left, height - 1);
            self.branches.nodes[node].remove(first + 1);
        }
        self.fingers = Default::default();
    }

    #[inline]
    fn move_fingers(&mut self, changed_path: u64, change: isize) {
        for finger in &mut self.fingers {
            finger.first_rank = finger.first_rank.wrapping_add_signed(change * isize::from(changed_path < finger.path));
            let is_hit = (changed_path == finger.path) & (finger.len > 0);
            finger.len = finger.len.wrapping_add_signed(change * isize::from(is_hit));
        }
    }

    fn largest(&self, node: usize, height: u32) -> Value {
        let last = match height {
            0 => self.leaves.nodes[node].last().copied(),
            _ => self.branches.nodes[node].last().map(|child| child.largest),
        };
        last.expect("only the root can be empty")
    }

    fn summary(&self, node: usize, height: u32) -> Subtree {
        let count = match height {
            0 => self.leaves.nodes[node].len(),
            _ => self.branches.nodes[node].iter().map(|child| child.count).sum(),
        };
        Subtree { largest: self.largest(node, height), count, node }
    }
}

/// How many values of a leaf are at most `x`. The leading floats nearly always settle it.
#[inline(always)]
fn count_up_to(leaf: &[Value], x: Value) -> usize {
    let count = count_leading(leaf, |other| other.hi <= x.hi);
    match leaf[..count].last() {
        Some(last) if last.hi == x.hi && last.lo > x.lo => leaf[..count].partition_point(|&other| !x.below(other)),
        _ => count,
    }
}

/// The first child whose values reach `x`, or else the last.
#[inline(always)]
fn child_for(children: &[Subtree], x: Value) -> usize {
    let candidates = &children[..children.len() - 1];
    let index = count_leading(candidates, |child| child.largest.hi < x.hi);
    match candidates.get(index) {
        Some(child) if child.largest.hi == x.hi && child.largest.lo < x.lo => {
            candidates.partition_point(|child| child.largest.below(x))
        }
        _ => index,
    }
}

/// `partition_point` for a node. A binary search waits for each comparison in turn; these overlap.
#[inline(always)]
fn count_leading<T>(items: &[T], holds: impl Fn(&T) -> bool) -> usize {
    const STRIDE: usize = 8;
    let start = STRIDE * items.chunks_exact(STRIDE).map(|run| usize::from(holds(&run[STRIDE - 1]))).sum::<usize>();
    let count = |run: &[T]| run.iter().map(|item| usize::from(holds(item))).sum::<usize>();
    match items.len().checked_sub(STRIDE).map(|last| last.min(start)) {
        Some(start) => start + count(&items[start..start + STRIDE]),
        None => count(items),
    }
}

#[inline]
fn descend(path: u64, index: usize) -> u64 {
    path * BRANCH_CAPACITY as u64 + index as u64
}

/// The child that a whole path takes to reach a node `level` above the leaves.
#[inline]
fn index_at(path: u64, level: u32) -> usize {
    (path >> (level * BRANCH_CAPACITY.ilog2())) as usize % BRANCH_CAPACITY
}
