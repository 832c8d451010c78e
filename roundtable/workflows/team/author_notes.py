"""What an implementer's turns have left outside its patch: questions, and files that git ignores."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from roundtable.agents.replies import has_question_mark
from roundtable.checks.attention import MAX_QUESTION_CHARS, Attention
from roundtable.checks.left_out import left_out_advice, left_out_attention, still_left_out
from roundtable.core.text import clip
from roundtable.workspace.git import Git


@dataclass
class AuthorNotes:
    """Collects them over the rounds of one task."""

    author: str
    left_out: dict[str, str] = field(default_factory=dict)  # where each file is kept, by path
    said: list[str] = field(default_factory=list)  # its replies in the turns that changed nothing

    def add_files(self, git: Git, commit: str, left_out: Mapping[str, str]) -> None:
        """Add a turn's ignored files, and forget the earlier ones that its `commit` now has."""
        self.left_out = still_left_out(git, commit, {**self.left_out, **left_out})

    @property
    def advice(self) -> str:
        """What to tell the author about the ignored files, or "" if there are none."""
        return left_out_advice(self.left_out)

    def attention(self, *, has_stopped: bool) -> list[Attention]:
        """Return the items for a person. While the task goes on, only a question is worth a look."""
        said = self.said if has_stopped else filter(has_question_mark, self.said)
        texts = (clip(text.strip(), MAX_QUESTION_CHARS) for text in said)
        questions = [
            Attention(code="question", text=f"{self.author} changed nothing, and said: {text}")
            for text in dict.fromkeys(texts)
            if text
        ]
        return questions + left_out_attention(self.left_out)
