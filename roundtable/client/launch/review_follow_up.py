"""`continue` on a review: it goes on with an unfinished one, and has a pipeline fix a finished one."""

from collections.abc import Callable, Mapping

from roundtable.client.launch import Launch, RunChanges, pipeline
from roundtable.client.launch.choices_in_words import choices_in_words
from roundtable.client.launch.task import TaskRequest, choose
from roundtable.config.load import secrets_at
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor
from roundtable.journal.records import Run
from roundtable.repo.trust import require_trust
from roundtable.views.locate import FoundRun
from roundtable.views.runs import runs_with_ids
from roundtable.workflows.pipeline.inputs import from_task
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable.workflows.review.facts import Facts
from roundtable.workflows.review.fix import fix_run_id, prepare_fix
from roundtable.workflows.review.preflight import preflight
from roundtable.workspace.source import locate


def fix_of(review: FoundRun) -> FoundRun | None:
    """Return the pipeline that has been started to fix a review, if there is one."""
    runs = runs_with_ids(review.store, [fix_run_id(review.run.id)])
    return FoundRun(review.store, runs[0], review.root) if runs else None


def continue_review(
    found: FoundRun, env: Mapping[str, str], text: str, changes: RunChanges, say: Callable[[str], None]
) -> Launch | Run:
    """Return the launch that resumes a review or starts its fix, or the review if nothing is left to do."""
    run, root, facts = found.run, found.root, Facts.model_validate(found.run.facts)
    is_finished = run.status == "succeeded"
    run.require_not_pruned()
    if text and not is_finished:
        raise ConfigError(
            f"the review {run.id} is not finished", fix="first run `roundtable continue` with no text"
        )
    needs_a_fix = is_finished and bool(text or facts.with_status("confirmed"))
    if needs_a_fix and (pull := facts.choices.change.pull):
        if text or not any(each.problem for each in facts.reviewers):
            raise ConfigError(
                f"{run.id} is the review of a pull request, whose settings the agents of a fix would obey",
                fix=f"tell its author with `roundtable review --pr {pull.number} --post`. If you trust its "
                "code, check it out and run `roundtable review`",
            )
        needs_a_fix = False  # only the reviewers that failed are asked again
    if is_finished and not needs_a_fix and not any(each.problem for each in facts.reviewers):
        return run
    require_trust(root, env, trust=changes.trust)
    if needs_a_fix:
        return _launch_fix(found, facts, env, text, changes, say)
    return Launch(preflight(root, env, facts.choices, run.id, facts.caps_by_flag | changes.caps, say))


def _launch_fix(
    review: FoundRun,
    facts: Facts,
    env: Mapping[str, str],
    text: str,
    changes: RunChanges,
    say: Callable[[str], None],
) -> Launch:
    """Return a run like that of `do --quick`, with the review's flags for the tests and the sandbox."""
    root, flag_keys = review.root, facts.choices.keys.flag_keys
    here = {
        "env": dict(env),
        "source": locate(root.path, env),
        "run_folder": root.folder.path / review.run.id,
    }
    fix = prepare_fix(facts, facts.workspace.model_copy(update=here), text, Redactor(secrets_at(root, env)))
    sandbox = flag_keys.get("sandbox", {}).get("kind")
    choices = choose(
        root, env, TaskRequest(text=fix.task, quick=True, sandbox=sandbox, trust=changes.trust), say
    )
    choices.flag_keys |= flag_keys
    choices.given_tests = fix.tests
    checked = PipelinePreflight(from_task(root, env, choices), env, say)
    launch = pipeline.launch(checked, None, changes, run_id=fix_run_id(review.run.id))
    for line in choices_in_words(launch.spec, choices):
        say(line)
    return launch
