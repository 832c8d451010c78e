"""Finding a run from its repository or by its id, whichever store holds it."""

from roundtable.config.root import Root
from roundtable.views.locate import find_run


def test_a_project_files_run_is_found_with_its_file_and_its_repository(project):
    run_id = project.run()["run_id"]
    found = find_run(Root.at(project.root, project.env), project.env, None, with_branch=True)
    assert (found.run.id, found.project_file, found.root.path) == (run_id, project.file, project.repo)
    assert (
        find_run(Root.at(project.home, project.env), project.env, run_id).store.folder == found.store.folder
    )
