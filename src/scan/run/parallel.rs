//! The protocol by which the leader and its workers fit the same groups.
//!
//! Each summarises its share of the rows. The barrier elects one to merge the summaries and fit the groups, and the
//! others read its fits. If the groups do not fit in any one of them, all are told so.

use super::Run;
use crate::pg::parallel::Participant;
use crate::scan::batch;
use crate::scan::message::SpoolMessage;
use crate::scan::setup::Setup;
use crate::spill::spool::RowSpool;
use crate::spill::tape::Readers;

impl<'m> Run<'m> {
    /// Returns whether there was room for all groups.
    pub(super) fn fit_together(
        &mut self,
        setup: &Setup<'m>,
        participant: &mut Participant<SpoolMessage>,
        own_groups_fit: bool,
    ) -> bool {
        let memory = self.memory;
        let open = |handle| RowSpool::open(memory, setup.row_type, handle);
        let new_spool = || RowSpool::new(memory, setup.row_type, batch::spool_budget(), Readers::WholeQuery);

        let mut summaries = own_groups_fit.then(new_spool);
        if let Some(summaries) = &mut summaries {
            self.batch.write_summaries(summaries);
        }
        let mut fits = None;
        let reply = participant.exchange(SpoolMessage::new(summaries.as_mut()), |others| {
            let merge = |other: SpoolMessage| self.batch.merge_summaries(&mut open(other.spool()?), self.scratch);
            if own_groups_fit && others.into_iter().try_for_each(merge).is_some() {
                self.fit(setup);
                self.batch.write_fits(fits.insert(new_spool()));
            }
            SpoolMessage::new(fits.as_mut())
        });
        if let (Some(handle), None) = (reply.spool(), &fits) {
            self.batch.read_fits(&mut open(handle), self.scratch);
            self.load_rules(setup);
        }
        // A spool is deleted when its writer drops it, so all must have finished reading.
        participant.wait_for_all();
        reply.spool().is_some()
    }
}
