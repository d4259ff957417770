//! One run of one check.

use super::causes::{self, NewFinding};
use super::definitions::{self, Check};
use super::episodes::{Episodes, SeriesEpisodes, Tally};
use super::findings::{Answer, Findings};
use super::format::stored_instant;
use super::history::History;
use super::incidents::IncidentLog;
use super::points::PointStore;
use super::table;
use super::tables::Tables;
use crate::monitor::calendar::{REAL_DATES, before};
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::{OwnedMemory, Scratch};
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::source::Source;

const ADVANCE: &str =
    "UPDATE @.zscore_checks SET watched_from = $2, judged_until = $3, stored_until = $3 WHERE name = $1";

#[derive(Default)]
pub struct RunOutcome {
    pub points: i64,
    pub new_incidents: i64,
    pub series: i64,
    pub warming_up: i64,
    pub remark: Option<String>,
}

pub fn run_check(call: &Call, tables: &Tables, name: &str, as_of: i64) -> RunOutcome {
    let memory = OwnedMemory::new(call.result_memory(), c"zscore saved check");
    let memory = memory.get();
    let saved = definitions::load(tables, name, memory);
    let [watched_from, judged_until, stored_until] = ["watched_from", "judged_until", "stored_until"]
        .map(|column| saved.get(column).map(|time| stored_instant(column, time)));
    let check = Check::read(Source::named(call, &saved.required::<String>("source")), &saved);
    let window = check.subject.window(before(as_of, "delay", saved.required("delay")), judged_until);

    // What is settled is not judged again, so a runner that waited for a later one has nothing to do.
    if let Some(judged_until) = judged_until.filter(|&judged_until| window.until < judged_until) {
        let remark = format!("already judged up to {}", Timestamptz(judged_until));
        if saved.get("is_ahead_of_time") == Some(true) {
            Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format!("{remark}, which is in the future"))
                .hint("Add the check again to start afresh.")
                .raise();
        }
        return RunOutcome { remark: Some(remark), ..RunOutcome::default() };
    }

    let of_columns =
        i64::from(table::is_watch(&saved) && table::review_columns(tables, name, &saved, &check.source, as_of));
    let run = Run {
        history: History { check: &check, store: PointStore { tables, check: name }, window, memory },
        log: IncidentLog { tables, check: name, revision: saved.required("revision"), scratch: Scratch::new(memory) },
        record_from: watched_from.unwrap_or(window.new_from).max(window.rejudge_from),
    };
    let mut findings = run.findings();
    let (found, tally) = run.judge(stored_until, &mut findings);
    if tally.series == 0 {
        return RunOutcome {
            new_incidents: of_columns,
            remark: Some(run.without_rows(judged_until.is_some())),
            ..RunOutcome::default()
        };
    }
    let new_incidents = run.record(found, &findings, &tally) + of_columns;
    let watched_from = Timestamptz(watched_from.unwrap_or(run.record_from));
    tables.execute(ADVANCE, &parameters![name, watched_from, Timestamptz(window.until)]);
    RunOutcome {
        points: tally.new_points,
        new_incidents,
        series: tally.series,
        warming_up: tally.warming_up,
        remark: run.remark(&tally),
    }
}

struct Run<'a> {
    history: History<'a>,
    log: IncidentLog<'a>,
    /// An episode that ended before here is not recorded.
    record_from: i64,
}

impl Run<'_> {
    fn findings(&self) -> Findings {
        Findings::load(self.log.tables, self.log.check, self.log.revision, &self.history.window)
    }

    fn judge(&self, stored_until: Option<i64>, findings: &mut Findings) -> (Vec<SeriesEpisodes>, Tally) {
        let History { check, ref store, window, .. } = self.history;
        let stored_until = stored_until.filter(|_| store.last_filled().is_some());
        match stored_until {
            Some(_) => store.delete_before(window.history_from),
            None => store.delete_all(),
        }
        if let Some(watch) = check.subject.raw_values() {
            let mut episodes = Episodes::new(window, false, findings);
            let spellings = self.history.judge_raw_values(watch, &mut episodes);
            let (mut found, tally) = episodes.finish();
            for SeriesEpisodes { series, .. } in &mut found {
                series.group_key = spellings.get(&series.group_key).unwrap_or(&series.group_key).clone();
            }
            findings.respell(&spellings);
            return (found, tally);
        }
        let from =
            stored_until.map_or(window.history_from, |until| until.clamp(window.history_from, window.rejudge_from));
        let new = self.history.measure(from);
        findings.respell(&new.spellings);
        let mut episodes = Episodes::new(window, true, findings);
        self.history.judge(from, new, &mut episodes);
        let (mut found, tally) = episodes.finish();
        self.forget_deleted_groups(&mut found, findings);
        (found, tally)
    }

    /// Ends the incidents of groups that are gone. One that has yet to be recorded stays, so that the loss is told once.
    /// An answered incident is no reason to read old rows.
    fn forget_deleted_groups(&self, found: &mut Vec<SeriesEpisodes>, findings: &Findings) {
        let is_waiting = |found: &&SeriesEpisodes| {
            let recorded = findings.of(&found.series).last().filter(|finding| finding.is_ongoing);
            found.episodes.last().is_some_and(|episode| episode.is_ongoing)
                && recorded.is_some_and(|finding| finding.answer == Answer::None)
        };
        let deleted = self.history.deleted_groups(&found.iter().filter(is_waiting).collect::<Vec<_>>());
        if !deleted.is_empty() {
            found.retain(|found| !deleted.contains(&found.series.group_key));
            self.history.store.delete_groups(deleted.into_iter().collect());
        }
    }

    /// Returns how many incidents are new.
    fn record(&self, mut found: Vec<SeriesEpisodes>, findings: &Findings, tally: &Tally) -> i64 {
        let window = &self.history.window;
        let revived = self.log.change(&findings.compare(&mut found, window.rejudge_from), window.rejudge_from);
        let mut new = Vec::new();
        for SeriesEpisodes { series, episodes, .. } in &found {
            let recent = episodes.iter().filter(|episode| episode.last >= self.record_from);
            new.extend(recent.map(|&episode| NewFinding { series, episode }));
        }
        if new.is_empty() {
            return revived;
        }
        revived + self.log.add(&causes::find(new, &self.findings(), tally, window))
    }

    fn without_rows(&self, has_run: bool) -> String {
        let History { check, window, .. } = self.history;
        let problem = match check.last_filled(REAL_DATES.start..window.until) {
            Some(last) => stale(last),
            None if has_run => "the source has no rows in the history that the check reads".into(),
            None => return "no rows to judge yet".into(),
        };
        Report::new(Code::ERRCODE_NO_DATA_FOUND, problem).raise()
    }

    fn remark(&self, tally: &Tally) -> Option<String> {
        let History { check, ref store, window, .. } = self.history;
        let last_filled = check.subject.raw_values().is_none().then(|| store.last_filled()).flatten();
        let stale = last_filled.filter(|&last| last < window.rejudge_from).map(stale);
        if tally.judged > 0 {
            return stale;
        }
        let why = if tally.warming_up > 0 { "too few earlier points" } else { "no values to measure" };
        Some(format!("nothing could be judged: {}", stale.as_deref().unwrap_or(why)))
    }
}

fn stale(last_filled: i64) -> String {
    format!("the source is stale, with no rows after the bucket of {}", Timestamptz(last_filled))
}
