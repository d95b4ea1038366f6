import { useLayoutEffect, useState } from "preact/hooks";

export interface Answer<T> {
  /** While another is pending, the previous one. */
  value?: T;
  refusal?: string;
  pending: boolean;
}

/** The result of `question`, which is asked again whenever one of `inputs` changes. */
export function useAnswer<T>(question: (abort: AbortSignal) => Promise<T>, inputs: unknown[]) {
  const [answer, setAnswer] = useState<Answer<T>>({ pending: true });
  useLayoutEffect(() => {
    const control = new AbortController();
    const settle = (found: Partial<Answer<T>>) =>
      control.signal.aborted || setAnswer({ ...found, pending: false });
    setAnswer(({ value }) => ({ value, pending: true }));
    question(control.signal).then(
      (value) => settle({ value }),
      (error: Error) => settle({ refusal: error.message }),
    );
    return () => control.abort();
  }, inputs);
  return answer;
}
