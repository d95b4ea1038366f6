// What the open sheet is about: a statement with hints, an example's notes, or a file's settings.
import {
  ArrowLeft,
  ArrowRight,
  FileCheck,
  History,
  Lightbulb,
  RotateCcw,
  Save,
  Trash2,
} from "lucide-preact";
import { course, type Example, exampleOf, type Problem, problemOf } from "../catalogue";
import { replaceText } from "../editor/Editor";
import { chooseTestcase } from "../files";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { resolveTask } from "../python/tasks";
import { change, deleteFile, draft, isFile, sheet } from "../sheets";
import { bests, drafts, hints } from "../storage/records";
import { isOwn, loadTestcase } from "../storage/testcases";
import { Figures, Listing, Prose } from "./parts";

const ABOUT_PROGRAMS = `The program runs on a chip whose memories start at zero. \`d set\` stores
values, \`d get\` prints them, and an \`# expect=\` comment checks them.

Read [Data lines](docs/isa/debug.md), or start with the [Tutorial](docs/tutorial.md).`;
const ABOUT_SCRIPTS = `\`vsm.compile\` turns a numpy function into a program for the whole chip.
**Compile** runs this script, and shows the last kernel that it keeps in a variable. If it keeps a
testcase too, you can judge and shorten the kernel on it.

Read [From numpy to a kernel](docs/compiler-tutorial.md) and the [operations](docs/numpy.md).`;

function Scores({ par, label }: { par?: number; label: string }) {
  const best = bests.get(sheet.value.id);
  return (
    <div class="scores">
      <Figures of={{ [label]: par, "Your best": best?.score ?? "–", Bytes: best?.bytes }} />
      {best && best.text !== draft.value.text && (
        <button
          type="button"
          class="quiet"
          title="Put your best program into the editor"
          onClick={() => replaceText(best.text)}
        >
          <History /> Restore
        </button>
      )}
    </div>
  );
}

function Hints({ problem }: { problem: Problem }) {
  const count = hints.get(problem.name) ?? 0;
  const left = problem.hints.length - count;
  // One button throughout, so that the keyboard keeps its place.
  return (
    <section class="hints" aria-label="Hints">
      {problem.hints.slice(0, count).map((hint) => (
        <div class="hint" key={hint}>
          <Lightbulb />
          <Prose text={hint} />
        </div>
      ))}
      {left < 0 && <Listing text={problem.answer} />}
      <button type="button" onClick={() => hints.set(problem.name, left < 0 ? 0 : count + 1)}>
        <Lightbulb />
        {left > 0
          ? `Show hint ${count + 1} of ${problem.hints.length}`
          : left
            ? "Hide the hints"
            : "Show an answer"}
      </button>
    </section>
  );
}

function Statement({ problem }: { problem: Problem }) {
  return (
    <>
      <Scores par={problem.par} label="Par" />
      <Prose text={problem.statement} />
      <Hints problem={problem} />
    </>
  );
}

function Neighbours({ problem }: { problem: Problem }) {
  const index = course.indexOf(problem);
  const [previous, next] = [course[index - 1], course[index + 1]];
  return (
    <div class="neighbours">
      {previous && (
        <a href={`#/course/${previous.name}`}>
          <ArrowLeft /> {previous.title}
        </a>
      )}
      {next && (
        <a class="next" href={`#/course/${next.name}`}>
          {next.title} <ArrowRight />
        </a>
      )}
    </div>
  );
}

function Places({ task }: { task: string }) {
  const { value, refusal } = useAnswer(
    async (abort) => ask("tensors.places", { task: await resolveTask(task) }, abort),
    [task],
  );
  return refusal ? <pre class="block refusal">{refusal}</pre> : <Prose text={value ?? ""} />;
}

function Notes({ example }: { example: Example }) {
  const shows = example.shows && `**Shows:** ${example.shows}.`;
  return (
    <>
      <Scores par={example.par} label="As given" />
      <Prose text={`${example.computes}.\n\n${shows}`} />
    </>
  );
}

function OwnTestcase({ task }: { task: string }) {
  const { value } = useAnswer(() => loadTestcase(task), [task]);
  return (
    <>
      <Scores label="Par" />
      <p>
        Judged on your testcase <code>{value?.name}</code>, which stays in this browser.
      </p>
    </>
  );
}

function FileActions() {
  const { id, start } = sheet.value;
  const { title, text, language, task } = draft.value;
  return (
    <div class="file-actions">
      {isFile(id) && !task && language === "vsm" && (
        <button type="button" onClick={chooseTestcase}>
          <FileCheck /> Choose a testcase…
        </button>
      )}
      {exampleOf(id) && text !== start.text && (
        <button type="button" onClick={() => replaceText(start.text)}>
          <RotateCcw /> Reset
        </button>
      )}
      {isFile(id) && drafts.get(id) && (
        <button type="button" onClick={() => confirm(`Delete “${title}”?`) && deleteFile()}>
          <Trash2 /> Delete
        </button>
      )}
    </div>
  );
}

function LinkNote() {
  return (
    <div class="callout">
      <p>
        This program came with a link, and your own drafts are untouched.{" "}
        {draft.value.language === "python" && (
          <b>It is Python, which can do all that this site can: read it before you compile it.</b>
        )}
      </p>
      <button type="button" onClick={() => change({})}>
        <Save /> Keep it under Your files
      </button>
    </div>
  );
}

export function Brief() {
  const { id, fromLink } = sheet.value;
  const { title, task, language } = draft.value;
  const [problem, example] = [problemOf(task), exampleOf(task)];
  const kind = problem
    ? `Problem ${course.indexOf(problem) + 1} · ${problem.topic}`
    : example
      ? "Example"
      : language === "python"
        ? "numpy function"
        : "Program";
  return (
    <aside class="brief" aria-label="Statement">
      <div class="page">
        {fromLink && !drafts.get(id) && <LinkNote />}
        <p class="eyebrow">{kind}</p>
        <h1>
          {isFile(id) ? (
            <input
              aria-label="Name"
              value={title}
              onInput={(event) => change({ title: event.currentTarget.value })}
            />
          ) : (
            title
          )}
        </h1>
        {problem && <Statement problem={problem} />}
        {example && <Notes example={example} />}
        {isOwn(task) && <OwnTestcase task={task} />}
        {task && !problem && <Places task={task} />}
        {!task && <Prose text={language === "vsm" ? ABOUT_PROGRAMS : ABOUT_SCRIPTS} />}
        <FileActions />
      </div>
      {problem && <Neighbours problem={problem} />}
    </aside>
  );
}
