"""`doctor`'s check of the `notify` section. It sends nothing."""

import os
import shutil
from collections.abc import Iterator, Mapping

from roundtable.config.notify import Notify
from roundtable.core.errors import ConfigError
from roundtable.doctor.finding import Finding
from roundtable.notifications.targets import service_at


def examine_notify(settings: Notify, env: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a finding for each target. A bad one is only a warning, since a run starts all the same."""
    if settings.command:
        program = settings.command[0]
        if found := shutil.which(program, path=env.get("PATH", os.defpath)):
            yield Finding("notify.command", "ok", found)
        else:
            fix = "install it, or give its path and make it executable"
            yield Finding("notify.command", "warning", f"there is no program {program}", fix)
    for name, url in settings.named_urls.items():
        try:
            yield Finding(name, "ok", str(service_at(url)[0].service_name))
        except ConfigError as error:
            yield Finding(name, "warning", error.cause, error.fix)
