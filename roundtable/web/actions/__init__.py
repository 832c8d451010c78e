"""What the page's forms do, with one module for each subject. Importing a module declares its actions."""

from roundtable.web.actions import follow_ups, line_comments
from roundtable.web.actions.declaration import perform

__all__ = ["follow_ups", "line_comments", "perform"]
