// The first four panes are about the last run. The others are about the text when they were opened.
import { Play, SearchCode } from "lucide-preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Outcome, Run } from "../python/api";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { prepare, resolveTask } from "../python/tasks";
import { draft, sheet } from "../sheets";
import { offerBest } from "../storage/records";
import { Awaited, Empty } from "../views/parts";
import { Memory } from "./Memory";
import { Optimise, type Search } from "./Optimise";
import { Profile } from "./Profile";
import { Result } from "./Result";
import { Stale } from "./Stale";
import { Tabs } from "./Tabs";
import { Trace } from "./Trace";
import { Why } from "./Why";
import { Words } from "./Words";

/** A press of Run, Judge or Compile. */
export interface Order {
  text: string;
  debug: boolean;
}

const OF_RUN = ["Result", "Why", "Trace", "Memory"] as const;
const NAMES = [...OF_RUN, "Profile", "Words", "Optimise"] as const;
type Name = (typeof NAMES)[number];

async function judge({ text, debug }: Order, task: string | null, abort: AbortSignal) {
  const { id } = sheet.peek();
  const run: Run = { text, debug, task: await resolveTask(task), seed: debug ? 0 : null };
  const outcome = await ask("runs.judge", { run }, abort);
  const { status, score, bytes, seed } = outcome;
  if (status === "accepted" && !debug && score !== null && bytes !== null) {
    offerBest(id, { score, bytes, text });
  }
  return { outcome, run: { ...run, seed } };
}

export function ProgramPanes({ order, task }: { order: Order | null; task: string | null }) {
  const [name, setName] = useState<Name>("Result");
  const [text, setText] = useState(""); // for the panes that need no run
  const [index, setIndex] = useState(""); // the value that Why explains
  const [search, setSearch] = useState<Search | null>(null);
  const ran = useAnswer(async (abort) => (order ? judge(order, task, abort) : undefined), [order]);

  useAnswer((abort) => prepare(task, abort), [task]);
  useLayoutEffect(() => {
    setIndex("");
    setName((old) => (order?.debug && old === "Memory" ? old : "Result"));
  }, [order]);

  function choose(chosen: Name, about = "") {
    setText(draft.peek().text);
    setIndex(about);
    setName(chosen);
  }

  function ofRun({ outcome, run }: { outcome: Outcome; run: Run }) {
    if (name === "Result" || outcome.status === "rejected") {
      return <Result outcome={outcome} run={run} task={task} open={choose} />;
    }
    if (name === "Why" && outcome.status === "ran" && !outcome.outputs.length) {
      return (
        <Empty icon={<SearchCode />}>
          No value is checked. Choose a testcase, or give a <code>d get</code> line an{" "}
          <code># expect=</code> comment.
        </Empty>
      );
    }
    if (name === "Why") return <Why run={run} index={index} choose={setIndex} />;
    if (name === "Trace") return <Trace run={run} />;
    return <Memory run={run} dtype={outcome.outputs[0]?.kind.split(" ")[0]} />;
  }

  const needsRun = OF_RUN.some((each) => each === name);
  return (
    <Tabs names={NAMES} chosen={name} choose={choose}>
      {needsRun && !order && (
        <Empty icon={<Play />}>
          {task ? (
            <>
              <b>Judge</b> gives the verdict and the score.
              <br />
              <b>Run</b> also keeps your <code>d get</code> lines, to print what you like.
            </>
          ) : (
            <>
              <b>Run</b> the program to see what it prints and leaves in memory.
            </>
          )}
        </Empty>
      )}
      {needsRun && order && (
        <>
          <Stale text={order.text} />
          <Awaited answer={ran}>{ofRun}</Awaited>
        </>
      )}
      {!needsRun && name !== "Optimise" && <Stale text={text} refresh={() => choose(name)} />}
      {name === "Profile" && <Profile text={text} task={task} />}
      {name === "Words" && <Words text={text} />}
      {name === "Optimise" && <Optimise task={task} search={search} setSearch={setSearch} />}
    </Tabs>
  );
}
