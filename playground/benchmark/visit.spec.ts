// Times a first visit on loopback, and weighs the site: `npm run benchmark`. It asserts no time.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, type Page, test } from "@playwright/test";
import catalogue from "../build/catalogue.json" with { type: "json" };
import { open, repository, submit, write } from "../tests/site";

const { course } = catalogue;
const VISITS = 5;
const REPEATS = 7;
const median = (all: number[]) => Math.round(all.toSorted((a, b) => a - b)[all.length >> 1] ?? 0);
const now = (page: Page) => page.evaluate(() => performance.now());

/** From the press of Judge until the new verdict is in the document. */
const verdictTime = (page: Page) =>
  page.evaluate(() => {
    const start = performance.now();
    document.querySelector<HTMLElement>("button.primary")?.click();
    return new Promise<number>((resolve) => {
      const observer = new MutationObserver(() => {
        if (!document.querySelector('.answer[aria-busy="false"]')) return;
        observer.disconnect();
        resolve(performance.now() - start);
      });
      observer.observe(document.body, { subtree: true, attributeFilter: ["aria-busy"] });
    });
  });

test("size", () => {
  const entries = readdirSync(repository("playground/dist"), {
    recursive: true,
    withFileTypes: true,
  });
  const files = entries.filter((each) => each.isFile());
  const contents = files.map((each) => readFileSync(join(each.parentPath, each.name)));
  const megabytes = (all: Buffer[]) => (Buffer.concat(all).length / 1e6).toFixed(1);
  console.log(
    `${megabytes(contents)} MB, ${megabytes(contents.map((x) => gzipSync(x)))} MB with gzip`,
  );
});

test("first visit", async ({ browser }) => {
  test.setTimeout(600_000);
  const session = await browser.newBrowserCDPSession();
  // Of all the browser's processes. Unlike the clock, it is little changed by a busy machine.
  async function cpu() {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    return 1000 * processInfo.reduce((sum, each) => sum + each.cpuTime, 0);
  }
  const times = { keys: [], keysCpu: [], verdict: [], verdictCpu: [] } as Record<
    `${"keys" | "verdict"}${"" | "Cpu"}`,
    number[]
  >;
  for (let visit = 0; visit < VISITS; visit++) {
    const context = await browser.newContext(); // with an empty cache
    const page = await context.newPage();
    await page.waitForTimeout(1000); // for the last visit's process to end, and this one's to start
    const before = await cpu();
    await page.goto("#/course/increment", { waitUntil: "commit" });
    await write(page, course[0]?.answer ?? "");
    times.keys.push(await now(page));
    times.keysCpu.push((await cpu()) - before);
    expect(await submit(page)).toContain("ACCEPTED");
    times.verdict.push(await now(page));
    times.verdictCpu.push((await cpu()) - before);
    await context.close();
  }
  for (const [name, all] of Object.entries(times)) console.log(`${name}: ${median(all)} ms`);
});

test("later verdicts", async ({ page }) => {
  test.setTimeout(600_000);
  const ids = [
    ...course.map(({ name }) => `course/${name}`),
    "example/matmul",
    "example/matmul_chip",
  ];
  for (const [index, id] of ids.entries()) {
    await open(page, id);
    const answer = course[index]?.answer;
    if (answer) await write(page, answer);
    expect(await submit(page)).toContain("ACCEPTED");
    const times: number[] = [];
    for (let repeat = 0; repeat < REPEATS; repeat++) {
      await page.keyboard.insertText(" "); // so that it is another text each time
      times.push(await verdictTime(page));
    }
    console.log(`${id}: ${median(times)} ms`);
  }
});
