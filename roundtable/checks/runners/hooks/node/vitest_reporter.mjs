// A vitest reporter that writes each test's result for Roundtable.
import { createRequire } from "node:module";

const { described, finish } = createRequire(import.meta.url)("./report.cjs");

const errorOf = (task) => task.result?.errors?.[0];

function* testsOf(task, place, titles, hookError) {
  const state = task.result?.state;
  if (!task.tasks) {
    const isWanted = task.mode === "run" || task.mode === "only";
    const hasRun = state === "pass" || state === "fail";
    const error = errorOf(task) ?? hookError;
    // vitest calls a test skipped if a `beforeAll` around it has failed.
    const hasFailed = state === "fail" || (!hasRun && hookError && (isWanted || task.result));
    const outcome = hasFailed ? "failed" : state === "pass" && !task.fails ? "passed" : "skipped";
    yield { ...place, titles, outcome, ...described(error) };
    return;
  }
  const error = state === "fail" ? errorOf(task) : undefined;
  for (const child of task.tasks) yield* testsOf(child, place, [...titles, child.name], error ?? hookError);
  if (error) yield { ...place, titles: [], outcome: "failed", ...described(error) };
}

export default class {
  onInit(vitest) {
    this.vitest = vitest;
  }

  // Up to vitest 3.
  onFinished() {
    const { state, config } = this.vitest;
    const placeOf = (file) => ({ file: file.filepath, project: file.projectName ?? "" });
    const tests = state.getFiles().flatMap((file) => [...testsOf(file, placeOf(file), [])]);
    const stoppedEarly = config.bail && tests.filter((test) => test.outcome === "failed").length >= config.bail;
    const [unhandled] = state.getUnhandledErrors();
    if (unhandled) {
      tests.push({ file: "", titles: ["unhandled errors"], outcome: "failed", ...described(unhandled) });
    }
    finish(tests, stoppedEarly);
  }

  onTestRunEnd() {
    this.onFinished();
  }
}
