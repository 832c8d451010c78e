"""How each model has fared in the user's runs.

`steps` reads a run, `tasks` credits its work to models, `totals` adds that up, and `words` puts it in words.
"""
