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

/**
 * Nodes of one function and line are one branch, as they are when a search starts at several.
 * @param {number[]} nodes
 * @returns {Branch[]}
 */
const downFrom = (nodes, keyOf = placeOf) => heaviestFirst(grouped(nodes, keyOf).map(([place, group]) => ({
  place,
  total: (side) => group.reduce((sum, node) => sum + side.total[node], 0),
  self: group.reduce((sum, node) => sum + weights.now.self[node], 0),
  branches: () => downFrom(group.flatMap(childrenOf)),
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
    branches: () => upFrom(group.map(({leaf, at}) => ({leaf, at: data.nodeParents[at]}))),
  })));

/** @param {(node: number) => boolean} wanted */
function nodesWhere(wanted) {
  const nodes = [];
  for (let node = 1; node < data.nodeCount; node++) {
    if (wanted(node)) nodes.push(node);
  }
  return nodes;
}

/**
 * What a line of the table stands for. `id` hashes the way to it. The first root starts open, and so
 * does an only branch; state.flipped has the ids of the lines that are otherwise.
 * @typedef {{id: string, startsOpen: boolean, fn?: number, branches: () => Branch[]}} TreeLine
 */

class TreeTable {
  /** @param {Branch[]} roots @param {boolean} down */
  constructor(roots, down) {
    this.showsSelf = down && !data.comparing;
    this.found = foundFunctions();
    /** @type {WeakMap<Element, TreeLine>} */
    this.lines = new WeakMap();
    const selfHeading = this.showsSelf ? [['Self', 'figure']] : [];
    const rows = this.rowsOf(roots, 1, state.view);
    this.element = table([...figureHeadings(down ? 'Total' : 'Self'), ...selfHeading,
                          [down ? 'Function, and what it calls' : 'Function, and who calls it'],
                          ['Module', 'narrow']], rows);
    this.element.setAttribute('role', 'treegrid');
    const body = this.element.tBodies[0];
    body.addEventListener('click', (event) => {
      const clicked = /** @type {Element} */ (event.target).closest('tr');
      if (clicked) this.flip(clicked);
    });
    body.addEventListener('keydown', (event) => this.press(event));
    body.addEventListener('focusin', (event) => {
      body.querySelector('[tabindex="0"]')?.setAttribute('tabindex', '-1');
      /** @type {HTMLElement} */ (event.target).tabIndex = 0;
    });
    rows[0].tabIndex = 0;
    rows[0].dataset.home = '';
    this.openChosen(rows);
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

  /** @param {Branch[]} branches @param {number} level @param {string} parent its id */
  rowsOf(branches, level, parent) {
    /** @param {HTMLTableRowElement} element @param {TreeLine} line */
    const known = (element, line) => {
      this.lines.set(element, line);
      element.dataset.key = line.id;
      return element;
    };
    const rows = branches.slice(0, BRANCHES_AT_ONCE).map((branch, i) => {
      const fn = functionAt(branch.place);
      const element = TreeTable.line(
        level, [...figureCells(branch.total), this.showsSelf && coresCell(branch.self)],
        make('span', {class: 'code', title: titleOf(branch.place, true)}, titleOf(branch.place)),
        moduleCell(homeOf(fn)));
      element.classList.toggle('hit', this.found?.[fn] ?? false);
      return known(element, {id: shortHash(parent + keyOfPlace(branch.place)), fn, branches: branch.branches,
                             startsOpen: level === 1 ? i === 0 : branches.length === 1});
    });
    const rest = branches.slice(BRANCHES_AT_ONCE);
    if (rest.length === 0) return rows;
    const sum = figureCells((side) => rest.reduce((cores, branch) => cores + branch.total(side), 0));
    const more = TreeTable.line(level, [...sum, this.showsSelf && cell()],
                                `${withCommas(rest.length)} more`, cell());
    return [...rows, known(more, {id: shortHash(parent), startsOpen: false, branches: () => rest})];
  }

  /** @param {Element} line @param {boolean | null} opened null: it has nothing to open */
  static mark(line, opened) {
    if (opened === null) line.removeAttribute('aria-expanded');
    else line.setAttribute('aria-expanded', String(opened));
    const twisty = /** @type {Element} */ (line.querySelector('.twisty'));
    twisty.textContent = opened === null ? '' : (opened ? '▾' : '▸');
  }

  /**
   * Opens those of the rows that are to be open, and the same below them.
   * @param {Element[]} rows
   */
  openChosen(rows) {
    for (const pending = [...rows]; pending.length > 0;) {
      const element = /** @type {Element} */ (pending.pop());
      const line = this.lines.get(element);
      if (line === undefined || line.startsOpen === state.flipped.includes(line.id)) continue;
      const below = this.rowsOf(line.branches(), TreeTable.level(element) + 1, line.id);
      TreeTable.mark(element, below.length > 0 || null);
      element.after(...below);
      pending.push(...below);
    }
  }

  /** @param {HTMLElement} element */
  flip(element) {
    const opened = element.getAttribute('aria-expanded');
    const id = this.lines.get(element)?.id ?? '';
    this.focus(element);
    if (opened === null) return;
    state.flipped = state.flipped.includes(id) ? state.flipped.filter((each) => each !== id)
                                               : [...state.flipped, id];
    writeAddress(false);
    if (opened === 'false') {
      this.openChosen([element]);
      return;
    }
    TreeTable.mark(element, false);
    while (element.nextElementSibling &&
           TreeTable.level(element.nextElementSibling) > TreeTable.level(element)) {
      element.nextElementSibling.remove();
    }
  }

  /** @param {Element | null} line */
  focus(line) {
    if (line instanceof HTMLElement) line.focus();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const line = /** @type {HTMLElement} */ (event.target);
    const opened = line.getAttribute('aria-expanded');
    const fn = this.lines.get(line)?.fn;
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
  drawTree(into, found === null ? downFrom(childrenOf(0))
                                : downFrom(outermostHits(found, 0), (node) => data.nodeFunctions[node]), true);
}

/** @param {HTMLElement} into */
function drawBottomUp(into) {
  const {now, before} = weights;
  const found = foundFunctions();
  const leaves = nodesWhere((node) => now.self[node] + (before?.self[node] ?? 0) > 0 &&
                                      (found?.[data.nodeFunctions[node]] ?? true));
  drawTree(into, upFrom(leaves.map((leaf) => ({leaf, at: leaf}))), false);
}
