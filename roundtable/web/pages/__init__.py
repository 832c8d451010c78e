"""The pages, with one module for each subject. Importing a module declares its pages."""

from roundtable.web.pages import approvals, forms, home, overview, plan, review
from roundtable.web.routing import PAGES

__all__ = ["PAGES", "approvals", "forms", "home", "overview", "plan", "review"]
