// These need no verdict, so they also show that the page is usable while Python loads.
import { readFileSync } from "node:fs";
import { expect, type Page } from "@playwright/test";
import { test } from "./fixtures";
import { chooseFiles, editorOf, expectText, open, paneOf, press, write } from "./site";

test.use({ permissions: ["clipboard-read", "clipboard-write"], serviceWorkers: "block" });
test.beforeEach(({ context }) =>
  context.route("**/worker-*.js", (route) => route.fulfill({ contentType: "text/javascript" })),
);

const json = (value: unknown) => ({
  name: "work.json",
  mimeType: "application/json",
  buffer: Buffer.from(JSON.stringify(value)),
});

async function link(page: Page) {
  await press(page, "Share");
  await expect(page.getByText("Link copied")).toBeVisible();
  return page.evaluate(() => navigator.clipboard.readText());
}

test("a draft survives a reload, and two tabs share their work", async ({ page, context }) => {
  await open(page, "course/triple");
  await page.keyboard.type("# mine");
  await page.reload();
  await expectText(page, "# mine");

  const second = await context.newPage();
  await open(second, "course/offset");
  await write(second, "# another");
  await open(second, "course/triple");
  await expectText(second, "# mine");
  await write(second, "# ours");
  await expectText(page, "# ours");
  await open(page, "course/offset");
  await expectText(page, "# another");
});

test("a link carries a program, and overwrites no draft", async ({ page }) => {
  const theirs = '# <img src=x onerror="alert(1)"> 日本語';
  await open(page, "course/triple");
  await write(page, theirs);
  const address = await link(page);
  await write(page, "# mine");

  await page.goto(address);
  await expectText(page, theirs);
  await expect(page.getByRole("complementary")).toContainText("Set y[i] = 3 x[i]");
  await write(page, "# edited");
  await expect(page).toHaveURL(/#\/file\//);
  await page.reload();
  await expectText(page, "# edited");
  await open(page, "course/triple");
  await expectText(page, "# mine");

  await page.goto(address.slice(0, -20));
  await expect(page.getByText("damaged or cut short")).toBeVisible();
  await expectText(page, "# mine");
});

test("a link's Python waits to be asked", async ({ page }) => {
  await open(page, "course/increment");
  await press(page, "Compile numpy");
  await page.getByRole("textbox", { name: "Name" }).fill("<b>name</b>");
  await page.goto(await link(page));
  await expect(page.getByText("read it before you compile it")).toBeVisible();
  await expect(paneOf(page)).toContainText("Compile runs the script");
  await expect(page.locator("nav .title").first()).toHaveText("<b>name</b>");
});

test("work is exported, and format 1 is imported beside what is there", async ({ page }) => {
  const draft = { text: "# old", title: "Three times", language: "vsm", task: "course/triple" };
  const stored = {
    name: "vsm playground",
    format: 1,
    drafts: { "course/triple": draft },
    bests: { "course/triple": { score: 3, bytes: 49, text: "# best" } },
    testcases: {},
  };
  await open(page, "course/triple");
  await chooseFiles(page, json(stored));
  await expectText(page, "# old");
  const download = page.waitForEvent("download");
  await press(page, "Export all work");
  expect(JSON.parse(readFileSync(await (await download).path(), "utf8"))).toEqual(stored);

  await write(page, "# new");
  await chooseFiles(page, json(stored));
  await expect(page.getByText("Imported 1 draft, 1 of them under Your files")).toBeVisible();
  await expectText(page, "# new");
  await press(page, "Restore");
  await expectText(page, "# best");
  await chooseFiles(page, json({ ...stored, format: 2 }));
  await expect(page.getByText("A newer playground exported")).toBeVisible();
});

test("at a phone's width, the keyboard reaches problems, manual and editor", async ({ page }) => {
  await page.setViewportSize({ width: 360, height: 720 });
  await open(page, "course/reverse");
  await page.getByRole("button", { name: "Problems and files" }).press("Enter");
  await expect(page.locator("nav [aria-current=page]")).toBeFocused();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Forwarding" }).press("Enter");
  const heading = page.getByRole("heading", { name: "Forwarding", exact: true });
  await expect(heading).toBeFocused();
  await expect(heading).toBeInViewport();
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

  await page.getByRole("button", { name: "Skip to the editor" }).press("Enter");
  await expect(editorOf(page)).toBeFocused();
  await page.keyboard.press("Tab");
  await expect(page.getByRole("tab", { name: "Result" })).toBeFocused();
  await page.keyboard.press("ArrowLeft");
  await expect(page.getByRole("tab", { name: "Optimise" })).toBeFocused();
});
