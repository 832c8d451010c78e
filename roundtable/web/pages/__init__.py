"""The pages, with one module for each subject. Importing a module declares its pages."""

from roundtable.web.pages import (
    activity,
    approvals,
    forms,
    home,
    overview,
    plan,
    processes,
    review,
    stats,
    tasks,
)
from roundtable.web.routing import PAGES

__all__ = [
    "PAGES",
    "activity",
    "approvals",
    "forms",
    "home",
    "overview",
    "plan",
    "processes",
    "review",
    "stats",
    "tasks",
]
