import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { test } from "./fixtures";
import {
  chooseFiles,
  editorOf,
  expectText,
  open,
  paneOf,
  press,
  read,
  repository,
  showTab,
  submit,
  write,
} from "./site";

// The command line's verdicts, all from one process.
const VERDICTS = `
import json, pathlib, vsm
from click.testing import CliRunner
from vsm.cli.main import cli as command

def verdict(*arguments, source):
    return CliRunner().invoke(command, ["judge", *arguments, "-"], input=source).stdout.strip()

found = [
    (f"course/{x.name}", x.answer, verdict("--problem", x.name, source=x.answer))
    for x in vsm.Problem.course()
]
for path in sorted(pathlib.Path("programs").glob("*/solution*.vsm")):
    variant = path.stem.removeprefix("solution")
    (testcase,) = path.parent.glob(f"testcase{variant}.vsm*")
    line = verdict(str(testcase), source=path.read_text("utf-8"))
    found.append((f"example/{path.parent.name}{variant}", None, line))
print(json.dumps(found))`;

test("every reference answer and example gets the command line's verdict", async ({ page }) => {
  test.setTimeout(240_000);
  const printed = execFileSync("python3", ["-c", VERDICTS], { cwd: repository("") });
  const cases: [string, string | null, string][] = JSON.parse(printed.toString());
  expect(cases.length).toBeGreaterThan(40);
  for (const [id, answer, line] of cases) {
    expect(line, id).toMatch(/^ACCEPTED!!/);
    await open(page, id);
    if (answer) await write(page, answer);
    expect(await submit(page), id).toBe(line);
  }
  await expect(page.locator("nav")).toContainText(/(\d+) of \1 solved/);
});

test("a hazard is marked and fixed, with hover and completion at hand", async ({ page }) => {
  await open(page, "course/triple");
  await write(page, "ladd $lm0v $lm0v $lr0v # 🙂\nladd $lr0v $lm0v $ln0v");
  await expect(page.locator(".cm-line .vsm-lm1")).toHaveText("$ln0v");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("$lr0v");
  await press(page, "Insert 1 nop");
  await expectText(page, "ladd $lm0v $lm0v $lr0v # 🙂\nnop\nladd $lr0v $lm0v $ln0v");
  await expect(page.locator(".status")).toContainText("No problems");
  expect(await submit(page)).toContain("score=3 j=3 m=0 bytes=49 (1 over par 2");

  await page.keyboard.press("ControlOrMeta+z");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("$lr0v");
  await page.keyboard.press("ControlOrMeta+.");
  await expect(editorOf(page)).toContainText("ladd $aluf $lm0v $ln0v");
  expect(await submit(page)).toContain("at par");
  await expect(page.locator("nav [aria-current=page] .chip")).toHaveText("2");

  await page.locator(".cm-line .vsm-lm1").hover();
  await expect(page.locator(".cm-tooltip-hover")).toContainText("cycle 3: 6 to 7");
  await write(page, "");
  await page.keyboard.type("lpas");
  await expect(page.getByRole("option").first()).toContainText("lpassa");
  await page.waitForTimeout(200); // CodeMirror ignores keys in a list that has only just opened
  await page.keyboard.press("Tab");
  await expectText(page, "lpassa");
  await page.keyboard.press("ControlOrMeta+i");
  await expect(page.locator(".cm-tooltip-hover")).toContainText("Syntax");
});

