import { RefreshCw } from "lucide-preact";
import { draft } from "../sheets";

/** Says so if a result is about another text than the editor's. */
export function Stale({ text, refresh }: { text: string; refresh?(): void }) {
  if (text === draft.value.text) return null;
  return (
    <p class="stale">
      The program has changed since.
      {refresh && (
        <button type="button" class="link" onClick={refresh}>
          <RefreshCw /> Refresh
        </button>
      )}
    </p>
  );
}
