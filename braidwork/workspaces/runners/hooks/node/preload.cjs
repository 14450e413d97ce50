// Node loads this first. If the program is a test runner, it is run again with more options.
// `recording.py` describes the folder.
"use strict";

const { spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const folder = process.env.BRAIDWORK_RECORD;
const has = (words, option) => words.some((word) => option.test(word));

// Each adapter returns the arguments for node, or nothing to leave the program alone.
const ADAPTERS = {
  jest([script, ...args], report, only, keepGoing) {
    if (has(args, /^(-[vh]|--(version|help|outputFile|listTests|showConfig|clearCache)\b.*)$/)) return;
    const options = ["--json", `--outputFile=${report}`];
    if (keepGoing && !has(args, /^(-b|--bail)\b/)) options.push("--bail=0");
    if (only) options.push("--passWithNoTests", ...nameFilter(args, only));
    const files = only ? only.files.map(escaped) : [];
    return [...process.execArgv, script, ...options, ...args, ...(only ? ["--", ...files] : [])];
  },

  vitest([script, ...args], report, only, keepGoing) {
    if (has(args, /^(-[vh]?|list|bench|--|--(version|help|outputFile\b.*))$/)) return;
    const options = ["--reporter=json", `--outputFile.json=${report}`];
    if (!has(args, /^--reporter\b/)) options.unshift("--reporter=default");
    if (keepGoing && !has(args, /^--bail\b/)) options.push("--bail=0");
    if (only) options.push(...nameFilter(args, only), ...only.files);
    return [...process.execArgv, script, ...args, ...options];
  },

  node(args, report, only) {
    if (!process.allowedNodeEnvironmentFlags.has("--test-reporter")) return;
    const given = [...process.execArgv, ...(process.env.NODE_OPTIONS || "").split(" ")];
    const options = [];
    if (!has(given, /^--test-reporter(=|$)/)) options.push(`--test-reporter=${defaultReporter()}`);
    if (!has(given, /^--test-reporter-destination/)) options.push("--test-reporter-destination=stdout");
    options.push(`--test-reporter=${__dirname}/reporter.cjs`, `--test-reporter-destination=${report}`);
    if (only && only.pattern) options.push(`--test-name-pattern=^(${only.pattern})$`);
    return [...process.execArgv, ...options, ...(only ? only.files : args)];
  },
};

function defaultReporter() {
  return require("tty").isatty(1) || parseInt(process.versions.node, 10) >= 23 ? "spec" : "tap";
}

function escaped(text) {
  return text.replace(/[[\]\\^$.|?*+(){}]/g, "\\$&");
}

function nameFilter(args, { pattern }) {
  return pattern && !has(args, /^(-t|--testNamePattern)\b/) ? [`--testNamePattern=(${pattern})$`] : [];
}

function selection(runner) {
  if (!fs.existsSync(`${folder}/only`)) return;
  const file = `${folder}/only/${runner}`;
  const only = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
  const root = fs.readFileSync(`${folder}/root`, "utf8");
  const names = Object.values(only).flat();
  const pattern = names.includes("") ? "" : [...new Set(names)].map(escaped).join("|");
  return {
    files: Object.keys(only)
      .map((name) => path.join(root, name))
      .filter((name) => name.startsWith(process.cwd() + path.sep) && fs.existsSync(name)),
    pattern: pattern.length < 20000 ? pattern : "",
  };
}

function hasFailedTests(report) {
  return /"(status|outcome)":"failed"/.test(fs.readFileSync(report, "utf8"));
}

function record(runner) {
  const only = selection(runner);
  const keepGoing = fs.existsSync(`${folder}/keep-going`);
  const report = `${folder}/reports/${runner}-${process.pid}-${Date.now()}`;
  const args = ADAPTERS[runner](process.argv.slice(1), report, only, keepGoing);
  if (!args) return;
  if (only && !only.files.length) process.exit(0);
  fs.writeFileSync(report, "");
  const { status, signal } = spawnSync(process.execPath, args, { stdio: "inherit" });
  if (signal) process.kill(process.pid, signal);
  process.exit(keepGoing && hasFailedTests(report) ? 0 : status === null ? 1 : status);
}

if (folder) {
  const script = /(?:^|\/)(jest|vitest)(?:\.m?js)?$/.exec(process.argv[1] || "");
  const runner = process.execArgv.includes("--test") ? "node" : script && script[1];
  if (runner) {
    delete process.env.BRAIDWORK_RECORD;
    record(runner);
  } else if (!`:${process.env.PATH}:`.includes(`:${folder}/bin:`)) {
    process.env.PATH = `${folder}/bin:${process.env.PATH}`; // for npm's scripts: a shim removed it
  }
}
