import { Download } from "lucide-preact";
import { useState } from "preact/hooks";
import { download } from "../files";
import { complain } from "../notices";
import { ask } from "../python/client";
import { useAnswer } from "../python/hooks";
import { Awaited, Code, LineLink } from "../views/parts";

export function Words({ text }: { text: string }) {
  const [asBits, setAsBits] = useState(false);
  const answer = useAnswer((abort) => ask("programs.words", { text }, abort), [text]);
  const save = () =>
    ask("programs.asm", { text }).then((asm) => download("program.asm", asm), complain);
  return (
    <Awaited answer={answer}>
      {({ rows, partial }) => (
        <>
          <div class="controls">
            <label>
              <input type="checkbox" checked={asBits} onChange={() => setAsBits(!asBits)} />
              All bits
            </label>
            <button type="button" class="quiet last" onClick={save}>
              <Download /> Download .asm
            </button>
          </div>
          <div class="grid words">
            <table>
              <thead>
                <tr>
                  <th>line</th>
                  <th>source</th>
                  <th>
                    {asBits ? "machine word" : "fields of its machine word that are not idle"}
                  </th>
                </tr>
              </thead>
              <tbody>
                {rows.map(({ line, text, word, fields }, k) => (
                  <tr key={k}>
                    <th>
                      <LineLink line={line} />
                    </th>
                    <td>
                      <Code text={text.replace(/;\s*/g, ";\n")} />
                    </td>
                    <td>
                      {asBits
                        ? word.replace(/[01]{8}/g, "$& ")
                        : fields.map(([group, values]) => (
                            <p key={group}>
                              <b>{group}</b> <span>{values.join("  ")}</span>
                            </p>
                          ))}
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
          {partial && <p class="dim">These are the first {rows.length} words.</p>}
        </>
      )}
    </Awaited>
  );
}
