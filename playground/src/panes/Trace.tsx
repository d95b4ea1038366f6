import { Download } from "lucide-preact";
import { useState } from "preact/hooks";
import { download } from "../files";
import type { Run } from "../python/api";
import { ask, Refusal } from "../python/client";
import { useAnswer } from "../python/hooks";
import { Awaited } from "../views/parts";

function range(text: string): [number, number] | null {
  if (!text.trim()) return null;
  const [, first, last] = /^\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?$/.exec(text) ?? [];
  if (!first) throw new Refusal("Give the lines as in 10-40.");
  return [Number(first), Number(last ?? first)];
}

export function Trace({ run }: { run: Run }) {
  const [pes, setPes] = useState("");
  const [lines, setLines] = useState("");
  const answer = useAnswer(
    async (abort) => ask("runs.trace", { run, pes, lines: range(lines) }, abort),
    [run, pes, lines],
  );
  const page = answer.value;
  return (
    <div class="trace">
      <div class="controls">
        <label>
          PEs
          <input
            size={14}
            placeholder="such as n0c0b0m1"
            onChange={(event) => setPes(event.currentTarget.value.trim())}
          />
        </label>
        <label>
          Lines
          <input
            size={7}
            placeholder="all"
            onChange={(event) => setLines(event.currentTarget.value)}
          />
        </label>
        {page && (
          <button type="button" class="quiet last" onClick={() => download("trace.html", page)}>
            <Download /> Download
          </button>
        )}
      </div>
      <Awaited answer={answer}>
        {(html) => <iframe key={html} title="Trace" sandbox="allow-scripts" srcdoc={html} />}
      </Awaited>
    </div>
  );
}
