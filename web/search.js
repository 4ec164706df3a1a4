// Which functions a search finds.

/**
 * Text comes first: a part of a function's name, a script's file, or the whole name of a module or
 * built-in. Only what finds nothing that way is a regular expression, since names such as [unknown]
 * would match nearly everything as one.
 * @param {string} search
 */
function functionsFoundBy(search) {
  const wanted = search.toLowerCase();
  /** @param {string} name */
  const holdsText = (name) => name.toLowerCase().includes(wanted);
  const named = data.columns.module.titles.map((name, module) => module > 0 && name.toLowerCase() === wanted);
  const found = data.functionNames.map((name, fn) => fn > 0 && (
    holdsText(name) || (name !== '[truncated]' && (named[data.functionModules[fn]] || named[homeOf(fn)])) ||
    (fn in data.scripts && wanted.includes('.') && holdsText(data.scripts[fn].file))));
  if (found.includes(true) || /^\[[\w ]{4,}\]$/.test(search)) return found;
  try {
    const pattern = new RegExp(search, 'i');
    return data.functionNames.map((name, fn) => fn > 0 && pattern.test(name));
  } catch {
    // It is only text, then, such as "operator(".
    return found;
  }
}

/** @type {{search: string, within: Profile | null, found: boolean[]}} */
let lastSearch = {search: '', within: null, found: []};

/** By function. Null without a search. */
function foundFunctions() {
  const search = state.search.trim();
  if (search === '') return null;
  if (lastSearch.search !== search || lastSearch.within !== data) {
    lastSearch = {search, within: data, found: functionsFoundBy(search)};
  }
  return lastSearch.found;
}

/**
 * The nodes at or below `top` where a search finds the first function on the stack. If it finds a
 * caller of `top`, that is `top` itself.
 * @param {boolean[]} found
 * @param {number} top
 */
function outermostHits(found, top) {
  for (let node = top; node !== 0; node = data.nodeParents[node]) {
    if (found[data.nodeFunctions[node]]) return [top];
  }
  const hits = [];
  for (const pending = [top]; pending.length > 0;) {
    for (const node of childrenOf(pending.pop() ?? 0)) {
      if (found[data.nodeFunctions[node]]) hits.push(node);
      else pending.push(node);
    }
  }
  return hits;
}
