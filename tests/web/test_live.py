"""The page follows the stores."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_new_run_appears_without_a_reload(tasks, browse, look):
    page = browse(tasks)
    assert "token" not in page.url
    run_id = tasks.do("--quick")["run_id"]
    page.get_by_role("link", name=run_id).click()
    expect(page.locator("#verdict")).to_contain_text("Succeeded")
    look(page, "run")
