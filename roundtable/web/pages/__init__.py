"""The pages, with one module for each subject. Importing a module declares its pages."""

from roundtable.web.pages import home, overview, review
from roundtable.web.routing import PAGES

__all__ = ["PAGES", "home", "overview", "review"]
