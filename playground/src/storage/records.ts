// Drafts and best scores in localStorage: format 1 of docs/formats.md.
//
// Each has a key of its own, so a tab writes only what was changed in it, and hears of the rest.
import { signal } from "@preact/signals";
import * as v from "valibot";
import { tell } from "../notices";

export const FORMAT = 1;

export const Draft = v.object({
  text: v.string(),
  title: v.string(),
  language: v.picklist(["vsm", "python"]),
  task: v.nullable(v.string()),
});
export type Draft = v.InferOutput<typeof Draft>;

const Count = v.pipe(v.number(), v.integer(), v.minValue(0));
export const Best = v.object({ score: Count, bytes: Count, text: v.string() });
export type Best = v.InferOutput<typeof Best>;

function records<T>(kind: string, schema: v.GenericSchema<unknown, T>) {
  const prefix = `vsm.${FORMAT}.${kind}.`;
  const all = signal(new Map<string, T>());

  function remember(id: string, record: T | null) {
    const changed = new Map(all.peek());
    if (record === null) changed.delete(id);
    else changed.set(id, record);
    all.value = changed;
  }

  function reread(key: string | null) {
    if (!key?.startsWith(prefix)) return;
    const read = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), localStorage.getItem(key));
    remember(key.slice(prefix.length), read.success ? read.output : null);
  }

  function rereadAll() {
    try {
      Object.keys(localStorage).forEach(reread);
    } catch {
      // The browser forbids storage. The first edit says so.
    }
  }

  rereadAll();
  addEventListener("storage", (event) => reread(event.key));
  // A page that comes back from the browser's history has heard nothing meanwhile.
  addEventListener("pageshow", (event) => event.persisted && rereadAll());

  return {
    all: () => all.value,
    get: (id: string) => all.value.get(id),
    /** Null deletes it. Whether it is stored, and not only kept until the tab is closed. */
    set(id: string, record: T | null) {
      remember(id, record);
      try {
        if (record === null) localStorage.removeItem(prefix + id);
        else localStorage.setItem(prefix + id, JSON.stringify(record));
        return true;
      } catch {
        const text = "Not saved: the browser's storage is full or turned off. Export your work.";
        tell({ text, failure: true });
        return false;
      }
    },
  };
}

/** By the id of a sheet. */
export const drafts = records("draft", Draft);
export const bests = records("best", Best);
/** How many hints are uncovered. */
export const hints = records("hints", Count);
export const places = records("place", v.string());

/** As the contest ranks: by score, then bytes. */
export function offerBest(id: string, found: Best) {
  const old = bests.get(id);
  if (!old || (found.score - old.score || found.bytes - old.bytes) < 0) bests.set(id, found);
}

export const freshId = (kind: string) =>
  `${kind}/${crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)}`;
