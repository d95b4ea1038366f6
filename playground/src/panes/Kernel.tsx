import { FileCode, Hammer } from "lucide-preact";
import { useState } from "preact/hooks";
import { keepTestcase } from "../files";
import { complain } from "../notices";
import type { Script } from "../python/api";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { createFile, draft } from "../sheets";
import { Awaited, Empty, Figures, Grid, Listing } from "../views/parts";
import type { Order } from "./ProgramPanes";
import { Stale } from "./Stale";
import { Tabs } from "./Tabs";

const NAMES = ["Report", "VSM"] as const;

async function openAsProgram(text: string, testcase: string | null) {
  const name = draft.peek().title.replace(/\.py$/, "");
  const task = testcase && (await keepTestcase({ name: `${name} testcase`, text: testcase }));
  createFile({ text, title: `${name}.vsm`, language: "vsm", task });
}

function Compiled({ script, showsSource }: { script: Script; showsSource: boolean }) {
  const { printed, failure, kernel, testcase } = script;
  return (
    <>
      {failure && <pre class="block refusal">{failure}</pre>}
      {!failure && !kernel && (
        <p>
          The script kept no kernel. Write <code>kernel = vsm.compile(function, example)</code>.
        </p>
      )}
      {kernel && (
        <>
          <div class="scores">
            <Figures
              of={{ Words: kernel.words, "Cycles on a board": kernel.cycles, Floor: kernel.floor }}
            />
            <button
              type="button"
              onClick={() => openAsProgram(kernel.source, testcase).catch(complain)}
            >
              <FileCode /> Open as a program
            </button>
          </div>
          {showsSource ? (
            <Listing text={kernel.source} />
          ) : (
            <Grid table={kernel.report} class="report" />
          )}
        </>
      )}
      {printed && !showsSource && (
        <section>
          <h3>Printed</h3>
          <pre class="block">{printed}</pre>
        </section>
      )}
    </>
  );
}

export function Kernel({ order }: { order: Order | null }) {
  const [name, setName] = useState<(typeof NAMES)[number]>("Report");
  const answer = useAnswer(
    async (abort) => (order ? ask("kernels.run", { text: order.text }, abort) : undefined),
    [order],
  );
  return (
    <Tabs names={NAMES} chosen={name} choose={(chosen) => setName(chosen)}>
      {order ? (
        <>
          <Stale text={order.text} />
          <Awaited answer={answer}>
            {(script) => script && <Compiled script={script} showsSource={name === "VSM"} />}
          </Awaited>
        </>
      ) : (
        <Empty icon={<Hammer />}>
          <b>Compile</b> runs the script, and shows the kernel's report and its VSM.
        </Empty>
      )}
    </Tabs>
  );
}
