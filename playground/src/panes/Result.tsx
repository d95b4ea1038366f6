import { ArrowRight, CircleCheck, CircleX, SearchCode } from "lucide-preact";
import { course, problemOf } from "../catalogue";
import type { Outcome, Run, Table, Tensor } from "../python/api";
import { counted, Grid, LineLink, Ticked } from "../views/parts";

const HEADLINES = {
  accepted: "Accepted",
  wrong: "Wrong answer",
  invalid: "Right, but it uses d set",
  rejected: "Rejected",
  faulted: "Faulted",
  ran: "Finished",
};

/** Of a cell, as `vsm why --index` takes it. A tensor with one axis is folded into rows. */
function indexOf({ header, rows }: Table, row: number, column: number) {
  const [leading, last] = [rows[row]?.[0]?.slice(1, -1), header[column] ?? ""];
  return last.startsWith("+") ? `[${Number(leading) + Number(last)}]` : `[${leading},${last}]`;
}

function Values({ tensor, explain }: { tensor: Tensor; explain?(index: string): void }) {
  const { name, kind, wrong, pattern, partial, table } = tensor;
  return (
    <section class="tensor">
      <h3>
        {name} <span class="dim">{kind + (partial ? ", in part" : "")}</span>
        {wrong > 0 && <span class="chip bad">{wrong.toLocaleString("en")} wrong</span>}
      </h3>
      {pattern.map((line) => (
        <p key={line} class="sentence">
          <Ticked text={line} />
        </p>
      ))}
      {wrong > 0 && (
        <p class="dim">Under each wrong value is the expected one. Choose it to see why.</p>
      )}
      <Grid
        table={table}
        class="numbers"
        cell={(text, { row, column, marked }) => {
          if (!marked) return text;
          const [actual, expected] = text.slice(0, -1).split(" (");
          const index = name + indexOf(table, row, column);
          return (
            <button
              type="button"
              title={`${index} is ${actual}, and should be ${expected}. Why?`}
              onClick={() => explain?.(index)}
            >
              {actual} <small>{expected}</small>
            </button>
          );
        }}
      />
    </section>
  );
}

interface Props {
  outcome: Outcome;
  run: Run;
  task: string | null;
  open(pane: "Why", index?: string): void;
}

export function Result({ outcome, run, task, open }: Props) {
  const { status, line, time, cause, diagnostics, dump, dumpLines, inputs, outputs } = outcome;
  const isGood = status === "accepted" || status === "ran";
  const problem = problemOf(task);
  const isSample = problem && run.debug && status === "accepted";
  const next = problem && isGood && !isSample && course[course.indexOf(problem) + 1];
  return (
    <>
      <div class={`verdict ${isGood ? "good" : "bad"}`}>
        {isGood ? <CircleCheck /> : <CircleX />}
        <div role="status">
          <h2>{isSample ? "Right on the sample" : HEADLINES[status]}</h2>
          <samp>{line}</samp>
          {isGood && time && <p class="sentence dim">{time}</p>}
          {cause && (
            <p class="sentence">
              <Ticked text={cause} />
            </p>
          )}
        </div>
        {next && (
          <a class="button" href={`#/course/${next.name}`}>
            Next problem <ArrowRight />
          </a>
        )}
        {(status === "wrong" || status === "faulted") && (
          <button type="button" onClick={() => open("Why")}>
            <SearchCode /> Show why
          </button>
        )}
      </div>
      {diagnostics.map((each, k) => (
        <pre key={k} class="block diagnostic">
          {each.pieces.map(([text, role], piece) =>
            each.line && each.pieces[piece - 1]?.[0].endsWith("--> ") ? (
              <span key={piece}>
                <LineLink line={each.line}>line {each.line}</LineLink>
                {"\n"}
              </span>
            ) : (
              <span key={piece} class={role}>
                {text}
              </span>
            ),
          )}
        </pre>
      ))}
      {outputs.map((each) => (
        <Values key={each.name} tensor={each} explain={(index) => open("Why", index)} />
      ))}
      {dumpLines > 0 && (
        <section>
          <h3>
            Dump{" "}
            <span class="dim">
              {counted(dumpLines, "line")}
              {dumpLines > dump.length && `, of which these are the first ${dump.length}`}
            </span>
          </h3>
          <Dump lines={dump} />
        </section>
      )}
      {inputs.map((each) => (
        <Values key={each.name} tensor={each} />
      ))}
    </>
  );
}

/** A line is `DEBUG-place:values #statement`. Any other goes into one cell. */
function Dump({ lines }: { lines: string[] }) {
  const rows = lines.map(
    (line) => /^DEBUG-(.*?):(.*?) #(.*)$/.exec(line)?.slice(1) ?? ["", line, ""],
  );
  return <Grid table={{ header: ["place", "values", "statement"], rows, marked: [] }} />;
}
