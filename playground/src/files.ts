// Files into the playground and out of it.
import { complain, tell } from "./notices";
import { readFile } from "./python/tasks";
import { change, createFile, draft, isFile, sheet } from "./sheets";
import { restore } from "./storage/backup";
import { freshId } from "./storage/records";
import { saveTestcase, type Testcase } from "./storage/testcases";

const MOST_BYTES = 32 << 20;

export function download(name: string, text: string) {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function downloadDraft() {
  const [{ id }, { title, text, language }] = [sheet.value, draft.value];
  const stem = (isFile(id) ? title : (id.split("/")[1] ?? "")).replace(/(\.(vsm|py|xz))+$/, "");
  download(`${stem || "program"}.${language === "vsm" ? "vsm" : "py"}`, text);
}

export async function keepTestcase(testcase: Testcase) {
  const task = freshId("testcase");
  await saveTestcase(task, testcase);
  return task;
}

async function read(file: File) {
  if (file.size > MOST_BYTES) {
    throw new Error(`${file.name} is over ${MOST_BYTES >> 20} MB. The command line takes it.`);
  }
  return readFile(file.name, file);
}

/** An export is imported. Programs become files, judged on a testcase that comes with them. */
async function open(files: File[]) {
  const isBackup = (file: File) => file.name.toLowerCase().endsWith(".json");
  for (const file of files.filter(isBackup)) tell({ text: await restore(await file.text()) });
  const others = files.filter((file) => !isBackup(file));
  const all = await Promise.all(others.map(async (f) => ({ name: f.name, ...(await read(f)) })));
  const testcases = all.filter((each) => each.isTestcase);
  const programs = all.filter((each) => !each.isTestcase);
  let shared: string | null = null;
  for (const { name, text } of testcases) {
    const task = await keepTestcase({ name, text });
    if (testcases.length === 1 && programs.length) shared = task;
    else createFile({ text: "", title: name, language: "vsm", task });
  }
  for (const { name, text } of programs) {
    if (name.endsWith(".py")) createFile({ text, title: name, language: "python", task: null });
    else createFile({ text, title: name, language: "vsm", task: shared });
  }
}

export const openFiles = (files: File[]) => open(files).catch(complain);

function choose(multiple: boolean, then: (files: File[]) => Promise<unknown>) {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple });
  input.onchange = () => then([...(input.files ?? [])]).catch(complain);
  input.click();
}

export const chooseFiles = () => choose(true, open);

/** For the file that is open now, and still is when the testcase has been read. */
export function chooseTestcase() {
  const { id } = sheet.value;
  choose(false, async ([file]) => {
    if (!file) return;
    const { text, isTestcase } = await read(file);
    if (!isTestcase) throw new Error(`${file.name} is not a testcase: it has no insertion marker.`);
    const task = await keepTestcase({ name: file.name, text });
    if (sheet.value.id === id && isFile(id) && !draft.value.task) change({ task });
    else createFile({ text: "", title: file.name, language: "vsm", task });
  });
}

const SCRIPT = `import numpy as np
import vsm


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


x = np.random.default_rng(0).standard_normal((64, 16), np.float32)
kernel = vsm.compile(softmax, x)
testcase = kernel.testcase(x, atol=1e-6)
print("largest error:", np.abs(kernel(x) - softmax(x)).max())
`;
const PROGRAM = `# Two floats in each PE, squared.
d set $lm0 1 3fc0000040000000
fvmul $lm0 $lm0 $ln0
d getf $ln0n0c0b0m0p0 1  # expect=[2.25, 4.0]
`;

export const newProgram = () =>
  createFile({ text: PROGRAM, title: "Untitled", language: "vsm", task: null });
export const newScript = () =>
  createFile({ text: SCRIPT, title: "softmax", language: "python", task: null });
