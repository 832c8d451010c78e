// The server's messages name the flags of the command line. In a form, they name its fields instead.
// A field stands for the flag of its own name, or for the one in its `data-flag`.

// A flag, with the word before it, and in backticks with a value. Or else a quoted command, which stays as it is.
const FLAG = /(?:\b(add|with|as) )?(?:`--([a-z-]+) (\w+)`|--([a-z-]+))|`[^`]*`/g;
const WORDS = { add: "choose ", with: "under " };

export function namingFields(form, message) {
  return message.replace(FLAG, (found, word, flagWithValue, value, flag = flagWithValue) => {
    const field = flag && form.querySelector(`[data-flag="${flag}"], [name="${flag.replaceAll("-", "_")}"]`);
    const label = field?.closest("label")?.querySelector("span").firstChild.data.trim();
    if (!label) return found;
    if (word === "as") return word; // "write it as --with claude,codex"
    return `${WORDS[word] ?? ""}“${label}${value ? `: ${value}` : ""}”`;
  });
}
