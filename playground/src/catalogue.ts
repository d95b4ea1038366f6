// What build.py has read from the library, so that the page has it before Python has loaded.
import catalogue from "../build/catalogue.json";

export const { course, examples, colours, memories, dtypes, version } = catalogue;
export type Problem = (typeof course)[number];
export type Example = (typeof examples)[number];

export const problemOf = (task: string | null) =>
  course.find((each) => `course/${each.name}` === task);
export const exampleOf = (task: string | null) =>
  examples.find((each) => `example/${each.name}` === task);

const testcases = import.meta.glob<string>("../build/examples/*", {
  query: "?url",
  import: "default",
  eager: true,
});
export const testcaseUrl = (example: Example) =>
  testcases[`../build/examples/${example.name}.testcase`] as string;
