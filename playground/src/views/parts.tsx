// Small pieces that several views share.
import { LoaderCircle } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { goToLine } from "../editor/Editor";
import { colouredHtml, rendered } from "../markdown";
import type { Table } from "../python/api";
import { state } from "../python/client";
import type { Answer } from "../python/hooks";

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** A message of the library, with what it has in backticks as code. */
export function Ticked({ text }: { text: string }) {
  return <>{text.split("`").map((part, k) => (k % 2 ? <code key={part}>{part}</code> : part))}</>;
}

export function Prose({ text, path }: { text: string; path?: string }) {
  const parent = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => parent.current?.replaceChildren(rendered(text, path)), [text, path]);
  return <div ref={parent} />;
}

export function Code({ text }: { text: string }) {
  // colouredHtml escapes the text.
  return <code dangerouslySetInnerHTML={{ __html: colouredHtml(text) }} />;
}

export function Listing({ text }: { text: string }) {
  const lines = text.trimEnd().split("\n");
  const most = 2000;
  return (
    <pre class="block">
      <Code text={lines.slice(0, most).join("\n")} />
      {lines.length > most && `\n… and ${counted(lines.length - most, "more line")}`}
    </pre>
  );
}

export function LineLink({ line, children }: { line: number; children?: ComponentChildren }) {
  return (
    <button type="button" class="link" title={`Go to line ${line}`} onClick={() => goToLine(line)}>
      {children ?? line}
    </button>
  );
}

export function Figures({ of }: { of: Record<string, string | number | null | undefined> }) {
  const given = Object.entries(of).filter(([, value]) => value != null && value !== "");
  return (
    <dl class="figures">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value?.toLocaleString("en")}</dd>
        </div>
      ))}
    </dl>
  );
}

interface GridProps {
  table: Table;
  class?: string;
  cell?(text: string, place: { row: number; column: number; marked: boolean }): ComponentChildren;
}

/** The first cell of each row is its heading. */
export function Grid({ table, cell, class: kind = "" }: GridProps) {
  const marks = new Set(table.marked.map(String));
  return (
    <div class={`grid ${kind}`}>
      <table>
        <thead>
          <tr>
            {table.header.map((text, column) => (
              <th key={column} scope="col">
                {text}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {table.rows.map((texts, row) => (
            <tr key={row}>
              {texts.map((text, column) => {
                const marked = marks.has(`${row},${column}`);
                const Cell = column ? "td" : "th";
                return (
                  <Cell key={column} class={marked ? "marked" : undefined}>
                    {cell ? cell(text, { row, column, marked }) : text}
                  </Cell>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Empty({
  icon,
  children,
}: {
  icon: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class="empty">
      {icon}
      <p>{children}</p>
    </div>
  );
}

/** The value of an answer, or why there is none. */
export function Awaited<T>(props: { answer: Answer<T>; children(value: T): ComponentChildren }) {
  const { value, refusal, pending } = props.answer;
  if (refusal) return <pre class="block refusal">{refusal}</pre>;
  if (value === undefined) {
    const text = state.value === "ready" ? "Working…" : "Waiting for Python to load…";
    return <Empty icon={<LoaderCircle class="spin" />}>{text}</Empty>;
  }
  return (
    <div class="answer" aria-busy={pending}>
      {props.children(value)}
    </div>
  );
}
