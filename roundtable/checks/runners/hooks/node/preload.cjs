// Loaded into every Node.js process of a test command. If the process is jest or vitest, it adds our reporter.
const fs = require("fs");
const path = require("path");
const { hooks, start } = require("./report.cjs");

const JEST = /\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/;
const VITEST = /\/vitest\/vitest\.mjs$/;
const RUNS_NO_TESTS = /^(--(version|help|listTests|showConfig|clearCache|init)|-[vh])$/;

function script() {
  try {
    return fs.realpathSync(require.resolve(process.argv[1]));
  } catch {
    return process.argv[1] || ""; // there is none, or it is in one of Yarn's archives
  }
}

// Whether file names can be added to these arguments: they choose no files, and ask for no coverage.
const canNarrow = (words) => words.every((word) => /^-/.test(word) && !/cov|pattern|path|related|changed/i.test(word));

function jestArguments(words, { only, has_own_report }) {
  const ours = [];
  if (only.length && canNarrow(words)) {
    const patterns = only.map((file) => `${file.replace(/[^\w/-]/g, "\\$&")}$`);
    ours.push(...patterns, "--passWithNoTests", "--coverage=false");
  }
  const last = [];
  if (!has_own_report) {
    if (!words.some((word) => word.startsWith("--reporters"))) last.push("--reporters=default");
    last.push(`--reporters=${path.join(__dirname, "jest_reporter.cjs")}`);
  }
  return [...ours, ...beforeDashes(words, last)];
}

function vitestArguments(words, { only, has_own_report }) {
  const ours = [];
  if (only.length && canNarrow(words.filter((word) => word !== "run"))) {
    ours.push(...only, "--passWithNoTests", "--coverage.enabled=false");
  }
  if (!has_own_report) {
    if (!words.some((word) => word.startsWith("--reporter"))) ours.push("--reporter=default");
    ours.push(`--reporter=${path.join(__dirname, "vitest_reporter.mjs")}`);
  }
  // vitest refuses an option that is given twice.
  const fresh = ours.filter((word) => !(word === "--passWithNoTests" && words.includes(word)));
  const files = fresh.filter((word) => !word.startsWith("-"));
  const at = words[0] === "run" ? 1 : 0;
  const options = fresh.filter((word) => word.startsWith("-"));
  return [...words.slice(0, at), ...files, ...beforeDashes(words.slice(at), options)];
}

// Options go last, because one that takes a list would swallow the user's file names, but before any `--`.
function beforeDashes(words, options) {
  const at = words.includes("--") ? words.indexOf("--") : words.length;
  return [...words.slice(0, at), ...options, ...words.slice(at)];
}

// Yarn puts a `node` of its own first on a script's PATH, and its newer versions apply a script's variables
// themselves. Either way, a script that sets NODE_OPTIONS would lose this file.
function keepHooksInChildren(wrapper) {
  const { prototype } = require("child_process").ChildProcess;
  const { spawn } = prototype;
  const option = process.env.ROUNDTABLE_NODE_OPTION;
  prototype.spawn = function (options) {
    const envPairs = (options.envPairs || []).map((pair) => {
      if (pair.startsWith("PATH=")) return `PATH=${wrapper}${path.delimiter}${pair.slice("PATH=".length)}`;
      return pair.startsWith("NODE_OPTIONS=") && !pair.includes(option) ? `${pair} ${option}` : pair;
    });
    return spawn.call(this, { ...options, envPairs });
  };
}

function main() {
  const words = process.argv.slice(2);
  const file = script();
  const isVitest = VITEST.test(file) && !["list", "bench", "init"].includes(words[0]);
  if (!(isVitest || JEST.test(file)) || words.some((word) => RUNS_NO_TESTS.test(word))) {
    // This may be npm, whose script sets NODE_OPTIONS. The wrapper took itself off the PATH to find Node.js.
    const wrapper = path.join(hooks, "wrappers", "node");
    if (fs.existsSync(wrapper)) process.env.PATH = `${wrapper}${path.delimiter}${process.env.PATH}`;
    if (path.basename(file).startsWith("yarn")) keepHooksInChildren(wrapper);
    return;
  }
  const settings = JSON.parse(fs.readFileSync(path.join(hooks, "settings.json"), "utf8"));
  process.env.ROUNDTABLE_IN_RUNNER = hooks;
  process.argv.splice(2, words.length, ...(isVitest ? vitestArguments : jestArguments)(words, settings));
  if (!settings.has_own_report) start();
}

// What a test starts is no part of the suite.
if (process.env.ROUNDTABLE_IN_RUNNER !== hooks) main();
