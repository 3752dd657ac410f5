//! The policy for every provider: a pure function of what is recorded and what is seen.

use farfit_core::{Observation, Pace, RunState, Timestamp};

use super::{Setback, recover};
use crate::JobState;
use crate::job::{Attempt, Ending, Interruption, NodeStatus, Phase, Record};

/// The provider's word, then the runners'. In that order, a run seen to be over has said all that it will.
#[derive(Debug, Clone)]
pub struct Evidence {
    pub asked_at: Timestamp,
    pub observation: Observation,
    pub nodes: Vec<Option<NodeStatus>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Wait,
    /// Ask the run to save and end.
    Stop,
}

/// Many heartbeats long. Silence is told, and is never a reason to destroy.
const SILENT_SECS: u64 = 300;

fn passed(since: Timestamp, seconds: u64, now: Timestamp) -> bool {
    now.duration_since(since).as_secs_f64() >= seconds as f64
}

/// One "not found" soon after a create proves nothing.
pub fn may_yet_appear(attempt: &Attempt, pace: Pace, now: Timestamp) -> bool {
    pace.appear_secs > 0 && !passed(attempt.cut_off.unwrap_or(attempt.submitted), pace.appear_secs, now)
}

/// Brings a record that is submitting or live up to date. It leaves the phase [`Phase::Ending`] if the run is to be destroyed.
pub fn advance(record: &mut Record, evidence: &Evidence, pace: Pace, now: Timestamp) -> Step {
    let evidence = &with_boot_limit(record.attempt_mut(), evidence, now);
    record.checkpoint_at = record.checkpoint_at.max(newest_snapshot(&evidence.nodes));
    let Evidence { asked_at, observation, nodes } = evidence;
    let reports = || nodes.iter().flatten();
    let cancelling = record.cancel_requested;
    let grace = record.stop_grace_secs;
    let attempt = record.attempt_mut();

    let unseen = observation.state == RunState::Absent && reports().next().is_none();
    let is_certain =
        attempt.answered && (attempt.boot_secs.is_some() || attempt.stop_sent.is_some() || attempt.started.is_some());
    // A runner that has spoken since the provider was asked outweighs its "not found".
    let is_outdated = reports().any(|node| node.ending.is_none() && node.updated > *asked_at);
    let is_open =
        reports().all(|node| node.ending.is_none()) && !is_certain && may_yet_appear(attempt, pace, *asked_at);
    if observation.state == RunState::Absent && (is_open || is_outdated) {
        return Step::Wait;
    }
    if unseen && attempt.phase == Phase::Submitting {
        record.end(JobState::Failed, Some("its submit was interrupted before it started".into()), now);
        recover(record, Setback::Hiccup, now);
        return Step::Wait;
    }
    if observation.state != RunState::Unknown {
        (attempt.phase, attempt.answered) = (Phase::Live, true);
    }
    attempt.started = attempt.started.or(reports().filter_map(|node| node.started).min());
    attempt.billed_seconds = observation.billed_seconds.or(attempt.billed_seconds);

    let ended: Vec<_> = reports().filter_map(|node| Some((node.updated, node.ending.as_ref()?))).collect();
    let is_evicted =
        |ending: &Ending| matches!(ending.interrupted, Some(Interruption::Stop | Interruption::Preemption));
    let will_restart = attempt.restarts && !cancelling && ended.iter().any(|(_, ending)| is_evicted(ending));
    let all_ended = ended.len() == nodes.len() && !will_restart;
    let is_spent = attempt.boot_secs.is_some() && ended.iter().all(|(_, ending)| !ending.unsaved);
    let lingers = all_ended && (is_spent || ended.iter().all(|(at, _)| passed(*at, pace.wind_down_secs, now)));
    let ignores_stop = observation.state != RunState::Unknown
        && attempt.stop_sent.is_some_and(|sent| passed(sent, grace + pace.wind_down_secs, now));
    if observation.state.is_over() || lingers || ignores_stop {
        conclude(record, evidence, now);
        return Step::Wait;
    }

    let one_failed = !will_restart && ended.iter().any(|(_, ending)| !ending.is_success());
    let step = if !all_ended && (cancelling || one_failed) { Step::Stop } else { Step::Wait };
    let waiting = reports().find_map(|node| node.waiting.clone());
    let detail = observation.detail.clone();
    (record.state, record.message) = match observation.state {
        RunState::Unknown => {
            (record.state, Some(format!("its provider cannot be asked: {}", detail.unwrap_or_default())))
        }
        _ if will_restart => (JobState::Recovering, detail),
        RunState::Restarting => (JobState::Recovering, detail),
        _ if reports().any(|node| node.started.is_some()) => {
            let beats = reports().filter(|node| node.ending.is_none() && attempt.boot_secs.is_some());
            let silent = beats.map(|node| node.updated).min().filter(|last| passed(*last, SILENT_SECS, now));
            let silence = silent.map(|last| format!("its machine has been silent since {last:.0}"));
            let progress = || reports().filter_map(|node| node.progress.as_ref());
            let problem = progress().find_map(|own| own.problem.as_ref());
            let problem = problem.map(|problem| format!("WARNING: its work is not being saved: {problem}"));
            let unused = progress().find_map(|own| own.unused_since);
            let unused = unused.map(|since| format!("WARNING: it has not used its accelerator since {since:.0}"));
            (JobState::Running, silence.or(problem).or(unused))
        }
        _ if waiting.is_some() => (JobState::Queued, waiting),
        RunState::Queued => (JobState::Queued, detail),
        _ => (JobState::Starting, detail),
    };
    step
}

