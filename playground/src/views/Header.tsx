import { BookOpen, Link, LoaderCircle, Menu } from "lucide-preact";
import { complain, tell } from "../notices";
import { start, state } from "../python/client";
import { draft } from "../sheets";
import { linkTo } from "../storage/links";
import { isOwn } from "../storage/testcases";
import { CONTENTS, openPage } from "./Manual";
import { drawerIsOpen } from "./Sidebar";

async function share() {
  const hasOwn = isOwn(draft.value.task);
  const link = linkTo({ ...draft.value, task: hasOwn ? null : draft.value.task });
  try {
    await navigator.clipboard.writeText(link);
    tell({
      text: `Link copied. It carries the program${hasOwn ? ", but not your testcase" : ""}.`,
    });
  } catch {
    prompt("Copy this link:", link); // there is no clipboard without HTTPS
  }
}

function Engine() {
  if (state.value === "failed") {
    return (
      <button type="button" onClick={start}>
        Python did not load. Try again
      </button>
    );
  }
  return (
    <span class={`engine ${state.value}`} role="status">
      {state.value === "loading" ? <LoaderCircle class="spin" /> : <i />}
      <span>{state.value === "loading" ? "Loading Python" : "Runs in your browser"}</span>
    </span>
  );
}

export function Header() {
  const toggle = () => {
    drawerIsOpen.value = !drawerIsOpen.value;
  };
  return (
    <header class="top">
      <button
        type="button"
        class="quiet menu"
        aria-label="Problems and files"
        aria-expanded={drawerIsOpen.value}
        onClick={toggle}
      >
        <Menu />
      </button>
      <span class="brand">
        <img src="icon.svg" alt="" width="24" height="24" />
        <b>vsm</b> playground
      </span>
      <span class="tagline">for MN-Core 2</span>
      <Engine />
      <button type="button" class="quiet" aria-label="Manual" onClick={() => openPage(CONTENTS)}>
        <BookOpen /> <span>Manual</span>
      </button>
      <button type="button" aria-label="Share" onClick={() => share().catch(complain)}>
        <Link /> <span>Share</span>
      </button>
    </header>
  );
}
