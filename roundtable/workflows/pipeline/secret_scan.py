"""The scan of a pipeline's change for secrets."""

from roundtable.core import globs
from roundtable.patches.apply import Edit, File
from roundtable.patches.secrets import OWN_KEY, added_secrets
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace.file_changes import Version, file_changes
from roundtable.workspace.git import display_path


def secrets_added(spec: PipelineSpec, base: str, commit: str) -> list[str]:
    """Return a message for each secret that a commit adds outside `secrets_allowed_in`, without its value."""

    def file(version: Version | None) -> File | None:
        # The run's own keys have no known format. They are found by their placeholders.
        return version and File(
            version.entry.mode, spec.redact(version.data.decode(errors="replace")).encode()
        )

    folder = spec.workspace.source.subfolder
    edits = {
        change.path.removeprefix(folder): Edit(file(change.old), file(change.new))
        for change in file_changes(spec.workspace.objects, base, commit)
    }
    allowed = globs.matching(edits, spec.config.project.secrets_allowed_in)
    return [
        f"{display_path(path)}:{line} adds a secret: it looks like {kind}"
        for path, line, kind in added_secrets(edits)
        if path not in allowed or kind == OWN_KEY
    ]
