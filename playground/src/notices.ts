import { signal } from "@preact/signals";

export interface Notice {
  text: string;
  /** A failure, and a notice with an action, stay until they are dismissed. */
  failure?: boolean;
  action?: { label: string; run(): void };
}

export const notice = signal<Notice | null>(null);
const SHOWN_MILLISECONDS = 4000;

export function tell(told: Notice) {
  notice.value = told;
  if (told.failure || told.action) return;
  setTimeout(() => {
    if (notice.peek() === told) notice.value = null;
  }, SHOWN_MILLISECONDS);
}

export const complain = (error: Error) => tell({ text: error.message, failure: true });
