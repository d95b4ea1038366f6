// What the tests and the benchmark do on the page, as a user would.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, type Page } from "@playwright/test";

export const repository = (path: string) =>
  fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const read = (path: string) => readFileSync(repository(path), "utf8");

export const editorOf = (page: Page) => page.getByRole("textbox", { name: "Program" });
export const paneOf = (page: Page) => page.getByRole("tabpanel");
export const press = (page: Page, name: string | RegExp) =>
  page.getByRole("button", { name }).first().click();
export const showTab = (page: Page, name: string) => page.getByRole("tab", { name }).click();

export const expectText = (page: Page, text: string) =>
  expect.poll(async () => (await page.locator(".cm-line").allTextContents()).join("\n")).toBe(text);

/** Without loading the page again, if it is open. */
export async function open(page: Page, id: string) {
  await page.goto(`#/${id}`);
  await expect(page.locator(`nav a[href="#/${id}"]`)).toHaveAttribute("aria-current", "page");
}

export async function write(page: Page, text: string) {
  await editorOf(page).focus();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText(text);
}

/** The line of the verdict or of the run. */
export async function submit(page: Page) {
  await page.keyboard.press("ControlOrMeta+Enter");
  return page.locator('.answer[aria-busy="false"] .verdict samp').textContent();
}

export async function chooseFiles(page: Page, files: Parameters<Page["setInputFiles"]>[1]) {
  const chooser = page.waitForEvent("filechooser");
  await press(page, "Open or import");
  await (await chooser).setFiles(files);
}
