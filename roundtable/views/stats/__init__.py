"""How each model has fared in the user's runs.

`steps` reads a run, `tasks` credits its work to models, and `totals` adds that up.
"""
