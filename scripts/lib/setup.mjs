// Everything that a fresh checkout lacks. Each step is skipped when it has been done.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

import { activated, ask, cargo, python, root, run, say, Stop, target, together, tools, venv } from "./shell.mjs";
import { installSystemPackages } from "./system.mjs";

const OLDEST_RUST = [1, 95];
const TAURI_DRIVER = "2.1.0";
const UV = "uv==0.13.15";
/** What runs import from each list of requirements. */
const USED = {
  "requirements.txt": "import numpy.random, torch._dynamo; from transformers import AutoTokenizer, GPT2LMHeadModel",
  "requirements-dev.txt": "import pytest, pytorch_lightning, safetensors.torch; from transformers import Trainer",
};

/** @param {import("./system.mjs").Use[]} uses */
export async function setUp(uses) {
  checkRust();
  mkdirSync(tools, { recursive: true });
  const base = ask([python, "-m", "pip", "--version"]) ? undefined : findPython();
  const lacksVenv = base !== undefined && ask([base, "-c", "import ensurepip"]) === undefined;
  await installSystemPackages(lacksVenv ? ["compiler", "venv", ...uses] : ["compiler", ...uses]);
  const forTests = uses.includes("tests");
  await together([setUpPython(base, forTests), setUpNode(), setUpRust(forTests)]);
}

function checkRust() {
  const [major, minor] = (ask([cargo, "--version"])?.match(/\d+/g) ?? []).map(Number);
  if (!(major > OLDEST_RUST[0] || minor >= OLDEST_RUST[1])) {
    throw new Stop(`Portproof needs Rust ${OLDEST_RUST.join(".")} or newer. With rustup:\n  rustup update stable`);
  }
}

/** @returns {string} An interpreter that torch 2.15 has a wheel for. */
function findPython() {
  const suits =
    "import platform, sys; " +
    "sys.exit(sys.version_info < (3, 11) or (sys.platform == 'darwin' and platform.machine() != 'arm64'))";
  const names = process.env.PYTHON
    ? [process.env.PYTHON]
    : ["python3", "python3.13", "python3.12", "python3.11", "python3.14", "python"];
  const found = names.find((name) => ask([name, "-c", suits]) !== undefined);
  if (found) return found;
  throw new Stop(
    "torch 2.15 needs Python 3.11 or newer, and on a Mac an arm64 one. Install one (`brew install python`, or " +
      "`sudo apt-get install python3`), or name yours:\n  PYTHON=/path/to/python3 npm start",
  );
}

/**
 * Runs `install` unless `stamp` shows that it ran with `files` as they are now.
 * @param {string} stamp
 * @param {string[]} files
 * @param {() => Promise<void>} install
 */
async function once(stamp, files, install) {
  const hash = createHash("sha256");
  for (const file of files) hash.update(readFileSync(join(root, file)));
  const digest = hash.digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  await install();
  writeFileSync(stamp, digest);
}

/**
 * @param {string | undefined} base The interpreter to make `.venv` from, if there is none that works.
 * @param {boolean} forTests
 */
async function setUpPython(base, forTests) {
  if (base) await run([base, "-m", "venv", "--clear", venv], { env: process.env });
  const lists = forTests ? ["requirements.txt", "requirements-dev.txt"] : ["requirements.txt"];
  for (const list of lists) {
    await once(join(venv, `${list}.sha256`), [list], async () => {
      say(`Installing ${list} into .venv`);
      await installPackages(list);
      await compileWhatIsUsed(list);
    });
  }
  // The kernel worker is built against this link; see .cargo/config.toml.
  const torch = ask([python, "-c", "import importlib.util as u; print(u.find_spec('torch').origin)"]);
  if (!torch) throw new Stop("torch is missing from .venv. Remove that folder, then run this again.");
  rmSync(join(tools, "libtorch"), { force: true });
  symlinkSync(relative(tools, dirname(torch.trim())), join(tools, "libtorch"));
}

/**
 * uv unpacks torch several times as fast as pip, but does not read pip's settings. So pip does the work where the
 * user has named an index, and where uv fails.
 * @param {string} list
 */
async function installPackages(list) {
  const pip = [python, "-m", "pip", "install", "--quiet", "--no-compile"];
  const withPip = () => run([...pip, "--requirement", list]);
  await run([...pip, UV]);
  if (ask([python, "-m", "pip", "config", "list"])?.includes("index")) return withPip();
  const uv = [python, "-m", "uv", "pip", "install", "--quiet", "--system-certs", "--python", python];
  return run([...uv, "--requirement", list]).catch(withPip);
}

/**
 * Compiling every file would take minutes. With none compiled, and PYTHONDONTWRITEBYTECODE set as it often
 * is in containers, every start of torch takes three times as long.
 * @param {keyof typeof USED} list
 */
function compileWhatIsUsed(list) {
  return run([python, "-c", USED[list]], { env: { ...activated, PYTHONDONTWRITEBYTECODE: "" } });
}

async function setUpNode() {
  await once(join(root, "node_modules/.lock.sha256"), ["package-lock.json"], async () => {
    say("Installing npm packages");
    await run(["npm", "ci", "--include=dev"]);
  });
}

/** @param {boolean} forTests */
async function setUpRust(forTests) {
  await run([cargo, "fetch", "--locked", "--quiet"]);
  if (forTests && process.platform === "linux" && !existsSync(join(tools, "bin/tauri-driver"))) {
    say("Installing tauri-driver");
    const where = ["--root", tools, "--target-dir", target, "--config=profile.dev.debug=false"];
    await run([cargo, "install", `tauri-driver@${TAURI_DRIVER}`, "--locked", "--debug", "--quiet", ...where]);
  }
}
