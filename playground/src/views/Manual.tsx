// The pages of docs/, beside the editor.
import { signal } from "@preact/signals";
import Slugger from "github-slugger";
import { ArrowLeft, X } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { loaderOf } from "../markdown";
import { useAnswer } from "../python/hooks";
import { Awaited, Prose } from "./parts";

export const CONTENTS = "docs/isa/README.md";
const SHORTCUTS = {
  Instructions: CONTENTS,
  Tutorial: "docs/tutorial.md",
  Errors: "docs/errors.md",
  Playground: "docs/playground.md",
};

/** Those that were opened, each perhaps with a `#heading`. The last one is shown. */
export const manualPages = signal<string[]>([]);

export function openPage(page: string) {
  if (manualPages.value.at(-1) !== page) manualPages.value = [...manualPages.value, page];
}
function keepPages(count: number) {
  manualPages.value = manualPages.value.slice(0, count);
}

addEventListener("hashchange", () => keepPages(0));
addEventListener("click", (event) => {
  const page = (event.target as Element).closest<HTMLElement>("a[data-page]")?.dataset.page;
  if (!page) return;
  event.preventDefault();
  openPage(page);
});

export function Manual() {
  const [path = "", anchor] = (manualPages.value.at(-1) ?? "").split("#");
  const page = useAnswer(async () => ({ path, text: (await loaderOf(path)?.()) ?? "" }), [path]);
  const body = useRef<HTMLDivElement>(null);

  useEffect(() => {
    const slugger = new Slugger();
    const headings = [...(body.current?.querySelectorAll<HTMLElement>("h1, h2, h3, h4") ?? [])];
    const named = headings.find((each) => slugger.slug(each.textContent) === anchor);
    const target = named ?? headings[0];
    if (!target) return;
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  }, [page.value, anchor]);

  return (
    <aside class="brief manual" aria-label="Manual">
      <div class="bar">
        <button type="button" class="quiet" aria-label="Back" onClick={() => keepPages(-1)}>
          <ArrowLeft />
        </button>
        <div class="shortcuts">
          {Object.entries(SHORTCUTS).map(([title, target]) => (
            <a key={title} href={location.hash} data-page={target} aria-current={target === path}>
              {title}
            </a>
          ))}
        </div>
        <button
          type="button"
          class="quiet"
          aria-label="Close the manual"
          onClick={() => keepPages(0)}
        >
          <X />
        </button>
      </div>
      <div class="page" ref={body}>
        <Awaited answer={page}>{(found) => <Prose {...found} />}</Awaited>
      </div>
    </aside>
  );
}
