import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { resolveTask } from "../python/tasks";
import { Awaited, Figures, Grid, LineLink, Ticked } from "../views/parts";

function cell(text: string, { column }: { column: number }) {
  if (!column) return <LineLink line={Number(text)} />;
  return text === "." ? <span class="idle">·</span> : <Ticked text={text} />;
}

export function Profile({ text, task }: { text: string; task: string | null }) {
  const answer = useAnswer(
    async (abort) => ask("programs.profile", { text, task: await resolveTask(task) }, abort),
    [text, task],
  );
  return (
    <Awaited answer={answer}>
      {({ score, bound, cycles, boundBy, picture, grid, partial, summary }) => (
        <>
          <Figures
            of={{
              Score: score,
              "Lower bound": bound,
              "Cycles on a board": cycles,
              "Bound by": boundBy,
            }}
          />
          <section>
            <h3>Timeline</h3>

            <div class="timeline" dangerouslySetInnerHTML={{ __html: picture }} />
          </section>
          <section>
            <h3>Units by line {partial && <span class="dim">the start of the program</span>}</h3>
            <Grid table={grid} cell={cell} />
          </section>
          <pre class="block">{summary}</pre>
        </>
      )}
    </Awaited>
  );
}
