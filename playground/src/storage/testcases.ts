// A user's own testcases. They can be many megabytes, so they are in IndexedDB.
import { createStore, del, get, set } from "idb-keyval";
import * as v from "valibot";
import { FORMAT } from "./records";

export const Testcase = v.object({ name: v.string(), text: v.string() });
export type Testcase = v.InferOutput<typeof Testcase>;

const store = createStore(`vsm.${FORMAT}`, "testcases");

export const isOwn = (task: string | null): task is string => !!task?.startsWith("testcase/");
export const loadTestcase = (id: string) => get<Testcase>(id, store);
export const saveTestcase = (id: string, testcase: Testcase) => set(id, testcase, store);
export const deleteTestcase = (id: string) => del(id, store);
