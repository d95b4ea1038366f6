// A sheet is what the editor has open: a problem, an example, a user's file or a link's program.
// Its id is also its address, after `#/`.
import { computed, signal } from "@preact/signals";
import { course, exampleOf, problemOf } from "./catalogue";
import { complain } from "./notices";
import { draftIn } from "./storage/links";
import { bests, type Draft, drafts, freshId, places } from "./storage/records";
import { deleteTestcase, isOwn } from "./storage/testcases";

export interface Sheet {
  id: string;
  /** What it holds until it has a draft. */
  start: Draft;
  fromLink?: boolean;
}

export function sheetAt(id: string): Sheet | undefined {
  const [problem, example] = [problemOf(id), exampleOf(id)];
  const title = problem?.title ?? example?.name;
  const start: Draft | undefined = title
    ? { text: example?.source ?? "", title, language: "vsm", task: id }
    : drafts.get(id);
  return start && { id, start };
}

/** A link's program gets an id of its own, so it can never be saved over a draft. */
function sheetAtAddress(address: string) {
  if (!address.startsWith("link/")) return sheetAt(address);
  try {
    return { id: freshId("file"), start: draftIn(address.slice("link/".length)), fromLink: true };
  } catch (error) {
    complain(error as Error);
  }
}

const showAddress = (id: string) => history.replaceState(null, "", `#/${id}`);

function addressed(): Sheet {
  const found =
    sheetAtAddress(location.hash.slice(2)) ??
    sheetAt(places.get("last") ?? "") ??
    (sheetAt(`course/${course[0]?.name}`) as Sheet);
  if (!found.fromLink) {
    showAddress(found.id);
    if (places.get("last") !== found.id) places.set("last", found.id);
  }
  return found;
}

export const sheet = signal(addressed());
addEventListener("hashchange", () => {
  sheet.value = addressed();
});

export const draft = computed(() => drafts.get(sheet.value.id) ?? sheet.value.start);
export const isFile = (id: string) => id.startsWith("file/");

export function change(part: Partial<Draft>) {
  const { id, start, fromLink } = sheet.value;
  const [changed, isFirst] = [{ ...draft.value, ...part }, !drafts.get(id)];
  const isAsGiven = !isFile(id) && changed.text === start.text;
  if (drafts.set(id, isAsGiven ? null : changed) && fromLink && isFirst) showAddress(id);
}

export function createFile(created: Draft) {
  const id = freshId("file");
  drafts.set(id, created);
  location.hash = `#/${id}`;
}

export async function deleteFile() {
  const [{ id }, { task }] = [sheet.value, draft.value];
  drafts.set(id, null);
  bests.set(id, null);
  location.hash = "#/";
  const isUsed = [...drafts.all().values()].some((other) => other.task === task);
  if (isOwn(task) && !isUsed) await deleteTestcase(task);
}
