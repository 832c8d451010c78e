"""A program whose input depends on its output, as an ACP agent's does."""

import os

from roundtable.config.placement import Sandbox
from roundtable.sandbox import Access, open_sandbox, sandbox_config
from roundtable.store.project_folder import ProjectFolder


def test_a_program_reads_a_descriptor_as_input_arrives_and_sees_its_end(project, confine):
    settings = Sandbox(**confine(project))
    sandbox = sandbox_config(settings, "host", project.env, ProjectFolder(project.folder, project.database))
    stdin, ours = os.pipe()
    heard = bytearray()

    def on_stdout(chunk):
        heard.extend(chunk)
        if heard == b"name?\n":
            os.write(ours, b"ann\n")
        elif heard == b"name?\nhello ann\n":
            os.close(ours)

    with open_sandbox(sandbox, Access(readable=(project.repo,))) as session:
        status = session.run(
            ["/bin/sh", "-c", 'echo "name?"; read name; echo "hello $name"; read more || echo bye'],
            cwd=project.repo,
            env=project.env,
            on_stdout=on_stdout,
            on_stderr=heard.extend,
            check=lambda: None,
            stdin=stdin,
        )
    os.close(stdin)
    assert (status, heard) == (0, b"name?\nhello ann\nbye\n")
