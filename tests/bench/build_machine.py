"""What a build machine runs: large programs, with inputs for them."""

import os

RUST = """
use std::collections::{BTreeMap, HashMap};
fn work<const N: usize>() -> usize {
    let sorted: BTreeMap<[u8; N], String> = (0..9).map(|i| ([i; N], i.to_string())).collect();
    let hashed: HashMap<_, _> = sorted.into_iter().collect();
    format!("{hashed:?}").len()
}
fn main() { println!("{}", %s); }
""" % " + ".join(f"work::<{size}>()" for size in range(1, 9))

CPP = '#include <regex>\nbool f(const char* s) { return std::regex_search(s, std::regex("a+")); }\n'

SCRIPT = """
for (let round = 0; round < 25; round++) {
  const items = Array.from({length: 20000}, (_, i) => ({key: String(i * 7919 % 10007), round}));
  JSON.parse(JSON.stringify(items)).sort((a, b) => a.key < b.key ? -1 : 1);
}
"""

PAGE = f"""<body><script>{SCRIPT}
for (let row = 0; row < 1500; row++) {{
  document.body.appendChild(document.createElement("p")).textContent = "row " + row;
  document.body.offsetHeight;
}}
</script>"""


def large_programs(folder):
    """Each runs for a few seconds, and ends."""
    for name, text in ("input.rs", RUST), ("regex.cpp", CPP), ("input.js", SCRIPT * 2), ("page.html", PAGE):
        (folder / name).write_text(text)
    return {
        "rustc": ["rustc", "-O", "-Ccodegen-units=1", "-o", folder / "rust", folder / "input.rs"],
        "clang++": ["clang++", "-O2", "-c", "-o", os.devnull, folder / "regex.cpp"],
        "g++": ["g++", "-O2", "-c", "-o", os.devnull, folder / "regex.cpp"],
        "node": ["node", folder / "input.js"],
        "chromium": ["sh", "-c", 'exec chromium "$@" --user-data-dir="$(mktemp -d -p "$0")"', folder,
                     "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run",
                     "--disable-background-networking", "--disable-component-update", "--disable-sync",
                     "--host-resolver-rules=MAP * ~NOTFOUND",
                     f"--screenshot={folder}/page.png", f"file://{folder}/page.html"],
    }
