// What the core's codes are called in the window, and the tone in which each is shown.

import type {
  Category,
  Check,
  DifferenceKind,
  FailureState,
  FixSafety,
  Impact,
  Phase,
  ProbeStatus,
  Route,
  RowStatus,
  Run,
  RunStatus,
  RunSummary,
  SupportStatus,
  Target,
  Verdict,
} from "../generated/api";
import { sentenceCase } from "./format";

export type Tone = "pass" | "caution" | "fail" | "neutral" | "info";

export interface Status {
  label: string;
  tone: Tone;
  /** Where the tone's own icon would mislead. */
  icon?: "spinner" | "stale" | "waiting" | "lock" | "pass";
}

export const VERDICTS: Record<Verdict, Status> = {
  equivalent: { label: "Equivalent", tone: "pass" },
  equivalent_with_reservations: { label: "Equivalent, with reservations", tone: "caution", icon: "pass" },
  diverged: { label: "Diverged", tone: "fail" },
  not_comparable: { label: "Not comparable", tone: "neutral" },
  inconclusive: { label: "Inconclusive", tone: "neutral" },
};

export const RUN_STATUSES: Record<RunStatus, Status> = {
  running: { label: "Running", tone: "info", icon: "spinner" },
  completed: { label: "Completed", tone: "pass" },
  stopped: { label: "Stopped as planned", tone: "pass" },
  failed: { label: "Failed", tone: "fail" },
};

export const ROW_STATUSES: Record<RowStatus, Status> = {
  within: { label: "Within the rule", tone: "pass" },
  inherited: { label: "Inherited", tone: "caution" },
  origin: { label: "Origin", tone: "fail" },
};

export const PROBE_STATUSES: Record<ProbeStatus, Status> = {
  ok: { label: "OK", tone: "pass" },
  wrong: { label: "Wrong", tone: "fail" },
  unsupported: { label: "Unsupported", tone: "caution" },
  crashed: { label: "Crashed", tone: "fail" },
  skipped: { label: "Skipped", tone: "neutral" },
};

export const DIFFERENCE_KINDS: Record<DifferenceKind, Status> = {
  changes_numerics: { label: "Changes numerics", tone: "caution" },
  suspicious: { label: "Suspicious", tone: "caution" },
  expected: { label: "Expected", tone: "neutral" },
};

export const SUPPORT_STATUSES: Record<SupportStatus, Status> = {
  supported: { label: "Supported", tone: "pass" },
  uncertain: { label: "Uncertain", tone: "caution" },
  unsupported: { label: "Not supported", tone: "fail" },
};

export const FAILURE_STATES: Record<FailureState, Status> = {
  open: { label: "Open", tone: "fail" },
  accepted: { label: "Accepted", tone: "neutral" },
  fixed: { label: "Fixed", tone: "pass" },
};

export const ROUTES: Record<Route, Status> = {
  portable: { label: "Portable", tone: "pass" },
  portable_with_changes: { label: "Portable with changes", tone: "caution" },
  cuda_required: { label: "CUDA required", tone: "fail" },
};

export const IMPACTS: Record<Impact, Status> = {
  blocks: { label: "Blocks", tone: "fail" },
  changes_results: { label: "Changes results", tone: "caution" },
  guarded: { label: "Guarded", tone: "pass" },
  note: { label: "Note", tone: "neutral" },
};

/** For guarded code that must change before the GPU is used. */
export const LEFT_ON_CPU: Status = { label: "Skips the GPU", tone: "caution" };

export const FIXES: Record<FixSafety, string> = {
  safe: "The patch fixes this.",
  needs_review: "The patch can fix this; review the change.",
  manual: "This needs a change by hand.",
};

export const CATEGORIES: Record<Category, string> = {
  device_selection: "Device selection",
  unsupported_operator: "Unsupported operator",
  custom_extension: "Custom extension",
  missing_library: "Missing library",
  memory: "Memory",
  numerical: "Numerical",
  data_filesystem: "Data or file system",
  version_drift: "Version drift",
  unknown: "Unknown",
};

export const PHASES: Record<Phase, string> = {
  forward: "Forward",
  backward: "Backward",
  optimizer: "Optimizer",
};

export const TARGETS: Record<Target, string> = {
  mps: "Apple GPU (MPS)",
  rocm: "AMD GPU (ROCm)",
  xpu: "Intel GPU (XPU)",
  cpu: "CPU",
};

export const DEVICES: Record<string, string> = { ...TARGETS, cuda: "NVIDIA GPU (CUDA)" };

export function deviceName(device: string): string {
  return Object.hasOwn(DEVICES, device) ? (DEVICES[device] ?? device) : device;
}

export function runTitle({ label, role, id }: RunSummary): string {
  return label || `${sentenceCase(role)} ${id.slice(0, 6)}`;
}

/** The target that a device string such as `xpu:1` stands for. CUDA is none. */
export function targetOf(device: string): Target | undefined {
  return keys(TARGETS).find((target) => target === device.split(":")[0]);
}

export function keys<Key extends string>(table: Record<Key, unknown>): Key[] {
  return Object.keys(table) as Key[];
}

/** What was held against what, as a heading. */
export function sidesOf({ baseline, candidate, device, baseline_name, candidate_name }: Check): string {
  const file = (name: string) => name.split("/").at(-1);
  const side = (run: Run) => deviceName(run.device) + (run.settings.plain_kernels ? " (plain kernels)" : "");
  const left = candidate ? side(candidate) : deviceName(device) || file(candidate_name);
  return `${left} against ${baseline ? side(baseline) : file(baseline_name) || "no baseline"}`;
}
