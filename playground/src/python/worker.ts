// Loads Pyodide and vsm from this site's own files, then answers one request at a time.
import { type Lockfile, loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import wasmUrl from "pyodide/pyodide.asm.wasm?url";
import { info } from "pyodide/pyodide-lock.json";
import packagesUrl from "../../build/packages.tar.xz?url";
import stdlibUrl from "../../build/stdlib.zip?url";
import vsmUrl from "../../build/vsm.tar.xz?url";
import type { Message, Request } from "./api";

const PROGRESS_MILLISECONDS = 100;
const post = (message: Message) => self.postMessage(message);
const crash = (error: unknown) => post({ kind: "crash", message: String(error) });

async function download(url: string) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: status ${response.status}`);
  return response.arrayBuffer();
}

let lastTick = 0;
function tick(done: number, total: number) {
  if (performance.now() - lastTick < PROGRESS_MILLISECONDS) return;
  lastTick = performance.now();
  post({ kind: "progress", fraction: total ? Math.min(done / total, 1) : 1 });
}

async function start() {
  const folder = new URL(".", new URL(wasmUrl, location.href)).href;
  const [python, ...archives] = await Promise.all([
    loadPyodide({
      createPyodideModule,
      indexURL: folder,
      packageBaseUrl: folder, // its default is a CDN
      lockFileContents: { info, packages: {} } as Lockfile,
      stdLibURL: stdlibUrl,
    }),
    download(packagesUrl),
    download(vsmUrl),
  ]);
  const extractDir = python.runPython(`
import os, site
folder = site.getsitepackages()[0]
os.environ["XDG_CACHE_HOME"] = folder + "/cache"
folder`);
  for (const archive of archives) python.unpackArchive(archive, "xztar", { extractDir });
  const call = python.pyimport("bridge").call;
  self.onmessage = ({ data }: MessageEvent<Request>) => {
    try {
      post({ kind: "answer", json: call(data.method, data.json, tick) });
    } catch (error) {
      crash(error);
    }
  };
  post({ kind: "ready" });
}

start().catch(crash);