/// When the machines' newest saves were taken, if there is a moment at which all of them were true.
fn newest_snapshot(nodes: &[Option<NodeStatus>]) -> Option<Timestamp> {
    let all: Vec<_> = nodes
        .iter()
        .map(|node| node.as_ref().and_then(|node| Some((node.progress.as_ref()?, &node.ending))))
        .collect::<Option<_>>()?;
    let moment = all.iter().filter_map(|(own, _)| own.from.or(own.saved)).max()?;
    let is_whole = all.iter().all(|(own, ending)| own.until >= moment || ending.is_some() && own.problem.is_none());
    all.iter().filter_map(|(own, _)| own.saved).max().filter(|_| is_whole)
}

/// Once a machine has run for too long without a runner, that counts as its runner's failure.
fn with_boot_limit(attempt: &mut Attempt, evidence: &Evidence, now: Timestamp) -> Evidence {
    let mut evidence = evidence.clone();
    let Some(limit) = attempt.boot_secs.filter(|_| evidence.observation.state == RunState::Running) else {
        return evidence;
    };
    let booted = *attempt.booted.get_or_insert(now);
    let absent = evidence.nodes.iter_mut().filter(|node| node.as_ref().is_none_or(|node| node.started.is_none()));
    for node in absent.filter(|_| passed(booted, limit, now)) {
        let error = Some(format!("the runner did not start within {limit} s of the boot"));
        let ending = Some(Ending { error, ..Ending::default() });
        *node = Some(NodeStatus { updated: now, ending, ..NodeStatus::now() });
    }
    evidence
}

