import { Maximize2, Minimize2 } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

interface Props<Name extends string> {
  names: readonly Name[];
  chosen: Name;
  choose(name: Name): void;
  children: ComponentChildren;
}

export function Tabs<Name extends string>({ names, chosen, choose, children }: Props<Name>) {
  const [wish, setTall] = useState<boolean | null>(null);
  const isTall = wish ?? chosen === "Trace"; // which needs the room

  function move(event: KeyboardEvent) {
    const index = names.indexOf(chosen);
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
    const name = to === undefined ? undefined : names.at(to % names.length);
    if (!name) return;
    event.preventDefault();
    choose(name);
    document.getElementById(`tab-${name}`)?.focus();
  }

  return (
    <section class={`results ${isTall ? "tall" : ""}`} aria-label="Results">
      <div class="bar">
        <div role="tablist" onKeyDown={move}>
          {names.map((name) => (
            <button
              key={name}
              id={`tab-${name}`}
              type="button"
              role="tab"
              aria-selected={name === chosen}
              aria-controls="pane"
              tabIndex={name === chosen ? 0 : -1}
              onClick={() => choose(name)}
            >
              {name}
            </button>
          ))}
        </div>
        <button
          type="button"
          class="quiet enlarge"
          aria-label="Enlarge the results"
          aria-pressed={isTall}
          onClick={() => setTall(!isTall)}
        >
          {isTall ? <Minimize2 /> : <Maximize2 />}
        </button>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <div id="pane" key={chosen} role="tabpanel" aria-labelledby={`tab-${chosen}`} tabIndex={0}>
        {children}
      </div>
    </section>
  );
}
