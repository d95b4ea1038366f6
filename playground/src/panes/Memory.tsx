import { signal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";
import { dtypes, memories } from "../catalogue";
import type { MemoryQuery, Run } from "../python/api";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { Awaited, counted, Grid } from "../views/parts";

const MOST_VALUES = 128;
// It outlasts a run, so that the same place can be watched from one to the next.
const query = signal<MemoryQuery>({
  name: "LM1",
  address: 0,
  count: 8,
  at: "n0c0b0m0",
  dtype: "Long",
  before: null,
});
let hasChosenType = false;

function update(part: Partial<MemoryQuery>) {
  hasChosenType ||= "dtype" in part;
  query.value = { ...query.value, ...part };
}

function Choice({
  label,
  field,
  options,
}: {
  label: string;
  field: "name" | "dtype";
  options: string[];
}) {
  return (
    <label>
      {label}
      <select
        value={query.value[field]}
        onChange={(event) => update({ [field]: event.currentTarget.value })}
      >
        {options.map((each) => (
          <option key={each}>{each}</option>
        ))}
      </select>
    </label>
  );
}

function Whole(props: {
  label: string;
  field: "address" | "count" | "before";
  min: number;
  max?: number;
}) {
  const { label, field, min, max } = props;
  const isOptional = field === "before";
  function changed({ currentTarget: input }: { currentTarget: HTMLInputElement }) {
    if (input.reportValidity()) update({ [field]: input.value ? input.valueAsNumber : null });
  }
  return (
    <label>
      {label}
      <input
        type="number"
        min={min}
        max={max ?? 2 ** 31 - 1}
        required={!isOptional}
        placeholder={isOptional ? "end" : ""}
        defaultValue={`${query.peek()[field] ?? ""}`}
        onChange={changed}
      />
    </label>
  );
}

/** `dtype` is that of the outputs, which values have until the user chooses another. */
export function Memory({ run, dtype }: { run: Run; dtype?: string }) {
  useLayoutEffect(() => {
    if (!hasChosenType && dtype && dtypes.includes(dtype)) query.value = { ...query.value, dtype };
  }, [dtype]);
  const asked = query.value;
  const answer = useAnswer((abort) => ask("runs.memory", { run, ...asked }, abort), [run, asked]);
  return (
    <>
      <div class="controls">
        <Choice label="Memory" field="name" options={memories} />
        <Choice label="As" field="dtype" options={dtypes} />
        <Whole label="From" field="address" min={0} />
        <Whole label="Values" field="count" min={1} max={MOST_VALUES} />
        <label>
          At
          <input
            size={10}
            defaultValue={asked.at}
            title="A group, L2B, L1B, MAB and PE, as in n0c0b0m0p0. A level that is left out is shown whole."
            onChange={(event) => update({ at: event.currentTarget.value.trim() })}
          />
        </label>
        <Whole label="Before line" field="before" min={1} />
      </div>
      <Awaited answer={answer}>
        {({ table, locations }) => (
          <>
            <Grid table={table} class="numbers" />
            {locations > table.rows.length && (
              <p class="dim">
                The first {table.rows.length} of {counted(locations, "location")}.
              </p>
            )}
          </>
        )}
      </Awaited>
    </>
  );
}
