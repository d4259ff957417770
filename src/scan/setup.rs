//! What stays the same from one run of the node to the next: its children, the type of their rows, and its options.

#![forbid(unsafe_code)]

use super::layout::Layout;
use super::output::Output;
use crate::pg::executor::{ChildPlan, CompiledExpr};
use crate::pg::memory::{Buffer, Memory};
use crate::pg::row::ScanRowType;
use crate::pg::types::FromSql;
use crate::stats::Rules;
use crate::window::Options;

pub struct Setup<'m> {
    pub layout: &'m Layout,
    pub row_type: &'m ScanRowType<'m>,
    pub first_scan: ChildPlan<'m>,
    /// Gives the first scan's rows again.
    pub second_scan: Option<ChildPlan<'m>>,
    pub options: Buffer<'m, CompiledExpr<'m>>,
}

impl<'m> Setup<'m> {
    pub fn scans_twice(&self) -> bool {
        self.second_scan.is_some()
    }

    /// Evaluates each score's options.
    pub fn rules<'r>(&self, memory: Memory<'r>) -> Buffer<'r, Rules> {
        memory.collect(self.layout.scores.iter().map(|score| match score.output {
            Output::Score => self.options[score.options..].rules(score.method),
            _ => Rules::default(),
        }))
    }

    pub fn rescan_children(&mut self) {
        self.first_scan.rescan();
        self.second_scan.iter_mut().for_each(ChildPlan::rescan);
    }

    pub fn end_children(self) {
        self.first_scan.end();
        self.second_scan.into_iter().for_each(ChildPlan::end);
    }
}

/// A score's options, followed by those of later scores.
impl Options for [CompiledExpr<'_>] {
    fn option<T: for<'a> FromSql<'a>>(&self, index: usize) -> Option<T> {
        self[index - 1].evaluate()
    }
}
