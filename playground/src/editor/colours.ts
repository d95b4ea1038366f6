// The language server's colours. Its one pattern is run here, so they need not wait for Python.
import { RangeSetBuilder } from "@codemirror/state";
import { Decoration, type EditorView, ViewPlugin, type ViewUpdate } from "@codemirror/view";
import { colours } from "../catalogue";

const PATTERN = new RegExp(colours, "g");
const MOST_CHARACTERS = 2000; // of a line; only a data line is longer

export function* colouredWords(line: string) {
  for (const match of line.slice(0, MOST_CHARACTERS).matchAll(PATTERN)) {
    const groups = match.groups ?? {};
    const kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    yield { from: match.index, to: match.index + match[0].length, kind };
  }
}

function visible({ state: { doc }, viewport }: EditorView) {
  const found = new RangeSetBuilder<Decoration>();
  for (let k = doc.lineAt(viewport.from).number; k <= doc.lineAt(viewport.to).number; k++) {
    const line = doc.line(k);
    for (const { from, to, kind } of colouredWords(line.text)) {
      found.add(line.from + from, line.from + to, Decoration.mark({ class: `vsm-${kind}` }));
    }
  }
  return found.finish();
}

export const colouring = ViewPlugin.define(
  (view) => ({
    marks: visible(view),
    update(update: ViewUpdate) {
      if (update.docChanged || update.viewportChanged) this.marks = visible(update.view);
    },
  }),
  { decorations: (plugin) => plugin.marks },
);
