import { defineConfig } from "vite";
import { VitePWA } from "vite-plugin-pwa";

// Pyodide looks for its WebAssembly by name, so there the hash goes into the folder.
const assetFileNames = ({ names }: { names: string[] }) =>
  names[0]?.endsWith(".wasm") ? "assets/[hash]/[name][extname]" : "assets/[name]-[hash][extname]";

export default defineConfig({
  base: "./", // so that any folder of any server will do
  worker: { format: "es", rolldownOptions: { output: { assetFileNames } } },
  server: { fs: { allow: [".."] } }, // for docs/
  build: { assetsInlineLimit: 0, chunkSizeWarningLimit: 700 },
  assetsInclude: ["**/*.zip", "**/*.xz", "**/*.testcase"],
  plugins: [
    VitePWA({
      injectRegister: false,
      manifest: false,
      workbox: {
        globPatterns: ["**/*"],
        maximumFileSizeToCacheInBytes: 16 << 20,
        navigateFallback: null,
        clientsClaim: true,
      },
    }),
  ],
});
