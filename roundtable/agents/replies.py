"""The reply of a seat that writes code, and validators that any reply model can use."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from roundtable.core.secrets import Redactor
from roundtable.providers.stream import Outcome
from roundtable.workspace.edits import Draft
from roundtable.workspace.workspace import Workspace

AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
MayBeNull = BeforeValidator(lambda items: [] if items is None else items)


def is_plain_question(text: str) -> bool:
    """Return whether a reply that should be JSON is a question in prose, and no failed attempt at JSON."""
    return has_question_mark(text) and not any(mark in text for mark in ('{"', "{\n", "```"))


def has_question_mark(text: str) -> bool:
    return any(mark in text for mark in "?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}")


class File(BaseModel):
    path: str
    content: str


class Edit(BaseModel):
    path: str
    old: str
    new: str


class Implementation(BaseModel):
    """The change that a seat without tools asks for: whole files, edits and deletions."""

    summary: str
    files: Annotated[list[File], MayBeNull] = []
    edits: Annotated[list[Edit], MayBeNull] = []
    delete: Annotated[list[str], MayBeNull] = []

    def commit(
        self, workspace: Workspace, onto: str, excerpted: list[str], redact: Redactor, outcome: Outcome
    ) -> str:
        """Build the change as a commit on `onto`, and return its id.

        `excerpted` lists the files that the seat saw only in part. New files that git ignores are recorded in
        `outcome.left_out`, as for a seat with tools. Raises `InvalidReply` if the change cannot be applied.
        """
        draft = Draft(workspace, onto, redact)
        for path in self.delete:
            draft.delete(path)
        for file in self.files:
            draft.write(file.path, file.content, seen_in_part=file.path in excerpted)
        for edit in self.edits:
            draft.replace(edit.path, edit.old, edit.new)
        outcome.left_out = draft.leave_out_ignored()
        return draft.commit()
