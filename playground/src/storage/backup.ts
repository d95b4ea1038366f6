// All of a user's work as one JSON file, and back.
import * as v from "valibot";
import { sheetAt } from "../sheets";
import { Best, bests, Draft, drafts, FORMAT, freshId, offerBest } from "./records";
import { isOwn, loadTestcase, saveTestcase, Testcase } from "./testcases";

const NAME = "vsm playground";
const Head = v.object({ name: v.literal(NAME), format: v.number() });
const Backup = v.object({
  drafts: v.record(v.string(), Draft),
  bests: v.record(v.string(), Best),
  testcases: v.record(v.string(), Testcase),
});

export async function backup() {
  const tasks = [...drafts.all().values()].map((draft) => draft.task).filter(isOwn);
  const testcases = await Promise.all(tasks.map(async (id) => [id, await loadTestcase(id)]));
  const whole = {
    name: NAME,
    format: FORMAT,
    drafts: Object.fromEntries(drafts.all()),
    bests: Object.fromEntries(bests.all()),
    testcases: Object.fromEntries(testcases),
  };
  return JSON.stringify(whole, null, 1);
}

/** Overwrites nothing: a draft that differs from the one here becomes a file. Says what it did. */
export async function restore(json: string) {
  const head = v.safeParse(v.pipe(v.string(), v.parseJson(), Head), json);
  if (!head.success) throw new Error("This JSON file is not an export of the playground.");
  if (head.output.format > FORMAT) throw new Error("A newer playground exported this file.");
  const read = v.safeParse(Backup, JSON.parse(json));
  if (!read.success) throw new Error(`This export is damaged at ${v.getDotPath(read.issues[0])}.`);

  for (const [id, testcase] of Object.entries(read.output.testcases)) {
    if (!(await loadTestcase(id))) await saveTestcase(id, testcase);
  }
  let [added, beside] = [0, 0];
  for (const [id, draft] of Object.entries(read.output.drafts)) {
    const isSame = (other?: Draft) => other?.text === draft.text && other.task === draft.task;
    const isFree = !drafts.get(id) && (id.startsWith("file/") || sheetAt(id));
    if (!isFree && [...drafts.all().values()].some(isSame)) continue;
    const kept = isFree ? draft : { ...draft, title: `${draft.title} (imported)` };
    if (!drafts.set(isFree ? id : freshId("file"), kept)) {
      throw new Error("Only a part was imported: the browser's storage is full or turned off.");
    }
    added += 1;
    beside += isFree ? 0 : 1;
  }
  for (const [id, best] of Object.entries(read.output.bests)) offerBest(id, best);
  const apart = beside ? `, ${beside} of them under Your files, beside the ones here` : "";
  return `Imported ${added} ${added === 1 ? "draft" : "drafts"}${apart}.`;
}
