import { signal } from "@preact/signals";

const [LEAST, USUAL, MOST, STEP] = [15, 45, 85, 5];

/** The percentage of the height that the editor takes, once the user has chosen one. */
export const editorShare = signal<number | null>(null);

function share(percent: number) {
  editorShare.value = Math.round(Math.min(Math.max(percent, LEAST), MOST));
}

function drag(event: PointerEvent) {
  const own = event.currentTarget as HTMLElement;
  if (event.type === "pointerdown") own.setPointerCapture(event.pointerId);
  if (!own.hasPointerCapture(event.pointerId)) return;
  event.preventDefault();
  const { top, height } = (own.parentElement as HTMLElement).getBoundingClientRect();
  share((100 * (event.clientY - top)) / height);
}

function nudge({ key }: KeyboardEvent) {
  const step = { ArrowUp: -STEP, ArrowDown: STEP }[key];
  if (step) share((editorShare.value ?? USUAL) + step);
}

export function Splitter() {
  return (
    <hr
      class="splitter"
      tabIndex={0}
      aria-label="Height of the editor"
      aria-valuenow={editorShare.value ?? USUAL}
      onPointerDown={drag}
      onPointerMove={drag}
      onKeyDown={nudge}
    />
  );
}
