// A reporter for `node --test` that writes a `Report` as JSON.
"use strict";

const path = require("path");

module.exports = async function* report(events) {
  const cases = [];
  let open = []; // each enclosing name, and the index of the first case inside it
  for await (const { type, data } of events) {
    if (type === "test:start") open = [...open.slice(0, data.nesting), [data.name, cases.length]];
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, type: kind } = data.details;
    const file = (data.file || "").replace(/^file:\/\//, "");
    const isFile = data.nesting === 0 && path.resolve(data.name) === file;
    // A file or a suite is listed only for a failure of its own, such as a syntax error.
    if ((isFile || kind === "suite") && (!error || error.failureType === "subtestsFailed")) continue;
    const own = isFile ? [] : [...open.slice(0, data.nesting).map(([name]) => name), data.name];
    // A subtest runs only as part of its parent.
    const inner = isFile || !open[data.nesting] ? [] : cases.slice(open[data.nesting][1]);
    for (const subtest of inner) subtest.selector = data.name;
    const cause = error && (error.cause || error);
    cases.push({
      name: [file, ...own].join(" > "),
      outcome: data.skip || data.todo ? "skipped" : error ? "failed" : "passed",
      title: isFile ? "" : data.name,
      file,
      selector: isFile ? "" : data.name,
      prefix: isFile ? `${file} > ` : "",
      message: cause ? String(cause.stack || cause) : "",
    });
  }
  yield JSON.stringify({ cases });
};
