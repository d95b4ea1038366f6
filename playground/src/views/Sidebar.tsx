import { signal } from "@preact/signals";
import { Download, FileCode, FolderOpen, Plus, Sigma } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { course, examples } from "../catalogue";
import { chooseFiles, download, newProgram, newScript } from "../files";
import { complain } from "../notices";
import { isFile, sheet } from "../sheets";
import { backup } from "../storage/backup";
import { bests, drafts } from "../storage/records";

/** On a narrow screen, the sidebar is a drawer. */
export const drawerIsOpen = signal(false);
function closeDrawer() {
  drawerIsOpen.value = false;
}
addEventListener("hashchange", closeDrawer);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !drawerIsOpen.value) return;
  closeDrawer();
  document.querySelector<HTMLElement>(".menu")?.focus();
});

export const standing = (score: number, par: number) =>
  score > par ? "over" : score < par ? "under" : "at";

function Item(props: { id: string; mark: ComponentChildren; title: string; par?: number }) {
  const { id, mark, title, par } = props;
  const score = bests.get(id)?.score;
  const kind = score && par ? standing(score, par) : "";
  return (
    <a href={`#/${id}`} aria-current={sheet.value.id === id && "page"} onClick={closeDrawer}>
      <span class="mark">{mark}</span>
      <span class="title">{title}</span>
      {score !== undefined ? (
        <span class={`chip ${kind}`} title={`Best score ${score}${kind && `, ${kind} par`}`}>
          {score}
        </span>
      ) : (
        !isFile(id) && drafts.get(id)?.text && <span class="begun" title="Has a draft" />
      )}
    </a>
  );
}

function Section(props: {
  title: string;
  note: string;
  open: boolean;
  children: ComponentChildren;
}) {
  const own = useRef<HTMLDetailsElement>(null);
  useEffect(() => {
    if (props.open && own.current) own.current.open = true;
  }, [props.open]);
  return (
    <details ref={own}>
      <summary>
        {props.title} <span>{props.note}</span>
      </summary>
      {props.children}
    </details>
  );
}

const exportAll = () => backup().then((json) => download("vsm-playground.json", json), complain);

export function Sidebar() {
  const { id } = sheet.value;
  const own = useRef<HTMLElement>(null);
  const files = [...drafts.all()].filter(([key]) => isFile(key));
  files.sort(([, a], [, b]) => a.title.localeCompare(b.title));
  const solved = course.filter(({ name }) => bests.get(`course/${name}`)).length;
  const topics = Map.groupBy(course, (problem) => problem.topic);

  const isOpen = drawerIsOpen.value;
  useEffect(() => {
    const current = own.current?.querySelector<HTMLElement>("[aria-current=page]");
    current?.scrollIntoView({ block: "nearest" });
    if (isOpen) current?.focus();
  }, [id, isOpen]);

  return (
    <>
      {isOpen && <div class="backdrop" aria-hidden="true" onClick={closeDrawer} />}
      <nav class={isOpen ? "open" : ""} aria-label="Problems and files" ref={own}>
        <div class="sections">
          <Section title="Your files" note={`${files.length || ""}`} open={isFile(id)}>
            {files.map(([key, { title, language }]) => (
              <Item
                key={key}
                id={key}
                title={title || "Untitled"}
                mark={language === "vsm" ? <FileCode /> : <Sigma />}
              />
            ))}
            {!files.length && <p class="dim">None yet. Start one below, or drop a file here.</p>}
          </Section>
          <Section title="Examples" note={`${examples.length}`} open={id.startsWith("example/")}>
            {examples.map(({ name, par }) => (
              <Item key={name} id={`example/${name}`} mark={<FileCode />} title={name} par={par} />
            ))}
          </Section>
          <Section title="Course" note={`${solved} of ${course.length} solved`} open={true}>
            {[...topics].map(([topic, problems]) => (
              <div key={topic}>
                <h3>{topic}</h3>
                {problems.map((each) => (
                  <Item
                    key={each.name}
                    id={`course/${each.name}`}
                    mark={course.indexOf(each) + 1}
                    title={each.title}
                    par={each.par}
                  />
                ))}
              </div>
            ))}
          </Section>
        </div>
        <div class="actions">
          <button type="button" class="quiet" onClick={newProgram}>
            <Plus /> New program
          </button>
          <button type="button" class="quiet" onClick={newScript}>
            <Sigma /> Compile numpy
          </button>
          <button type="button" class="quiet" onClick={chooseFiles}>
            <FolderOpen /> Open or import…
          </button>
          <button type="button" class="quiet" onClick={exportAll}>
            <Download /> Export all work
          </button>
        </div>
      </nav>
    </>
  );
}
