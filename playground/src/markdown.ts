// Markdown for statements, hints, hovers and the manual. HTML in it stays text.
import MarkdownIt from "markdown-it";
import { colouredWords } from "./editor/colours";

const pages = import.meta.glob<string>("../../docs/**/*.md", { query: "?raw", import: "default" });
export const loaderOf = (path: string) => pages[`../../${path}`];

const markdown = new MarkdownIt({ html: false, highlight }).disable("image");
const { escapeHtml } = markdown.utils;

function highlight(code: string, language: string): string {
  if (language !== "vsm") return "";
  const pieces = code.split("\n").map((line) => {
    let [html, position] = ["", 0];
    for (const { from, to, kind } of colouredWords(line)) {
      html += escapeHtml(line.slice(position, from));
      html += `<span class="vsm-${kind}">${escapeHtml(line.slice(from, to))}</span>`;
      position = to;
    }
    return html + escapeHtml(line.slice(position));
  });
  return pieces.join("\n");
}

export const colouredHtml = (code: string): string => highlight(code, "vsm");

/**
 * `path` is the text's own in the repository. A link to a page of docs/ gets `data-page`, for the
 * manual to open. One to any other file of the repository, which the site lacks, becomes plain.
 */
export function rendered(text: string, path = "") {
  const element = Object.assign(document.createElement("div"), { className: "prose" });
  element.innerHTML = markdown.render(text.replace(/^<!--.*-->$/gm, ""));
  for (const link of element.querySelectorAll("a")) {
    const { protocol, pathname, hash } = new URL(
      link.getAttribute("href") ?? "",
      `file:///${path}`,
    );
    if (protocol !== "file:") Object.assign(link, { target: "_blank", rel: "noreferrer" });
    else if (loaderOf(pathname.slice(1))) {
      link.dataset.page = pathname.slice(1) + hash;
      link.href = location.hash;
    } else link.replaceWith(...link.childNodes);
  }
  return element;
}
