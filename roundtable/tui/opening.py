"""Choosing the root that the UI shows, and the page that it opens on."""

from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.tui.app import RoundtableApp
from roundtable.tui.content import Kind
from roundtable.tui.data_source import DataSource
from roundtable.views.locate import find_run
from roundtable.workspace.checkouts import Checkouts


def app_for(
    root: Root, env: Mapping[str, str], run_id: str | None, *, opens_run: bool = True
) -> RoundtableApp:
    """Return the UI of a root, or with `opens_run` one that starts on the page of a run in any store."""
    if not (run_id and opens_run):
        return RoundtableApp(DataSource(root, env, run_id))
    found = find_run(root, env, run_id)
    run = found.run
    if run.kind != "pipeline" or not Checkouts(root.path, env).hold(found.root.path):
        root = found.root  # so that the tabs show its tasks and proposals, or its repository's other runs
    source = DataSource(root, env, run.id)
    kind: Kind = "debate" if run.kind == "debate" else "run"
    return RoundtableApp(source, source.run_subject(found.store.folder.database, run.id, kind))
