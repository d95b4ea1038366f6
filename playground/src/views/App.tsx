import { useSignalEffect } from "@preact/signals";
import { X } from "lucide-preact";
import { editor } from "../editor/Editor";
import { openFiles } from "../files";
import { notice } from "../notices";
import { draft, sheet } from "../sheets";
import { Brief } from "./Brief";
import { Header } from "./Header";
import { Manual, manualPages } from "./Manual";
import { Sidebar } from "./Sidebar";
import { Workbench } from "./Workbench";

// A dropped file is opened, not pasted into the editor or shown in place of the page.
for (const type of ["dragover", "drop"] as const) {
  addEventListener(
    type,
    (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "drop") openFiles([...event.dataTransfer.files]);
    },
    { capture: true },
  );
}

function Toast() {
  const shown = notice.value;
  const dismiss = () => {
    notice.value = null;
  };
  return (
    <div role="status">
      {shown && (
        <div class={`toast ${shown.failure ? "failure" : ""}`}>
          <span>{shown.text}</span>
          {shown.action && (
            <button type="button" onClick={shown.action.run}>
              {shown.action.label}
            </button>
          )}
          <button type="button" class="quiet" aria-label="Dismiss" onClick={dismiss}>
            <X />
          </button>
        </div>
      )}
    </div>
  );
}

export function App() {
  useSignalEffect(() => {
    document.title = `${draft.value.title} · vsm playground`;
  });
  const { id } = sheet.value;
  return (
    <div class="app">
      <button type="button" class="skip" onClick={() => editor().focus()}>
        Skip to the editor
      </button>
      <Header />
      <Sidebar />
      <main key={id}>
        {manualPages.value.length ? <Manual /> : <Brief />}
        <Workbench />
      </main>
      <Toast />
    </div>
  );
}