fn conclude(record: &mut Record, Evidence { observation, nodes, .. }: &Evidence, now: Timestamp) {
    let reports = nodes.iter().enumerate().filter_map(|(rank, node)| Some((rank, node.as_ref()?)));
    let ended: Vec<_> = reports.filter_map(|(rank, node)| Some((node.updated, rank, node.ending.as_ref()?))).collect();
    // The first to fail by itself is the cause; the others were stopped for its sake.
    let culprit = ended
        .iter()
        .filter(|(.., ending)| !ending.is_success())
        .min_by_key(|(at, _, e)| (e.interrupted.is_some(), *at));
    let ending = culprit.or(ended.first()).map(|(.., ending)| *ending);
    let on_node =
        culprit.filter(|_| nodes.len() > 1).map(|(_, rank, _)| format!(" on node {rank}")).unwrap_or_default();
    let detail = observation.error.as_ref().map(ToString::to_string).or(observation.detail.clone());
    let because = |what: &str| Some(detail.as_ref().map_or(what.into(), |detail| format!("{what}: {detail}")));
    let out_of_time = Some("it reached its time limit".into());

    let had_notice = ended.iter().any(|(.., ending)| ending.interrupted == Some(Interruption::Preemption));
    // Where one machine of several is taken away, the scripts on the others fail for that.
    let ended_anyway = ending.is_some_and(|ending| match ending.interrupted {
        None => nodes.len() == 1 && ending.exit.is_some(),
        why => why == Some(Interruption::Deadline),
    });
    let is_preempted =
        (had_notice || observation.state == RunState::Preempted) && !ended_anyway && !record.cancel_requested;

    let (state, message) = match (culprit.map(|(.., ending)| *ending), observation.state) {
        (None, _) if ended.len() == nodes.len() => (JobState::Succeeded, None),
        _ if is_preempted => (JobState::Failed, because("its machine was preempted")),
        (Some(Ending { error: Some(error), .. }), _) => (JobState::Failed, Some(format!("{error}{on_node}"))),
        (Some(Ending { interrupted: None, exit: Some(exit), .. }), _) => {
            (JobState::Failed, Some(format!("the script {exit}{on_node}")))
        }
        (Some(Ending { interrupted: Some(Interruption::Deadline), .. }), _) => (JobState::TimedOut, out_of_time),
        _ if record.cancel_requested => (JobState::Cancelled, None),
        (_, RunState::Failed) if observation.error.is_some() => (JobState::Failed, detail.clone()),
        (_, RunState::TimedOut) => (JobState::TimedOut, because("it reached its provider's time limit")),
        (_, RunState::Stopped) => (JobState::Cancelled, because("it was stopped at its provider")),
        (Some(_), RunState::Failed) if detail.is_some() => (JobState::Failed, detail.clone()),
        (Some(_), _) => (JobState::Failed, because("its runner was told to stop, and not by `farfit cancel`")),
        (None, RunState::Failed) if nodes.iter().all(Option::is_none) => {
            (JobState::Failed, because("it never started"))
        }
        (None, _) => (JobState::Failed, because("its runner died")),
    };
    record.attempt_mut().error_kind = observation.error.as_ref().map(|error| error.kind);
    let has_unsaved = |node: &NodeStatus| node.started.is_some() && node.ending.as_ref().is_none_or(|end| end.unsaved);
    record.attempt_mut().holds_work = observation.keeps_disk && nodes.iter().flatten().any(has_unsaved);
    let all_reported = ended.len() == nodes.len();
    record.attempt_mut().exit =
        ending.filter(|_| all_reported || culprit.is_some()).and_then(|ending| ending.exit.clone());
    let (state, message) = match state {
        JobState::TimedOut if record.attempt().has_more_time() && !record.attempt().holds_work => {
            (JobState::Recovering, Some("its run has ended at its provider's limit; it goes on in a new one".into()))
        }
        _ => (state, message),
    };
    // A machine that was taken away ran until its last heartbeat, however late that is noticed.
    let last_word = nodes.iter().flatten().map(|node| node.updated).max();
    record.end(state, message, last_word.filter(|_| all_reported || is_preempted).unwrap_or(now));
    let setback =
        if is_preempted { Some(Setback::Preempted) } else { record.attempt().error_kind.and_then(Setback::of) };
    setback.filter(|_| state == JobState::Failed).into_iter().for_each(|setback| recover(record, setback, now));
}

#[cfg(test)]
mod tests {
    use farfit_core::{JobRequest, Plan};
    use jiff::SignedDuration;
    use proptest::prelude::*;

