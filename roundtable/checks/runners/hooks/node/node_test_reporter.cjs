// A reporter for `node --test` that writes each test's result for Roundtable.
const path = require("path");
const { start, finish, described } = require("./report.cjs");

module.exports = async function* (events) {
  start();
  const tests = [];
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details?.error;
    const outcome = data.skip || data.todo ? "skipped" : type === "test:pass" ? "passed" : "failed";
    const file = data.file?.startsWith("file:") ? require("url").fileURLToPath(data.file) : data.file ?? "";
    // A file is reported as a test if it fails to load, or if it is a plain script that declares no tests.
    const isFile = !data.nesting && path.resolve(data.name) === file;
    const hasOwnFailure = outcome === "failed" && error?.failureType !== "subtestsFailed";
    if (data.details?.type === "suite" && !hasOwnFailure) continue;
    const own = isFile ? (outcome === "failed" ? [] : ["(file)"]) : [...titles.slice(0, data.nesting), data.name];
    const { trace } = described(error?.cause?.stack ? error.cause : error);
    tests.push({ file, titles: own, outcome, ...described(error), trace });
  }
  finish(tests, false);
};
