// A draft in a link: `#/link/1/` and its JSON, deflated, in URL-safe base64.
import { deflateSync, inflateSync, strFromU8, strToU8 } from "fflate";
import * as v from "valibot";
import { Draft, FORMAT } from "./records";

const MOST_BYTES = 1 << 20; // of the JSON: a short link must not unpack into gigabytes

export const toBase64 = (bytes: Uint8Array) => btoa(strFromU8(bytes, true));

export function linkTo(draft: Draft) {
  const json = strToU8(JSON.stringify(draft));
  if (json.length > MOST_BYTES)
    throw new Error("This program is too long for a link. Download it.");
  const packed = toBase64(deflateSync(json)).replaceAll("+", "-").replaceAll("/", "_");
  return new URL(`#/link/${FORMAT}/${packed.replaceAll("=", "")}`, location.href).href;
}

/** From what follows `link/`. */
export function draftIn(link: string): Draft {
  const [format, packed = ""] = link.split("/");
  if (Number(format) > FORMAT) throw new Error("This link was made by a newer playground.");
  try {
    const bytes = strToU8(atob(packed.replaceAll("-", "+").replaceAll("_", "/")), true);
    const json = strFromU8(inflateSync(bytes, { out: new Uint8Array(MOST_BYTES) }));
    return v.parse(Draft, JSON.parse(json));
  } catch {
    throw new Error("This link is damaged or cut short.");
  }
}