    use super::*;
    use crate::job::{Exit, JobSpec, Program, Progress};

    fn record(nodes: u32, restarts: bool) -> Record {
        let spec = JobSpec::bare("j".into(), Program::Command("true".into()));
        let mut record = Record::new(&spec, Default::default(), Default::default(), JobRequest::default());
        record.begin_attempt(&Plan { nodes: Some(nodes), restarts, ..Plan::default() }, "me".into());
        record
    }

    fn node(at: Timestamp, ending: Option<(i32, Option<Interruption>)>) -> Option<NodeStatus> {
        let ending =
            ending.map(|(code, interrupted)| Ending { exit: Some(Exit::Code(code)), interrupted, ..Ending::default() });
        Some(NodeStatus { updated: at, started: Some(at), ending, ..NodeStatus::now() })
    }

    fn see(record: &mut Record, state: RunState, nodes: Vec<Option<NodeStatus>>, after_secs: i64) -> Step {
        let now = record.attempt().submitted + SignedDuration::from_secs(after_secs);
        advance(record, &Evidence { asked_at: now, observation: state.into(), nodes }, Pace::default(), now)
    }

    #[test]
    fn an_interrupted_submit_is_adopted_or_given_up_only_after_a_while() {
        let mut lost = record(1, false);
        see(&mut lost, RunState::Absent, vec![None], 5);
        assert_eq!(lost.attempt().phase, Phase::Submitting);
        let mut found = lost.clone();
        see(&mut found, RunState::Queued, vec![None], 10);
        assert_eq!((found.attempt().phase, found.state), (Phase::Live, JobState::Queued));
        see(&mut lost, RunState::Absent, vec![None], 500);
        assert_eq!((lost.attempt().phase, lost.state), (Phase::Ending, JobState::Failed));
    }

    #[test]
    fn the_first_node_to_fail_stops_the_others_and_is_named() {
        let mut job = record(2, false);
        let at = job.created;
        assert_eq!(see(&mut job, RunState::Running, vec![node(at, None), node(at, Some((3, None)))], 1), Step::Stop);
        let stopped = node(at, Some((143, Some(Interruption::Stop))));
        see(&mut job, RunState::Stopped, vec![stopped, node(at, Some((3, None)))], 2);
        assert_eq!(job.message.as_deref(), Some("the script exited with code 3 on node 1"));
        assert_eq!(job.view().exit_code, Some(3));
    }

    #[test]
    fn a_service_that_restarts_its_runs_is_left_to_it() {
        let mut job = record(1, true);
        let evicted = node(job.created, Some((0, Some(Interruption::Stop))));
        assert_eq!(see(&mut job, RunState::Running, vec![evicted], 100_000), Step::Wait);
        assert_eq!((job.state, job.attempt().phase), (JobState::Recovering, Phase::Live));
    }

    #[test]
    fn a_job_is_shared_out_among_runs_until_its_time_is_spent_and_resumes_afresh() {
        let (mut job, plan) = (record(1, false), Plan { longest_run_secs: Some(130), ..Plan::default() });
        job.request.max_seconds = Some(250);
        let mut runs = Vec::new();
        for _ in 0..4 {
            job.begin_attempt(&plan, "me".into());
            let saved = node(job.created, Some((0, Some(Interruption::Deadline))));
            see(&mut job, RunState::Ended, vec![saved], 1);
            runs.push((job.run_request().max_seconds.unwrap(), job.goes_on()));
        }
        assert_eq!(runs, [(100, true), (100, true), (50, false), (100, true)]);
    }

