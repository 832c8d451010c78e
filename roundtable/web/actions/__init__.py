"""What the page's forms do, with one module for each subject. Importing a module declares its actions."""

from roundtable.web.actions import approvals, follow_ups, line_comments, pull_requests, runs, start
from roundtable.web.actions.declaration import perform

__all__ = ["approvals", "follow_ups", "line_comments", "perform", "pull_requests", "runs", "start"]
