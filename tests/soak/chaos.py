"""Kills and stops, and a watch on the memory and descriptors of the processes that are spared."""

import contextlib
import json
import statistics
import time
from collections import Counter, defaultdict

import psutil

ELDERS = (
    "supervisor",
    "storage",
    "claims",
    "sessions",
    "integrator",
    "gateway",
    "seat:ann",
    "seat:reviewer-1",
)
PAST_THE_PINGS_S = 17
MOST_GROWTH = {"MB": (1.1, 5), "descriptors": (1.25, 16)}  # a factor, and some slack for what is in flight


class Chaos:
    def __init__(self, table, chance):
        self._table, self._chance = table, chance
        self.blows = Counter()
        self._samples = defaultdict(list)  # by name, pid and measure

    def strike(self, spare_long_lived):
        """Kill or stop one process. A kill hides a leak, so the long-lived ones can be only stopped."""
        chance, living = self._chance, self._living()
        how, dice, pause_s = (
            chance.choices(["kill", "stop", "freeze"], [70, 27, 3])[0],
            chance.random(),
            chance.uniform(0.2, 3),
        )
        names = ["supervisor"] if dice < 0.1 else sorted(living.keys() - {"supervisor"})
        if not (names and living):
            return
        name = names[int(dice * 1000) % len(names)]
        how = "stop" if spare_long_lived and name in ELDERS else how
        with contextlib.suppress(psutil.NoSuchProcess):
            if how == "kill":
                living[name].kill()
            else:
                living[name].suspend()
                time.sleep(PAST_THE_PINGS_S if how == "freeze" else pause_s)
            self.blows["kills" if how == "kill" else "stops", name.partition(":")[0]] += 1
            living[name].resume()

    def sample(self):
        for name, process in self._living().items():
            with contextlib.suppress(psutil.Error):
                if name in ELDERS:
                    self._samples[name, process.pid, "MB"].append(process.memory_info().rss / 2**20)
                    self._samples[name, process.pid, "descriptors"].append(process.num_fds())

    def growth(self):
        """Compare each process's last quarter of samples with its second. The first is for warming up."""
        for (name, _, measure), samples in self._samples.items():
            if quarter := len(samples) // 4:
                early, late = (
                    statistics.median(each) for each in (samples[quarter : 2 * quarter], samples[-quarter:])
                )
                factor, slack = MOST_GROWTH[measure]
                yield f"{name}: {early:.0f} to {late:.0f} {measure}", late <= early * factor + slack

    def _living(self):
        """Find the processes of this soak, which all have its HOME."""
        pids = {
            name: each["pid"] for name, each in self._table.actors().items() if each["state"] == "running"
        }
        found = {}
        with contextlib.suppress(OSError, ValueError):
            pids["supervisor"] = json.loads((self._table.own / "roundtable.db-owner").read_text())["pid"]
        for name, pid in pids.items():
            with contextlib.suppress(psutil.Error):
                if (process := psutil.Process(pid)).environ().get("HOME") == str(self._table.home):
                    found[name] = process
        return found if "supervisor" in found else {}
