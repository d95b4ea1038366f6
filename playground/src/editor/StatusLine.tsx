import { CircleCheck, CircleX, TriangleAlert, WandSparkles } from "lucide-preact";
import { state } from "../python/client";
import { Ticked } from "../views/parts";
import { applyFix, checked, nearest } from "./assembly";
import { cursorLine, editor, goToLine } from "./Editor";

/** The score, and the problem nearest the cursor with its fixes. */
export function StatusLine() {
  if (!checked.value) {
    return (
      <div class="status">
        {state.value === "loading" && "Checks start when Python has loaded."}
      </div>
    );
  }
  const { problems, score, doc } = checked.value;
  const shown = nearest(problems, cursorLine.value);
  const Icon = !shown ? CircleCheck : shown.severity === "error" ? CircleX : TriangleAlert;
  return (
    <div class={`status ${shown?.severity ?? "clean"}`}>
      <Icon />
      <div class="finding" aria-live="polite">
        {shown ? (
          <>
            <button type="button" class="link" onClick={() => goToLine(shown.labels[0].line)}>
              Line {shown.labels[0].line}
            </button>{" "}
            <Ticked text={shown.message.replace("\n", "; ")} />{" "}
            <a href={location.hash} data-page={`docs/errors.md#${shown.code.toLowerCase()}`}>
              {shown.code}
            </a>
            {problems.length > 1 && <span class="dim"> and {problems.length - 1} more</span>}
          </>
        ) : (
          "No problems"
        )}
      </div>
      <span class="score">
        <Ticked text={score} />
      </span>
      {shown && shown.fixes.length > 0 && (
        <div class="fixes">
          {shown.fixes.map((fix) => (
            <button key={fix.message} type="button" onClick={() => applyFix(editor(), doc, fix)}>
              <WandSparkles />
              <span>
                <Ticked text={fix.message} />
              </span>
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