    #[test]
    fn a_checkpoint_counts_only_once_every_machine_has_the_same_step() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let saved = |from, taken| {
            let progress =
                Progress { from: Some(at(from)), saved: Some(at(taken)), until: at(taken), ..Progress::default() };
            Some(NodeStatus { progress: Some(progress), ..NodeStatus::now() })
        };
        assert_eq!(newest_snapshot(&[saved(10, 12), saved(11, 13)]), Some(at(13)));
        assert_eq!(newest_snapshot(&[saved(10, 12), saved(21, 23)]), None);
        assert_eq!(newest_snapshot(&[saved(10, 12), None]), None);
    }

    fn on_vms(nodes: u32) -> Record {
        let mut job = record(nodes, false);
        job.attempt_mut().boot_secs = Some(100);
        job
    }

    #[test]
    fn a_worker_that_never_starts_ends_the_others_counted_from_the_boot() {
        let mut job = on_vms(2);
        let at = job.created;
        see(&mut job, RunState::Queued, vec![None, None], 1);
        assert_eq!(see(&mut job, RunState::Running, vec![node(at, None), None], 5000), Step::Wait);
        assert!(job.message.as_ref().unwrap().contains("silent since"));
        assert_eq!(see(&mut job, RunState::Running, vec![node(at, None), None], 5100), Step::Stop);
        see(&mut job, RunState::Running, vec![node(at, Some((143, Some(Interruption::Stop)))), None], 5101);
        assert_eq!(job.message.as_deref(), Some("the runner did not start within 100 s of the boot on node 1"));
        assert_eq!(job.attempt().phase, Phase::Ending);
    }

    #[test]
    fn a_stopped_machine_is_kept_only_for_work_that_the_store_lacks() {
        let is_kept = |nodes| {
            let mut job = on_vms(1);
            let observation = Observation { keeps_disk: true, ..RunState::Stopped.into() };
            advance(
                &mut job,
                &Evidence { asked_at: Timestamp::now(), observation, nodes },
                Pace::default(),
                Timestamp::now(),
            );
            job.view().holds_work
        };
        assert!(is_kept(vec![node(Timestamp::now(), None)]));
        assert!(!is_kept(vec![node(Timestamp::now(), Some((1, None)))]));
        assert!(!is_kept(vec![None]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

        #[test]
        fn nothing_is_destroyed_or_called_a_success_without_evidence(
            restarts in any::<bool>(),
            steps in prop::collection::vec((0..11usize, [0..7usize, 0..7], 0..5000i64, prop::bool::weighted(0.1)), 1..12),
        ) {
            use RunState::*;
            let mut job = record(2, restarts);
            let (at, mut elapsed) = (job.created, 0);
            for (state, reports, pause, cancel) in steps {
                let state = [Queued, Starting, Running, Restarting, Unknown, Ended, Failed, Stopped, TimedOut, Preempted, Absent][state];
                let endings = [None, Some((0, None)), Some((0, None)), Some((1, None)), Some((0, Some(Interruption::Stop))), Some((0, Some(Interruption::Deadline)))];
                let nodes: Vec<_> = reports.iter().map(|&report| node(at, *endings.get(report)?)).collect();
                elapsed += pause;
                job.cancel_requested |= cancel;
                let was_told_to_stop = job.attempt().stop_sent.is_some();
                if see(&mut job, state, nodes.clone(), elapsed) == Step::Stop {
                    prop_assert!(job.cancel_requested || reports.iter().any(|report| (3..6).contains(report)));
                    job.attempt_mut().stop_sent.get_or_insert(at + SignedDuration::from_secs(elapsed));
                }
                let is_ending = job.attempt().phase == Phase::Ending;
                let all_stored = reports.iter().all(|report| (1..6).contains(report));
                prop_assert_eq!(is_ending, job.state.is_final() || job.goes_on());
                prop_assert!(!job.goes_on() || state == Preempted && !job.cancel_requested && !restarts);
                prop_assert!(!is_ending || state.is_over() || all_stored || was_told_to_stop && state != Unknown);
                prop_assert!(is_ending || !state.is_over() || state == Absent && elapsed < 120);
                prop_assert!(!is_ending || (job.state == JobState::Succeeded) == reports.iter().all(|report| (1..3).contains(report)));
                if is_ending {
                    break;
                }
            }
        }
    }
}
