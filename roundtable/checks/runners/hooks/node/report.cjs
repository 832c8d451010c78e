// The result file of this process's test runner. `runners/node.py` reads it.
const fs = require("fs");
const path = require("path");

const hooks = path.dirname(__dirname);

// The name is kept in the environment, because a runner may load this module a second time.
function start() {
  process.env.ROUNDTABLE_NODE_REPORT = path.join(hooks, "results", `${Date.now()}-${process.pid}.node.json`);
  fs.writeFileSync(process.env.ROUNDTABLE_NODE_REPORT, "{}");
}

function finish(tests, stoppedEarly) {
  // A title may hold half of a surrogate pair, which is not valid in UTF-8.
  const wellFormed = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
  const report = JSON.stringify({ tests, stopped_early: Boolean(stoppedEarly) }, wellFormed);
  fs.writeFileSync(process.env.ROUNDTABLE_NODE_REPORT, report);
}

const shortened = (error) => String(error || "").slice(0, 3000);

// An error's message and, for telling where it was thrown, its type and the frames of its stack.
function described(error) {
  const frames = String(error?.stack || "").split("\n").filter((line) => /^\s+at /.test(line));
  const trace = error ? [`${error.name}: ${shortened(error.message)}`, ...frames.slice(0, 30)].join("\n") : "";
  return { error: shortened(error?.message), trace };
}

module.exports = { hooks, start, finish, shortened, described };