test("a wrong answer leads to its line, and the other panes answer", async ({ page }) => {
  await open(page, "course/triple");
  await write(
    page,
    "ladd $lm0v $lm0v $lr0v\nnop/2\nladd $lr0v $lr0v $ln0v\nd getd $ln0n0c0b0m0p0 1",
  );
  expect(await submit(page)).toContain("4 value(s) mismatch");
  const input = paneOf(page).locator(".tensor", { hasText: "In(0)" }).locator("td");
  const x = (await input.allTextContents()).map(Number);
  const wrong = paneOf(page).locator(".marked");
  await expect(wrong).toHaveText(x.map((each) => `${4 * each} ${3 * each}`));

  await wrong.nth(2).getByRole("button").click();
  await expect(page.locator(".summary")).toContainText("Out(0)[2]");
  await expect(page.locator(".chain .line")).toHaveText(["3", "1"]);
  await page.locator(".chain").getByRole("button", { name: "3" }).click();
  await expect(page.locator(".cm-activeLine")).toHaveText("ladd $lr0v $lr0v $ln0v");

  await showTab(page, "Trace");
  await expect(page.frameLocator("iframe").locator("body")).toContainText("ladd $lr0v $lr0v $ln0v");
  expect((await page.locator("iframe").boundingBox())?.height).toBeGreaterThan(450);
  await showTab(page, "Memory");
  const first = paneOf(page).locator("tbody tr").first();
  await expect(first).toContainText(x.map((each) => 4 * each).join(""));
  await showTab(page, "Profile");
  await expect(paneOf(page).getByRole("img", { name: "timeline" })).toContainText("ladd");
  await showTab(page, "Words");
  await expect(paneOf(page).locator("tbody th")).toHaveText(["1", "2", "3"]);
  await press(page, /^Run/);
  await expect(paneOf(page)).toContainText(/Dump\s+1 line/);

  await write(page, "ladd $lm0v $lm0v $lr0v\nnop/2\nladd $lr0v $lm0v $ln0v");
  await showTab(page, "Optimise");
  await press(page, "Find a shorter program");
  await press(page, "Use this version");
  expect(await submit(page)).toContain("at par");
});

test("a user's testcase is judged on, and long work can be stopped", async ({ page }) => {
  await open(page, "course/increment");
  const files = ["testcase.vsm.xz", "solution.vsm"];
  await chooseFiles(
    page,
    files.map((name) => repository(`programs/reduce/${name}`)),
  );
  await expectText(page, read("programs/reduce/solution.vsm"));
  await page.reload();
  await expect(page.getByRole("complementary")).toContainText("The layout is");
  expect(await submit(page)).toContain("ACCEPTED!! score=13");

  await press(page, "Compile numpy");
  await expect(editorOf(page)).toContainText("import numpy");
  await write(page, "while True: pass");
  await press(page, /^Compile (?!numpy)/);
  await expect(page.getByRole("progressbar", { name: "Compiling" })).toBeVisible();
  await press(page, "Stop");
  await expect(paneOf(page)).toHaveText("Stopped.");
  await write(page, "import vsm; vsm.Machine(engine='native'); print('the C engine:', 6 * 7)");
  await press(page, /^Compile (?!numpy)/);
  await expect(paneOf(page)).toContainText("the C engine: 42");
});

test("a numpy function is compiled, and its kernel is judged", async ({ page }) => {
  await open(page, "course/increment");
  await press(page, "Compile numpy");
  await expect(editorOf(page)).toContainText("def softmax");
  await press(page, /^Compile (?!numpy)/);
  await expect(paneOf(page).locator("tbody")).toContainText("e.sum(axis=1", { timeout: 90_000 });
  await showTab(page, "VSM");
  await expect(paneOf(page).locator(".vsm-mnemonic").first()).toBeVisible();
  await press(page, "Open as a program");
  await expect(page.getByRole("button", { name: "Judge" })).toBeVisible();
  expect(await submit(page)).toContain("ACCEPTED!!");
});

test("it works offline after the first visit", async ({ page, context }) => {
  await open(page, "course/increment");
  await page.waitForFunction(() => navigator.serviceWorker.controller, null, { timeout: 60_000 });
  await context.setOffline(true);
  await page.reload();
  await open(page, "example/add");
  expect(await submit(page)).toContain("ACCEPTED!!");
  await press(page, "Manual");
  await page.getByRole("link", { name: "Errors" }).first().click();
  await expect(page.getByRole("heading", { name: "Errors and warnings" })).toBeVisible();
});
