// A jest reporter that writes each test's result for Roundtable. Unlike --json, it also works with --bail.
const { finish, shortened } = require("./report.cjs");

function outcome(test) {
  if (test.status === "failed") return "failed";
  return test.status === "passed" && !test.failing ? "passed" : "skipped";
}

function testsOf(result) {
  const place = { file: result.testFilePath, project: (result.displayName || {}).name || "" };
  const tests = result.testResults.map((test) => ({
    ...place,
    titles: [...test.ancestorTitles, test.title],
    outcome: outcome(test),
    error: shortened((test.failureMessages || [])[0]),
  }));
  if (result.testExecError) {
    const error = shortened(result.testExecError.message || result.failureMessage);
    tests.push({ ...place, titles: [], outcome: "failed", error });
  }
  return tests;
}

module.exports = class {
  onRunComplete(_, run) {
    finish(run.testResults.flatMap(testsOf), run.testResults.length < run.numTotalTestSuites);
  }
};
