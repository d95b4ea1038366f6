// From the name of a task, as a draft holds it, to what the worker needs.
import { exampleOf, problemOf, testcaseUrl } from "../catalogue";
import { toBase64 } from "../storage/links";
import { loadTestcase } from "../storage/testcases";
import type { Task } from "./api";
import { ask, Refusal } from "./client";

/** The library reads the bytes, so that every encoding and `.xz` work as on the command line. */
export async function readFile(name: string, file: Blob) {
  return ask("programs.read", { name, base64: toBase64(new Uint8Array(await file.arrayBuffer())) });
}

/** While the user reads. It goes in short turns, so that what the user asks for gets between. */
export async function prepare(task: string | null, abort: AbortSignal) {
  const problem = problemOf(task);
  let turn = 0;
  while (problem && (await ask("runs.prepare", { task: { problem: problem.name }, turn }, abort))) {
    turn += 1;
  }
}

const fetched = new Map<string, Task>();

export async function resolveTask(task: string | null): Promise<Task> {
  const [problem, example] = [problemOf(task), exampleOf(task)];
  if (task === null) return null;
  if (problem) return { problem: problem.name };
  if (example && !fetched.has(task)) {
    const name = `${example.name}/testcase.vsm`;
    const { text } = await readFile(name, await (await fetch(testcaseUrl(example))).blob());
    fetched.set(task, { name, text });
  }
  const found = fetched.get(task) ?? (await loadTestcase(task));
  if (!found) throw new Refusal("This program's testcase is not in this browser. Open it again.");
  return found;
}
