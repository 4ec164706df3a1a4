// The top-down and bottom-up tables. A branch is worked out only when it is opened.

/**
 * @typedef {{place: number, total: (side: Weights) => number, self: number,
 *   branches: () => Branch[]}} Branch
 */

const BRANCHES_AT_ONCE = 100;

/**
 * What orders branches: their cost, or in a comparison the higher of their two.
 * @param {Branch[]} branches
 */
function heaviestFirst(branches) {
  const {now, before} = weights;
  return branches
    .map((branch) => ({branch, cores: Math.max(branch.total(now), before ? branch.total(before) : 0)}))
    .filter(({cores}) => cores > 0).sort((a, b) => b.cores - a.cores).map(({branch}) => branch);
}

/** @param {number[]} nodes @returns {Branch[]} */
const downFrom = (nodes) => heaviestFirst(nodes.map((node) => ({
  place: placeOf(node),
  total: (side) => side.total[node],
  self: weights.now.self[node],
  branches: () => downFrom(childrenOf(node)),
})));

/** @template Item @param {Item[]} items @param {(item: Item) => number} keyOf */
function grouped(items, keyOf) {
  /** @type {Map<number, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups];
}

/**
 * Each path is the node where a stack ends, and the caller that the walk up has reached. The
 * running function is not split by line.
 * @param {{leaf: number, at: number}[]} paths
 * @returns {Branch[]}
 */
const upFrom = (paths) => heaviestFirst(
  grouped(paths.filter(({at}) => at !== 0),
          ({leaf, at}) => (at === leaf ? data.nodeFunctions[at] : placeOf(at))).map(([place, group]) => ({
    place,
    total: (side) => group.reduce((sum, {leaf}) => sum + side.self[leaf], 0),
    self: 0,
    branches: () => upFrom(group.map(({leaf, at}) => ({leaf, at: nodeParents[at]}))),
  })));

/** @param {(node: number) => boolean} wanted */
function nodesWhere(wanted) {
  const nodes = [];
  for (let node = 1; node < nodeCount; node++) {
    if (wanted(node)) nodes.push(node);
  }
  return nodes;
}

class TreeTable {
  /** @param {Branch[]} roots @param {boolean} down */
  constructor(roots, down) {
    this.showsSelf = down && !comparing;
    this.found = foundFunctions();
    /**
     * What each row does when it is opened.
     * @type {WeakMap<Element, () => HTMLTableRowElement[]>}
     */
    this.openers = new WeakMap();
    /** @type {WeakMap<Element, number>} */
    this.functions = new WeakMap();
    const selfHeading = this.showsSelf ? [['Self', 'figure']] : [];
    this.element = table([...figureHeadings(down ? 'Total' : 'Self'), ...selfHeading,
                          [down ? 'Function, and what it calls' : 'Function, and who calls it'],
                          ['Module', 'narrow']], this.rowsOf(roots, 1));
    this.element.setAttribute('role', 'treegrid');
    const body = this.element.tBodies[0];
    body.addEventListener('click', (event) => {
      const clicked = /** @type {Element} */ (event.target).closest('tr');
      if (clicked) this.flip(clicked);
    });
    body.addEventListener('keydown', (event) => this.press(event));
    const first = body.rows[0];
    if (first === undefined) return;
    first.tabIndex = 0;
    this.open(first);
  }

  /** @param {Element} line */
  static level(line) {
    return Number(line.getAttribute('aria-level'));
  }

  /** @param {number} level @param {Child[]} before @param {Child} name @param {Child} after */
  static line(level, before, name, after) {
    const indent = `padding-left: calc(min(${(level - 1) * 12}px, 35vw) + 8px)`;
    return make('tr', {tabindex: '-1', 'aria-level': String(level), 'aria-expanded': 'false'}, ...before,
                make('td', {style: indent}, make('span', {class: 'twisty'}, '▸'), name), after);
  }

  /** @param {Branch[]} branches @param {number} level @returns {HTMLTableRowElement[]} */
  rowsOf(branches, level) {
    const lines = branches.slice(0, BRANCHES_AT_ONCE).map((branch) => {
      const fn = functionAt(branch.place);
      const line = TreeTable.line(
        level, [...figureCells(branch.total), this.showsSelf && coresCell(branch.self)],
        make('span', {class: 'code', title: titleOf(branch.place, true)}, titleOf(branch.place)),
        moduleCell(homeOf(fn)));
      line.classList.toggle('found', this.found?.[fn] ?? false);
      this.functions.set(line, fn);
      this.openers.set(line, () => this.rowsOf(branch.branches(), level + 1));
      return line;
    });
    const rest = branches.slice(BRANCHES_AT_ONCE);
    if (rest.length === 0) return lines;
    const sum = figureCells((side) => rest.reduce((cores, branch) => cores + branch.total(side), 0));
    const more = TreeTable.line(level, [...sum, this.showsSelf && cell()],
                                `${withCommas(rest.length)} more`, cell());
    this.openers.set(more, () => this.rowsOf(rest, level + 1));
    return [...lines, more];
  }

  /** @param {Element} line @param {boolean | null} opened null: it has nothing to open */
  static mark(line, opened) {
    if (opened === null) line.removeAttribute('aria-expanded');
    else line.setAttribute('aria-expanded', String(opened));
    const twisty = /** @type {Element} */ (line.querySelector('.twisty'));
    twisty.textContent = opened === null ? '' : (opened ? '▾' : '▸');
  }

  /**
   * Opens a line, and keeps opening for as long as there is only one branch.
   * @param {Element} line
   */
  open(line) {
    const lines = this.openers.get(line)?.() ?? [];
    TreeTable.mark(line, lines.length > 0 || null);
    line.after(...lines);
    if (lines.length === 1) this.open(lines[0]);
  }

  /** @param {HTMLElement} line */
  flip(line) {
    if (line.getAttribute('aria-expanded') === 'false') {
      this.open(line);
    } else if (line.getAttribute('aria-expanded') === 'true') {
      TreeTable.mark(line, false);
      while (line.nextElementSibling &&
             TreeTable.level(line.nextElementSibling) > TreeTable.level(line)) {
        line.nextElementSibling.remove();
      }
    }
    this.focus(line);
  }

  /** @param {Element | null} line */
  focus(line) {
    if (!(line instanceof HTMLElement)) return;
    this.element.querySelector('[tabindex="0"]')?.setAttribute('tabindex', '-1');
    line.tabIndex = 0;
    line.focus();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const line = /** @type {HTMLElement} */ (event.target);
    const opened = line.getAttribute('aria-expanded');
    const fn = this.functions.get(line);
    let above = line.previousElementSibling;
    while (above && TreeTable.level(above) >= TreeTable.level(line)) {
      above = above.previousElementSibling;
    }
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowDown: () => this.focus(line.nextElementSibling),
      ArrowUp: () => this.focus(line.previousElementSibling),
      ArrowRight: () => (opened === 'false' ? this.flip(line) : this.focus(line.nextElementSibling)),
      ArrowLeft: () => (opened === 'true' ? this.flip(line) : this.focus(above)),
      Enter: () => this.flip(line),
      c: () => fn !== undefined && showCallers(fn),
    };
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }
}

/** @param {HTMLElement} into @param {Branch[]} roots @param {boolean} down */
function drawTree(into, roots, down) {
  into.append(card('', roots.length > 0 ? new TreeTable(roots, down).element : remark('None.')));
}

/**
 * A search makes the functions that it finds the roots.
 * @param {HTMLElement} into
 */
function drawTopDown(into) {
  const found = foundFunctions();
  const inside = new Uint8Array(nodeCount);
  const roots = found === null ? childrenOf(0) : nodesWhere((node) => {
    inside[node] = inside[nodeParents[node]] || Number(found[data.nodeFunctions[node]]);
    return inside[node] === 1 && inside[nodeParents[node]] === 0;
  });
  drawTree(into, downFrom(roots), true);
}

/** @param {HTMLElement} into */
function drawBottomUp(into) {
  const {now, before} = weights;
  const found = foundFunctions();
  const leaves = nodesWhere((node) => now.self[node] + (before?.self[node] ?? 0) > 0 &&
                                      (found?.[data.nodeFunctions[node]] ?? true));
  drawTree(into, upFrom(leaves.map((leaf) => ({leaf, at: leaf}))), false);
}
