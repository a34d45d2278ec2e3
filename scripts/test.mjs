// npm test: sets up, builds and runs every test. `-- --cluster` adds sshd and SLURM. Other arguments go to pytest.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { setUp } from "./lib/setup.mjs";
import { activated, ask, cargo, main, python, root, run, say, Stop, target } from "./lib/shell.mjs";

const BINDINGS = "ui/src/generated/api.ts";

function checkBindings() {
  if (ask([join(target, "debug/portproof"), "api", "--typescript"]) !== readFileSync(join(root, BINDINGS), "utf8")) {
    throw new Stop(`${BINDINGS} is stale. Write it again:\n  target/debug/portproof api --typescript > ${BINDINGS}`);
  }
}

await main(async () => {
  const options = process.argv.slice(2);
  await setUp(options.includes("--cluster") ? ["window", "tests", "cluster"] : ["window", "tests"]);
  say("Building");
  await run(["npm", "run", "--silent", "ui:build"]);
  // With every target, so that the programs and the tests share one build of the dependencies.
  await run([cargo, "build", "--locked", "--workspace", "--all-targets"]);
  checkBindings();
  say("Rust tests");
  await run([cargo, "test", "--locked", "--workspace", "--quiet"]);
  say("Interface tests");
  await run(["npm", "run", "--silent", "ui:test"]);
  say("Recorder, command line and window tests");
  const forPytest = options.filter((option) => option !== "--cluster");
  // With a test on every core, a thread of torch that spins while it waits only takes time from another test.
  const env = { ...activated, OMP_WAIT_POLICY: "PASSIVE" };
  await run([python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", ...forPytest], { env });
});
