// VSM in CodeMirror: problems with their fixes, hover and completion, all from the worker.
import { autocompletion, type CompletionContext } from "@codemirror/autocomplete";
import { type Diagnostic, linter, lintGutter } from "@codemirror/lint";
import { EditorState, Prec, type Text } from "@codemirror/state";
import {
  activateHover,
  type EditorView,
  hoverTooltip,
  keymap,
  placeholder,
} from "@codemirror/view";
import { signal } from "@preact/signals";
import { rendered } from "../markdown";
import type { Finding, Findings, Fix, Span } from "../python/api";
import { ask } from "../python/client";
import { colouring } from "./colours";

/** The latest check, with the text that it is about. */
export const checked = signal<(Findings & { doc: Text }) | null>(null);

// Python counts code points, and CodeMirror UTF-16 units.
function offset(doc: Text, number: number, column: number) {
  const line = doc.line(Math.min(number, doc.lines));
  return line.from + [...line.text].slice(0, column).join("").length;
}

function cursor(doc: Text, position: number) {
  const line = doc.lineAt(position);
  const column = [...line.text.slice(0, position - line.from)].length;
  return { text: doc.toString(), line: line.number, column };
}

const range = (doc: Text, { line, start, end }: Span) => ({
  from: offset(doc, line, start),
  to: offset(doc, line, end),
});

/** Only to the text for which it was worked out. */
export function applyFix(view: EditorView, doc: Text, fix: Fix) {
  if (view.state.doc.eq(doc)) {
    view.dispatch({ changes: { ...range(doc, fix), insert: fix.replacement }, userEvent: "fix" });
  }
  view.focus();
}

/** The problem on a line, or else the first; an error before a warning. */
export function nearest(problems: Finding[], line: number) {
  const rank = (each: Finding) =>
    2 * Number(each.labels.some((label) => label.line === line)) +
    Number(each.severity === "error");
  return problems.toSorted((a, b) => rank(b) - rank(a))[0];
}

function fixNearest(view: EditorView) {
  const line = view.state.doc.lineAt(view.state.selection.main.head).number;
  const fix = checked.value && nearest(checked.value.problems, line)?.fixes[0];
  if (fix && checked.value) applyFix(view, checked.value.doc, fix);
  return true;
}

function marks(doc: Text, { code, severity, message, labels, fixes }: Finding): Diagnostic[] {
  const [first, ...causes] = labels;
  const actions = fixes.map((fix) => ({
    name: fix.message,
    apply: (view: EditorView) => applyFix(view, doc, fix),
  }));
  return [
    { ...range(doc, first), severity, message, source: code, actions },
    ...causes.map((cause) => ({
      ...range(doc, cause),
      severity: "hint" as const,
      message: `${cause.message}; see line ${first.line}`,
    })),
  ];
}

let checking: AbortController | undefined;

async function check(view: EditorView) {
  const { doc } = view.state;
  checking?.abort();
  checking = new AbortController();
  const found = await ask("editor.check", { text: doc.toString() }, checking.signal).catch(
    () => {},
  );
  if (!found) return [];
  if (view.dom.isConnected) checked.value = { ...found, doc };
  return found.problems.flatMap((each) => marks(doc, each));
}

async function hover({ state: { doc } }: EditorView, position: number, side: number) {
  const at = cursor(doc, Math.max(position - Number(side < 0), 0));
  const found = await ask("editor.hover", at).catch(() => null);
  if (!found) return null;
  const [pos, end] = [offset(doc, at.line, found.start), offset(doc, at.line, found.end)];
  return { pos, end, create: () => ({ dom: rendered(found.text) }) };
}

/** The hover of the word that the cursor is in or after. */
function explain(view: EditorView) {
  const { head } = view.state.selection.main;
  const side = view.state.sliceDoc(head, head + 1).trim() ? 1 : -1;
  activateHover(view, head, side, { until: (edit) => edit.docChanged || !!edit.selection });
  return true;
}

async function complete(context: CompletionContext) {
  if (!context.explicit && !context.matchBefore(/[\w$%]/)) return null;
  const control = new AbortController();
  context.addEventListener("abort", () => control.abort(), { onDocChange: true });
  const at = cursor(context.state.doc, context.pos);
  const found = await ask("editor.complete", at, control.signal).catch(() => null);
  if (!found) return null;
  const from = offset(context.state.doc, at.line, found.start);
  const typed = context.state.sliceDoc(from, context.pos);
  const info = async ({ label }: { label: string }) => {
    const text = await ask("editor.explain", { word: label }).catch(() => "");
    return text ? rendered(text) : null;
  };
  const fitting = found.words.filter(([word]) => word.startsWith(typed) && word !== typed);
  const options = fitting.map(([label, detail]) => ({ label, detail, info }));
  return { from, options, filter: false }; // which keeps the common words first
}

export const assembly = [
  colouring,
  placeholder("One step on each line, such as lpassa $lm0v $ln0v"),
  EditorState.languageData.of(() => [{ commentTokens: { line: "#" } }]),
  linter(check, { delay: 200 }),
  lintGutter({ markerFilter: (all) => all.filter((each) => each.severity !== "hint") }),
  hoverTooltip(hover, { hideOnChange: true }),
  // Nothing is chosen at first, so Enter after a whole word still starts a line.
  autocompletion({ override: [complete], icons: false, selectOnOpen: false }),
  Prec.high(
    keymap.of([
      { key: "Mod-.", run: fixNearest },
      { key: "Mod-i", run: explain },
    ]),
  ),
];
