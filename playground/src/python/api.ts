// The methods of bridge/, as the page sees them. Lines count from 1, and columns in code points.

export type Task = { problem: string } | { name: string; text: string } | null;

export interface Run {
  text: string;
  task: Task;
  /** Of a problem; null for the seeds of `vsm judge --problem`. */
  seed: number | null;
  /** Keep `d get` and `d set`, which the judge drops. */
  debug: boolean;
}

export interface Span {
  line: number;
  start: number;
  end: number;
  message: string;
}
export interface Fix extends Span {
  replacement: string;
}
export interface Finding {
  code: string;
  severity: "error" | "warning";
  message: string;
  /** The problem itself, then its causes. */
  labels: [Span, ...Span[]];
  fixes: Fix[];
}
export interface Findings {
  problems: Finding[];
  score: string;
}

export interface Table {
  header: string[];
  rows: string[][];
  marked: [row: number, column: number][];
}
export interface Tensor {
  name: string;
  kind: string;
  wrong: number;
  pattern: string[];
  partial: boolean;
  table: Table;
}
export interface Outcome {
  status: "accepted" | "wrong" | "invalid" | "rejected" | "faulted" | "ran";
  /** As the command line prints it. */
  line: string;
  diagnostics: { line: number; pieces: [text: string, role: string][] }[];
  dump: string[];
  dumpLines: number;
  score: number | null;
  bytes: number | null;
  seed: number | null;
  time: string | null;
  cause: string | null;
  outputs: Tensor[];
  inputs: Tensor[];
}

export interface Explanation {
  summary: string[];
  rows: {
    line: number | null;
    in_suffix: boolean;
    statement: string;
    gives: string[];
    reads: { operand: string; values: string; place: string; origin: string }[];
    suspect: boolean;
  }[];
  left_out: string;
  clues: { text: string; lines: number[] }[];
}

export interface Profile {
  score: number;
  cycles: number;
  bound: number | null;
  boundBy: string;
  summary: string;
  /** SVG in which the library has escaped all text. */
  picture: string;
  grid: Table;
  partial: boolean;
}
export interface Words {
  rows: { line: number; text: string; word: string; fields: [group: string, fields: string[]][] }[];
  partial: boolean;
}
export interface Script {
  printed: string;
  failure: string | null;
  kernel: { source: string; words: number; cycles: number; floor: number; report: Table } | null;
  testcase: string | null;
}

export interface MemoryQuery {
  before: number | null;
  name: string;
  address: number;
  count: number;
  at: string;
  dtype: string;
}
type Source = { text: string };
type Cursor = Source & { line: number; column: number };

/** Each method's arguments and result. */
export interface Methods {
  "editor.check": [Source, Findings];
  "editor.hover": [Cursor, { text: string; start: number; end: number } | null];
  "editor.complete": [Cursor, { start: number; words: [word: string, detail: string][] }];
  "editor.explain": [{ word: string }, string];
  "runs.judge": [{ run: Run }, Outcome];
  "runs.prepare": [{ task: Task; turn: number }, boolean];
  "runs.memory": [{ run: Run } & MemoryQuery, { table: Table; locations: number }];
  "runs.why": [{ run: Run; index: string }, Explanation];
  "runs.trace": [{ run: Run; pes: string; lines: [number, number] | null }, string];
  "tensors.places": [{ task: Task }, string];
  "programs.profile": [Source & { task: Task }, Profile];
  "programs.words": [Source, Words];
  "programs.asm": [Source, string];
  "programs.optimize": [
    Source & { task: Task; terse: boolean; effort: number },
    { text: string; before: number; after: number },
  ];
  "programs.read": [{ name: string; base64: string }, { text: string; isTestcase: boolean }];
  "kernels.run": [Source, Script];
}
export type Method = keyof Methods;
export type Arguments<M extends Method> = Methods[M][0];
export type Value<M extends Method> = Methods[M][1];

export type Request = { method: Method; json: string };
export type Message =
  | { kind: "ready" }
  | { kind: "progress"; fraction: number }
  | { kind: "answer"; json: string }
  | { kind: "crash"; message: string };
