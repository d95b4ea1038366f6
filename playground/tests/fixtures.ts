import { test as base, expect } from "@playwright/test";

/** Each test also fails on an error in the page, and on a request to another host. */
export const test = base.extend({
  context: async ({ context, baseURL }, use) => {
    const faults: string[] = [];
    context.on("weberror", (each) => faults.push(each.error().message));
    context.on("console", (each) => each.type() === "error" && faults.push(each.text()));
    context.on("request", (each) => {
      const url = each.url();
      if (url.startsWith("http") && !url.startsWith(baseURL as string)) faults.push(url);
    });
    await use(context);
    expect(faults).toEqual([]);
  },
});
