import { Check, Sparkles } from "lucide-preact";
import { useState } from "preact/hooks";
import { replaceText } from "../editor/Editor";
import { tell } from "../notices";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { resolveTask } from "../python/tasks";
import { draft } from "../sheets";
import { Awaited, Empty, Figures, Listing } from "../views/parts";

const EFFORTS = { "One try": 0, Normal: 1, Thorough: 4 };

interface Props {
  task: string | null;
  refresh(): void;
}
interface Search {
  text: string;
  effort: number;
  terse: boolean;
}

function Shorter({ search, task, refresh }: { search: Search } & Props) {
  const answer = useAnswer(
    async (abort) => ask("programs.optimize", { ...search, task: await resolveTask(task) }, abort),
    [search],
  );
  function use(text: string) {
    replaceText(text);
    refresh();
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
export function Optimise({ task, refresh }: Props) {
  const [effort, setEffort] = useState(1);
  const [terse, setTerse] = useState(false);
  const [search, setSearch] = useState<Search | null>(null);
  function begin() {
    refresh();
    setSearch({ text: draft.peek().text, effort, terse });
  }
  return (
    <>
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
        <Shorter search={search} task={task} refresh={refresh} />
      ) : (
        <Empty icon={<Sparkles />}>
          The optimiser reorders, packs and forwards, and sets the nops. It keeps{" "}
          {task ? "the outputs" : "every memory"}, and leaves your text until you choose.
        </Empty>
      )}
    </>
  );
}
