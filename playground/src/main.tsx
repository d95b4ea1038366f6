import "./styles/index.css";
import { registerSW } from "virtual:pwa-register";
import { effect } from "@preact/signals";
import { render } from "preact";
import { tell } from "./notices";
import { start, state } from "./python/client";
import { App } from "./views/App";

start();
render(<App />, document.body);

function keepForOffline() {
  const update = registerSW({
    onNeedRefresh: () =>
      tell({ text: "A new version is ready.", action: { label: "Reload", run: () => update() } }),
  });
}

// Once the large files are in the browser's cache, so that none is fetched twice, and a little
// later still, so that copying them does not hold up the first verdict.
const once = effect(() => {
  if (state.value !== "ready") return;
  once();
  setTimeout(keepForOffline, 3000);
});
