import { python } from "@codemirror/lang-python";
import { HighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { tags } from "@lezer/highlight";

const style = HighlightStyle.define([
  { tag: tags.comment, class: "vsm-comment" },
  { tag: tags.keyword, class: "vsm-mnemonic" },
  { tag: [tags.number, tags.bool, tags.null], class: "vsm-literal" },
  { tag: tags.string, class: "vsm-lm0" },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName)], class: "vsm-lm1" },
]);

export default [python(), indentUnit.of("    "), syntaxHighlighting(style)];
