import { acceptCompletion, moveCompletionSelection } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, isolateHistory } from "@codemirror/commands";
import { lintKeymap } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { Annotation, StateEffect } from "@codemirror/state";
import {
  drawSelection,
  EditorView,
  highlightActiveLine,
  highlightActiveLineGutter,
  highlightSpecialChars,
  keymap,
  lineNumbers,
  tooltips,
} from "@codemirror/view";
import { signal, useSignalEffect } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { change, draft, sheet } from "../sheets";
import { assembly, checked } from "./assembly";

let view: EditorView | undefined;
export const editor = () => view as EditorView;
export const cursorLine = signal(1);

const fromStorage = Annotation.define<true>();

export function goToLine(number: number) {
  const { doc } = editor().state;
  const anchor = doc.line(Math.min(number, doc.lines)).from;
  const effects = EditorView.scrollIntoView(anchor, { y: "center" });
  editor().dispatch({ selection: { anchor }, effects });
  editor().focus();
}

/** As one edit, which the user can undo. */
export function replaceText(insert: string, ...more: Annotation<unknown>[]) {
  const changes = { from: 0, to: editor().state.doc.length, insert };
  editor().dispatch({ changes, annotations: [isolateHistory.of("full"), ...more] });
}

const common = [
  lineNumbers(),
  highlightActiveLine(),
  highlightActiveLineGutter(),
  highlightSpecialChars(),
  drawSelection(),
  history(),
  tooltips({ parent: document.body }),
  EditorView.contentAttributes.of({ "aria-label": "Program", tabindex: "0" }),
  keymap.of([
    // With no list open, Tab leaves the editor, so the keyboard is never trapped.
    {
      key: "Tab",
      run: (v) => acceptCompletion(v) || (moveCompletionSelection(true)(v) && acceptCompletion(v)),
    },
    ...defaultKeymap.filter((each) => each.key !== "Mod-Enter"), // which judges
    ...historyKeymap,
    ...searchKeymap,
    ...lintKeymap,
  ]),
  EditorView.updateListener.of(({ docChanged, state, transactions }) => {
    cursorLine.value = state.doc.lineAt(state.selection.main.head).number;
    const isOwn = !transactions.some((each) => each.annotation(fromStorage));
    if (docChanged && isOwn) change({ text: state.doc.toString() });
  }),
];

/** Of the open sheet. Each sheet gets a new one. */
export function Editor() {
  const parent = useRef<HTMLDivElement>(null);
  const own = useRef(sheet.peek().id);

  useLayoutEffect(() => {
    const { text, language } = draft.peek();
    const extensions = [common, language === "vsm" ? assembly : []];
    const made = new EditorView({ doc: text, extensions, parent: parent.current ?? undefined });
    view = made;
    checked.value = null;
    if (language === "python") {
      import("./python").then((found) =>
        made.dispatch({ effects: StateEffect.appendConfig.of(found.default) }),
      );
    }
    // On a touch screen, focus would cover the statement with a keyboard.
    if (matchMedia("(pointer: fine)").matches) made.contentDOM.focus({ preventScroll: true });
    return () => made.destroy();
  }, []);

  useSignalEffect(() => {
    const { text } = draft.value; // another tab may have changed it
    if (sheet.peek().id !== own.current || editor().state.doc.eq(editor().state.toText(text)))
      return;
    replaceText(text, fromStorage.of(true));
  });

  return <div class="editor" ref={parent} />;
}
