//! Keeps what a query returned, group by group, until it is known to reach back far enough.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::pg::budget;
use crate::pg::memory::Memory;
use crate::source::key_tape;
use crate::spill::tape::{Readers, Tape, TapeReader};

/// It is followed by the group's key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GroupHeader {
    items: u64,
    needed_from: i64,
}

pub struct Recording<'m, Item> {
    memory: Memory<'m>,
    groups: Tape<'m>,
    items: Tape<'m>,
    items_in_group: u64,
    item_type: PhantomData<Item>,
}

impl<'m, Item: Pod> Recording<'m, Item> {
    pub fn new(memory: Memory<'m>) -> Self {
        Self {
            memory,
            groups: Tape::new(memory, budget::for_group_keys(), Readers::ThisProcess),
            items: Tape::new(memory, budget::for_points(), Readers::ThisProcess),
            items_in_group: 0,
            item_type: PhantomData,
        }
    }

    pub fn push(&mut self, item: Item) {
        self.items.push(item);
        self.items_in_group += 1;
    }

    /// The items since the last group are this one's. Those that lie before `needed_from` are not played back.
    pub fn end_group(&mut self, key: &str, needed_from: i64) {
        let items = std::mem::take(&mut self.items_in_group);
        self.groups.push(GroupHeader { items, needed_from });
        key_tape::push(&mut self.groups, key);
    }

    /// Visits the key and the needed items of each group that has any. `position` says where an item lies.
    pub fn play(&self, position: impl Fn(&Item) -> i64, mut visit: impl FnMut(&str, &mut dyn Iterator<Item = Item>)) {
        let mut group_reader = TapeReader::new(self.memory);
        let mut item_reader = TapeReader::new(self.memory);
        while !group_reader.is_at_end(&self.groups) {
            let header: GroupHeader = group_reader.read(&self.groups);
            let key = key_tape::read(&mut group_reader, &self.groups);
            let items = (0..header.items).map(|_| item_reader.read(&self.items));
            let mut needed = items.skip_while(|item| position(item) < header.needed_from).peekable();
            if needed.peek().is_some() {
                visit(key, &mut needed);
            }
            needed.for_each(drop);
        }
    }
}
