import { Check, Sparkles } from "lucide-preact";
import { useState } from "preact/hooks";
import { replaceText } from "../editor/Editor";
import { tell } from "../notices";
import type { Value } from "../python/api";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { resolveTask } from "../python/tasks";
import { draft } from "../sheets";
import { Awaited, Empty, Figures, Listing } from "../views/parts";
import { Stale } from "./Stale";

const EFFORTS = { "One try": 0, Normal: 1, Thorough: 4 };

/** The panes keep it, so that a long search outlasts a look at another tab. */
export interface Search {
  text: string;
  result: Promise<Value<"programs.optimize">>;
}
interface Props {
  task: string | null;
  search: Search | null;
  setSearch(search: Search | null): void;
}

function Shorter({ search, done }: { search: Search; done(): void }) {
  const answer = useAnswer(() => search.result, [search]);
  function use(text: string) {
    replaceText(text);
    done();
    tell({ text: "Replaced. Undo in the editor brings your version back." });
  }
  return (
    <Awaited answer={answer}>
      {({ text, before, after }) => (
        <>
          <div class="scores">
            <Figures of={{ "Score before": before, After: after }} />
            <button type="button" disabled={text === draft.value.text} onClick={() => use(text)}>
              <Check /> Use this version
            </button>
          </div>
          <Listing text={text} />
        </>
      )}
    </Awaited>
  );
}

/** It starts only when asked: it can take long, and it gives a problem's answer away. */
export function Optimise({ task, search, setSearch }: Props) {
  const [effort, setEffort] = useState(1);
  const [terse, setTerse] = useState(false);
  function begin() {
    const { text } = draft.peek();
    const result = resolveTask(task).then((found) =>
      ask("programs.optimize", { text, task: found, effort, terse }),
    );
    setSearch({ text, result });
  }
  return (
    <>
      {search && <Stale text={search.text} />}
      <div class="controls">
        <button type="button" onClick={begin}>
          <Sparkles /> Find a shorter program
        </button>
        <label>
          Effort
          <select value={effort} onChange={(event) => setEffort(Number(event.currentTarget.value))}>
            {Object.entries(EFFORTS).map(([name, value]) => (
              <option key={name} value={value}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <label>
          <input type="checkbox" checked={terse} onChange={() => setTerse(!terse)} />
          Fewest bytes too
        </label>
      </div>
      {search ? (
        <Shorter search={search} done={() => setSearch(null)} />
      ) : (
        <Empty icon={<Sparkles />}>
          The optimiser reorders, packs and forwards, and sets the nops. It keeps{" "}
          {task ? "the outputs" : "every memory"}, and leaves your text until you choose.
        </Empty>
      )}
    </>
  );
}
