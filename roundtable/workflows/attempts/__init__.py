"""Several models for one piece of work, in a pipeline or a team. docs/attempts.md states the rules.

`side_by_side` makes the attempts and chooses one, and `escalation` hands failed work to the next model.
`comparison` reads back who tried what.
"""
