// The editor, its commands, and the panes under it.
import { useComputed } from "@preact/signals";
import { Download, Gavel, Hammer, Play, Square } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { Editor } from "../editor/Editor";
import { StatusLine } from "../editor/StatusLine";
import { downloadDraft } from "../files";
import { Kernel } from "../panes/Kernel";
import { type Order, ProgramPanes } from "../panes/ProgramPanes";
import { stop, work } from "../python/client";
import { draft } from "../sheets";
import { editorShare, Splitter } from "./Splitter";

const MOD = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";
const PATIENCE_MILLISECONDS = 400;

/** Of work that has gone on for a while. */
function Progress() {
  const label = useComputed(() => work.value?.label).value;
  const [seconds, setSeconds] = useState<number | null>(null);
  useEffect(() => {
    const start = performance.now();
    const count = () => setSeconds((performance.now() - start) / 1000);
    const timer = label ? setInterval(count, PATIENCE_MILLISECONDS) : undefined;
    setSeconds(null);
    return () => clearInterval(timer);
  }, [label]);
  if (!label || seconds === null) return null;
  const fraction = work.value?.fraction;
  return (
    <div class="working">
      <span>
        {label} <span class="dim">{Math.floor(seconds)} s</span>
      </span>
      <progress key={fraction === undefined} value={fraction} aria-label={label} />
      <button type="button" onClick={stop}>
        <Square /> Stop
      </button>
    </div>
  );
}

function Command(props: { shift?: boolean; onClick(): void; children: ComponentChildren }) {
  const { shift = false, onClick, children } = props;
  useLayoutEffect(() => {
    const pressed = (event: KeyboardEvent) => {
      const isMod = event.ctrlKey || event.metaKey;
      if (event.key !== "Enter" || !isMod || event.shiftKey !== shift) return;
      event.preventDefault();
      onClick();
    };
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, [shift, onClick]);
  const keys = `${MOD} ${shift ? "⇧ " : ""}↵`;
  return (
    <button type="button" class={shift ? "" : "primary"} title={keys} onClick={onClick}>
      {children} {!shift && <kbd>{keys}</kbd>}
    </button>
  );
}

export function Workbench() {
  const language = useComputed(() => draft.value.language).value;
  const task = useComputed(() => draft.value.task).value;
  const [order, setOrder] = useState<Order | null>(null);
  const give = (debug: boolean) => () => setOrder({ text: draft.peek().text, debug });
  return (
    <div class="workbench" style={{ "--share": editorShare.value }}>
      <section class="source" aria-label="Editor">
        <div class="bar">
          <span class="language">{language === "vsm" ? "VSM" : "Python"}</span>
          <Progress />
          <button
            type="button"
            class="quiet"
            aria-label="Download"
            title="Download"
            onClick={downloadDraft}
          >
            <Download />
          </button>
          {language === "python" ? (
            <Command onClick={give(true)}>
              <Hammer /> Compile
            </Command>
          ) : (
            <Command shift={!!task} onClick={give(true)}>
              <Play /> Run
            </Command>
          )}
          {task && language === "vsm" && (
            <Command onClick={give(false)}>
              <Gavel /> Judge
            </Command>
          )}
        </div>
        <Editor />
        {language === "vsm" && <StatusLine />}
      </section>
      <Splitter />
      {language === "vsm" ? <ProgramPanes order={order} task={task} /> : <Kernel order={order} />}
    </div>
  );
}
