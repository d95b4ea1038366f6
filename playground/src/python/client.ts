// The page's end of the worker. Requests wait here, so that stopping one loses no other.
//
// Python can be interrupted only through shared memory, which needs headers that a plain file
// server does not send. So to stop is to replace the worker.
import { signal } from "@preact/signals";
import type { Arguments, Message, Method, Request, Value } from "./api";

/** The library's reason for not doing something, as the command line would print it. */
export class Refusal extends Error {}

interface Job extends Request {
  abort?: AbortSignal;
  resolve(value: never): void;
  reject(error: Error): void;
}

const DOING: Partial<Record<Method, string>> = {
  "runs.judge": "Running",
  "runs.memory": "Reading memory",
  "runs.why": "Explaining",
  "runs.trace": "Tracing",
  "programs.profile": "Profiling",
  "programs.optimize": "Optimising",
  "programs.read": "Reading",
  "kernels.run": "Compiling",
};

export const state = signal<"loading" | "ready" | "failed">("loading");
export const work = signal<{ label: string; fraction?: number } | null>(null);

const queue: Job[] = [];
let running: Job | undefined;
let worker: Worker | undefined;

function advance() {
  while (state.peek() === "ready" && !running && queue.length) {
    const job = queue.shift() as Job;
    if (job.abort?.aborted) {
      job.reject(new Refusal("No longer needed."));
      continue;
    }
    running = job;
    if (job.method !== "runs.prepare") work.value = { label: DOING[job.method] ?? "Checking" };
    worker?.postMessage({ method: job.method, json: job.json } satisfies Request);
  }
}

function finish(settle: (job: Job) => void) {
  if (running) settle(running);
  running = undefined;
  work.value = null;
}

function crash(message: string) {
  console.error(message);
  if (state.peek() === "ready") {
    finish((job) => job.reject(new Refusal(`vsm has failed, and starts again.\n\n${message}`)));
    return start();
  }
  state.value = "failed";
  for (const job of queue.splice(0)) job.reject(new Refusal(`Python did not load.\n\n${message}`));
}

function receive({ data }: MessageEvent<Message>) {
  if (data.kind === "crash") crash(data.message);
  else if (data.kind === "ready") state.value = "ready";
  else if (data.kind === "progress") {
    work.value = work.value && { ...work.value, fraction: data.fraction };
  } else {
    const { value, refusal } = JSON.parse(data.json);
    finish((job) => (refusal ? job.reject(new Refusal(refusal)) : job.resolve(value as never)));
  }
  advance();
}

export function start() {
  worker?.terminate();
  state.value = "loading";
  worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  worker.onmessage = receive;
  worker.onerror = (event) => crash(event.message ?? "The worker's script could not be fetched.");
}

export function stop() {
  if (!running) return;
  finish((job) => job.reject(new Refusal("Stopped.")));
  start();
}

/** `abort` withdraws a request that has not begun. Rejects with a `Refusal`. */
export function ask<M extends Method>(method: M, args: Arguments<M>, abort?: AbortSignal) {
  return new Promise<Value<M>>((resolve, reject) => {
    queue.push({ method, json: JSON.stringify(args), abort, resolve, reject });
    if (state.peek() === "failed") start();
    advance();
  });
}
