"""Changes as a person reviews them.

| Module | Holds |
|---|---|
| `lines` | A file's numbered lines, and which of them are shown |
| `trees` | Reading those from two git trees, one file at a time |
| `changes` | What can be reviewed: a run's branch, a commit, an attempt, a reviewed change or a proposal |
| `findings` | Reviewers' findings, at their lines |
"""
