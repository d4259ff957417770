//! Finds each row's frame in a sorted partition, by the rules of PostgreSQL's window node.

use bytemuck::{Pod, Zeroable};

use crate::pg::frame::{ConstantFrame, FrameEnd};
use crate::pg::memory::Memory;
use crate::pg::order::{OrderColumn, RangeTest};
use crate::spill::tape::{Tape, TapeReader};
use crate::stats::{Exclusion, FrameRows};

/// A row's first sort key if that is a number, and the number of its group of peers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    key: i64,
    /// Twice the number, and 1 more if the key is NULL.
    group: i64,
}

impl Place {
    /// `differs` is whether the row differs from the previous one in a further key.
    #[inline(always)]
    pub fn after(previous: Option<Self>, key: Option<i64>, differs: bool) -> Self {
        let group = previous.map_or(0, |previous| previous.group() + i64::from(differs || previous.key() != key));
        Self { key: key.unwrap_or_default(), group: 2 * group + i64::from(key.is_none()) }
    }

    #[inline(always)]
    fn key(self) -> Option<i64> {
        (self.group & 1 == 0).then_some(self.key)
    }

    #[inline(always)]
    fn group(self) -> i64 {
        self.group >> 1
    }
}

/// A position on the tape of a partition's places. It never moves back.
struct Cursor<'m> {
    reader: TapeReader<'m>,
    position: u64,
    place: Option<Place>,
}

impl<'m> Cursor<'m> {
    fn new(memory: Memory<'m>) -> Self {
        Self { reader: TapeReader::new(memory), position: 0, place: None }
    }

    fn rewind(&mut self) {
        self.reader.rewind();
        self.position = 0;
        self.place = None;
    }

    /// Moves to the first row that is not to be passed, or to the end.
    #[inline(always)]
    fn skip(&mut self, places: &Tape, mut is_passed: impl FnMut(Place) -> bool) -> u64 {
        loop {
            if self.place.is_none() && !self.reader.is_at_end(places) {
                self.place = Some(self.reader.read(places));
            }
            if self.place.take_if(|place| is_passed(*place)).is_none() {
                return self.position;
            }
            self.position += 1;
        }
    }
}

/// The head of a frame, or the row after its tail.
enum Edge<'m> {
    At(u64),
    Rows(i64),
    /// The first row of the group that is so many on.
    Groups(i64, Cursor<'m>),
    Range {
        test: RangeTest<'m>,
        is_tail: bool,
        nulls_first: bool,
        cursor: Cursor<'m>,
    },
}

impl<'m> Edge<'m> {
    fn new(memory: Memory<'m>, end: FrameEnd, is_tail: bool, order: Option<&OrderColumn>) -> Self {
        match end {
            FrameEnd::Unbounded => Self::At(if is_tail { u64::MAX } else { 0 }),
            FrameEnd::Rows(count) => Self::Rows(count + i64::from(is_tail)),
            FrameEnd::Groups(count) => Self::Groups(count + i64::from(is_tail), Cursor::new(memory)),
            FrameEnd::Range { offset, is_preceding, in_range } => {
                let order = order.expect("an offset needs ORDER BY");
                let [subtracts, less] = [is_preceding, is_tail].map(|ascending| ascending != order.is_descending);
                let test = RangeTest::new(memory, order, in_range.into(), offset, subtracts, less);
                Self::Range { test, is_tail, nulls_first: order.nulls_first, cursor: Cursor::new(memory) }
            }
        }
    }

    fn rewind(&mut self) {
        if let Self::Groups(_, cursor) | Self::Range { cursor, .. } = self {
            cursor.rewind();
        }
    }

    #[inline(always)]
    fn find(&mut self, places: &Tape, current: u64, own: Place) -> u64 {
        match self {
            Self::At(position) => *position,
            Self::Rows(count) => current.saturating_add_signed(*count),
            Self::Groups(count, cursor) => cursor.skip(places, |place| place.group() < own.group() + *count),
            Self::Range { test, is_tail, nulls_first, cursor } => {
                cursor.skip(places, |place| match (place.key(), own.key()) {
                    (Some(key), Some(own)) => test.passes(key, own) == *is_tail,
                    (None, None) => *is_tail,
                    (None, Some(_)) => *nulls_first,
                    (Some(_), None) => !*nulls_first,
                })
            }
        }
    }
}

pub struct FrameBounds<'m> {
    span: [Edge<'m>; 2],
    peers: [Edge<'m>; 2],
}

impl<'m> FrameBounds<'m> {
    pub fn new(memory: Memory<'m>, frame: &ConstantFrame, order: Option<&OrderColumn>) -> Self {
        let edges = |start, end| [Edge::new(memory, start, false, order), Edge::new(memory, end, true, order)];
        let peers = match frame.exclusion {
            Exclusion::Group | Exclusion::Ties => FrameEnd::Groups(0),
            Exclusion::Nothing | Exclusion::CurrentRow => FrameEnd::Rows(0),
        };
        Self { span: edges(frame.start, frame.end), peers: edges(peers, peers) }
    }

    /// Starts a partition.
    pub fn rewind(&mut self) {
        self.span.iter_mut().chain(&mut self.peers).for_each(Edge::rewind);
    }

    /// It must be asked for each row in turn. `own` is the place of the row at `current`.
    #[inline(always)]
    pub fn of(&mut self, places: &Tape, current: u64, own: Place) -> FrameRows {
        let [head, tail] = &mut self.span;
        let [first_peer, after_peers] = &mut self.peers;
        FrameRows {
            span: head.find(places, current, own)..tail.find(places, current, own),
            peers: first_peer.find(places, current, own)..after_peers.find(places, current, own),
        }
    }
}
