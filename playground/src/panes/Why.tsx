import { Lightbulb } from "lucide-preact";
import type { Explanation, Run } from "../python/api";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { Awaited, Code, LineLink, Ticked } from "../views/parts";

function Row({ row }: { row: Explanation["rows"][number] }) {
  return (
    <li class={row.suspect ? "suspect" : ""}>
      <span class="line">
        {row.line && !row.in_suffix ? <LineLink line={row.line} /> : `suffix ${row.line}`}
      </span>
      <div>
        <Code text={row.statement} />
        {row.suspect && <span class="chip bad">suspect</span>}
        {row.gives.map((each) => (
          <p key={each}>
            <span class="dim">gives</span> {each}
          </p>
        ))}
        {row.reads.map(({ operand, values, place, origin }, k) => (
          <p key={k}>
            <span class="dim">reads</span> <Code text={operand} /> = {values}
            <span class="dim">{place && ` in ${place}`}</span>
            {origin && <b> ← {origin}</b>}
          </p>
        ))}
      </div>
    </li>
  );
}

export function Why({
  run,
  index,
  choose,
}: {
  run: Run;
  index: string;
  choose(index: string): void;
}) {
  const answer = useAnswer((abort) => ask("runs.why", { run, index }, abort), [run, index]);
  return (
    <>
      <div class="controls">
        <label>
          Value
          <input
            size={18}
            defaultValue={index}
            placeholder="the first wrong one"
            title="As in Out(0)[3,4]"
            onChange={(event) => choose(event.currentTarget.value)}
          />
        </label>
      </div>
      <Awaited answer={answer}>
        {({ summary, clues, rows, left_out }) => (
          <>
            <div class="summary">
              {summary.map((line) => (
                <p key={line} class="sentence">
                  <Ticked text={line} />
                </p>
              ))}
            </div>
            {clues.length > 0 && (
              <div class="clues">
                {clues.map(({ text, lines }) => (
                  <div key={text} class="hint">
                    <Lightbulb />
                    <p class="sentence">
                      <Ticked text={text.replace(/^! /, "a suspect ")} />{" "}
                      {lines.slice(0, 1).map((line) => (
                        <LineLink key={line} line={line}>
                          Go to line {line}
                        </LineLink>
                      ))}
                    </p>
                  </div>
                ))}
              </div>
            )}
            <ol class="chain">
              {rows.map((row, k) => (
                <Row key={k} row={row} />
              ))}
            </ol>
            {left_out && <p class="dim">{left_out}</p>}
          </>
        )}
      </Awaited>
    </>
  );
}
