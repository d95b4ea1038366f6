import "./styles/index.css";
import { registerSW } from "virtual:pwa-register";
import { effect } from "@preact/signals";
import { render } from "preact";
import { tell } from "./notices";
import { start, state } from "./python/client";
import { App } from "./views/App";

start();
render(<App />, document.body);

// Only once the large files are in the browser's cache, so that none is fetched twice.
const once = effect(() => {
  if (state.value !== "ready") return;
  once();
  const update = registerSW({
    onNeedRefresh: () =>
      tell({ text: "A new version is ready.", action: { label: "Reload", run: () => update() } }),
  });
});
