// Runs precompile.py in Pyodide: node precompile.mjs TREE LEVEL
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { loadPyodide } from "pyodide";

const [tree, level] = process.argv.slice(2);
const local = fileURLToPath(new URL("../node_modules/pyodide/", import.meta.url));
const python = await loadPyodide({ indexURL: local, packageBaseUrl: local });
python.mountNodeFS("/tree", tree);
python.runPython(readFileSync(new URL("precompile.py", import.meta.url), "utf8"));
python.globals.get("precompile")("/tree", Number(level));
