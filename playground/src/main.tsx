import "./styles/index.css";
import { registerSW } from "virtual:pwa-register";
import { effect } from "@preact/signals";
import { render } from "preact";
import { course } from "./catalogue";
import { tell } from "./notices";
import { ask, start, state } from "./python/client";
import { App } from "./views/App";

start();
render(<App />, document.body);

const once = effect(() => {
  if (state.value !== "ready") return;
  once();
  // A verdict that nobody sees imports numpy and the judge while the user still reads.
  const [{ name, answer }] = course as [(typeof course)[number]];
  const run = { text: answer, task: { problem: name }, seed: 0, debug: false };
  ask("runs.judge", { run })
    .catch(() => {})
    .then(keepForOffline);
});

/** Only now, when the large files are in the browser's cache, so that none is fetched twice. */
function keepForOffline() {
  const update = registerSW({
    onNeedRefresh: () =>
      tell({ text: "A new version is ready.", action: { label: "Reload", run: () => update() } }),
  });
}
