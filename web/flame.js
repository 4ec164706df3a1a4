// The flame graph, with the roots on top. Only frames wide enough to see are laid out, so the cost
// of drawing follows the screen's width and not the profile's size.

/** @typedef {{node: number, x: number, width: number, depth: number}} Box */

const FRAME_HEIGHT = 19;
const NARROWEST_FRAME = 0.7;

/**
 * From a root down to the node.
 * @param {number} node
 */
function pathTo(node) {
  const path = [];
  for (let at = node; at !== 0; at = data.nodeParents[at]) path.unshift(at);
  return path;
}

/** @param {number} node */
const frameHash = (node) => shortHash(keyOfPlace(placeOf(node)));

/** @param {number} node */
const hashedPathTo = (node) => pathTo(node).map(frameHash).join('');

class FlameGraph {
  constructor() {
    /** The node that state.zoom leads to. */
    this.zoomed = 0;
    /**
     * The way to the cursor, by which it is found again when other data has come.
     * @type {string | null}
     */
    this.cursorPath = null;
    /** @type {Box[]} */
    this.boxes = [];
    /** The node under the pointer or the keyboard. */
    this.cursor = -1;
    /** @type {boolean[] | null} */
    this.found = null;
    this.detail = make('p', {class: 'detail flame-detail', 'aria-live': 'polite'});
    this.canvas = make('canvas', {
      class: 'flame', tabindex: '0', role: 'application', 'data-key': 'flame', 'data-home': '',
      'aria-label': 'Flame graph. The arrows move, Enter zooms, C shows callers, Esc zooms out.',
    });
    this.canvas.addEventListener('pointermove', (event) => this.point(this.nodeAt(event)));
    this.canvas.addEventListener('pointerleave', () => this.point(-1));
    this.canvas.addEventListener('click', (event) => this.zoom(this.nodeAt(event)));
    this.canvas.addEventListener('keydown', (event) => this.press(event));
  }

  get shown() {
    return state.side === 'before' && weights.before ? weights.before : weights.now;
  }

  /** @param {MouseEvent} event */
  nodeAt({offsetX, offsetY}) {
    const depth = Math.floor(offsetY / FRAME_HEIGHT);
    return this.boxes.find(
      (box) => box.depth === depth && box.x <= offsetX && offsetX < box.x + box.width)?.node ?? -1;
  }

  /** @param {number} node */
  zoom(node) {
    if (node >= 0) update({zoom: hashedPathTo(node)});
  }

  /**
   * As far along a hashed path as this data goes.
   * @param {string} path
   */
  nodeAlong(path) {
    const {total} = this.shown;
    let node = 0;
    for (const hash of hashesIn(path)) {
      const child = childrenOf(node).find((each) => total[each] > 0 && frameHash(each) === hash);
      if (child === undefined) break;
      node = child;
    }
    return node;
  }

  /**
   * Moves to the search's next hit, the widest first. If none is wide enough to be drawn, it zooms.
   * @param {number} direction 1 or -1
   */
  goToHit(direction) {
    const {found, shown: {total}} = this;
    if (found === null || total[0] === 0) return;
    const hits = this.boxes.filter(({node}) => found[data.nodeFunctions[node]])
      .sort((a, b) => b.width - a.width);
    if (hits.length === 0) {
      const [node] = outermostHits(found, this.zoomed).sort((a, b) => total[b] - total[a]);
      if (!(total[node] > 0)) return;
      this.zoom(node);
      this.goToHit(direction);
      return;
    }
    const {node, depth} = nextOf(hits, hits.findIndex((box) => box.node === this.cursor), direction);
    this.point(node);
    this.canvas.focus({preventScroll: true});
    const y = this.canvas.getBoundingClientRect().top + depth * FRAME_HEIGHT;
    if (y < 60 || y > innerHeight - 60) scrollBy(0, y - innerHeight / 2);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const at = this.boxes.find((box) => box.node === this.cursor) ?? this.boxes[0];
    if (at === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    const level = this.boxes.filter((box) => box.depth === at.depth).sort((a, b) => a.x - b.x);
    const below = this.boxes.filter((box) => box.node > 0 && data.nodeParents[box.node] === at.node);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.point((level[level.indexOf(at) - 1] ?? at).node),
      ArrowRight: () => this.point((level[level.indexOf(at) + 1] ?? at).node),
      ArrowUp: () => this.point(data.nodeParents[at.node]),
      ArrowDown: () => this.point((below.sort((a, b) => b.width - a.width)[0] ?? at).node),
      Enter: () => this.zoom(at.node),
      c: () => at.node > 0 && showCallers(data.nodeFunctions[at.node]),
    };
    if (this.zoomed !== 0) actions.Escape = () => this.zoom(0);
    if (!(event.key in actions)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  }

  /** @param {number} node */
  point(node) {
    if (node === this.cursor) return;
    this.cursor = node;
    this.cursorPath = node < 0 ? null : hashedPathTo(node);
    this.paint();
  }

  describe() {
    const node = this.cursor < 0 && this.zoomed !== 0 ? this.zoomed : this.cursor;
    if (node < 0) return [make('span', {class: 'faint'}, 'Click a frame to zoom. Callers are on top.')];
    const {now, before} = weights;
    const fn = data.nodeFunctions[node];
    const figures = before
      ? `from ${amount(before.total[node])} to ${amount(now.total[node])}${ofWhole()} ` +
        `(${signedAmount(now.total[node] - before.total[node])})`
      : `${cost(now.total[node])}${ofWhole()}, self ${cost(now.self[node])}, ` +
        occurrences(now.nodeSamples[node], now.nodeQueued[node]);
    return [node === 0 ? strong('all') : functionName(placeOf(node)),
            make('span', {class: 'faint'}, node > 0 && ` in ${data.scripts[fn]?.file || moduleName(homeOf(fn))}`),
            `: ${figures}`];
  }

  layOut() {
    const {total} = this.shown;
    const width = this.canvas.clientWidth;
    const path = pathTo(this.zoomed);
    this.boxes = [0, ...path].map((node, depth) => ({node, x: 0, width, depth}));
    const scale = width / total[this.zoomed];
    /** @param {number} node */
    const nameOf = (node) => data.functionNames[data.nodeFunctions[node]];
    for (let next = path.length; next < this.boxes.length; next++) {
      let {x} = this.boxes[next];
      const depth = this.boxes[next].depth + 1;
      const children = childrenOf(this.boxes[next].node)
        .filter((child) => total[child] * scale >= NARROWEST_FRAME)
        .sort((a, b) => total[b] - total[a] || (nameOf(a) < nameOf(b) ? -1 : 1));
      for (const node of children) {
        this.boxes.push({node, x, width: total[node] * scale, depth});
        x += total[node] * scale;
      }
    }
  }

  /** @param {number} node */
  paintOf(node) {
    const {now, before} = weights;
    if (before === null) return modulePaint(homeOf(data.nodeFunctions[node]));
    const [was, is] = [before.total[node], now.total[node]];
    // A frame of a few samples doubles by chance, so small ones stay pale.
    const floor = 8 * Math.max(now.grain || 0, before.grain || 0);
    return changePaint((is - was) / Math.max(was, is, floor));
  }

  /** @param {number} node */
  label(node) {
    const fn = data.nodeFunctions[node];
    const name = node === 0 ? 'all' : titleOf(placeOf(node));
    const title = isFolded(fn) ? `${moduleName(homeOf(fn))} ${name}` : name;
    return showsDurations() ? `${title}  ${cost(this.shown.total[node])}` : title;
  }

  paint() {
    const depth = this.boxes[this.boxes.length - 1].depth + 1;
    const pen = freshCanvas(this.canvas, depth * FRAME_HEIGHT);
    const ink = themeColour('ink');
    const faded = {fill: themeColour('wash'), ink: themeColour('faint')};
    for (const {node, x, width, depth: level} of this.boxes) {
      const fn = data.nodeFunctions[node];
      const paint = node === 0 || (this.found && !this.found[fn]) ? faded : this.paintOf(node);
      const y = level * FRAME_HEIGHT;
      pen.fillStyle = paint.fill;
      pen.fillRect(x, y, width > 2 ? width - 1 : width, FRAME_HEIGHT - 1);
      if (width < 26) continue;
      pen.fillStyle = paint.ink;
      pen.fillText(fitted(pen, this.label(node), width - 8), x + 4, y + FRAME_HEIGHT / 2);
    }
    const at = this.boxes.find((box) => box.node === this.cursor);
    if (at) {
      pen.strokeStyle = ink;
      pen.lineWidth = 2;
      pen.strokeRect(at.x + 1, at.depth * FRAME_HEIGHT + 1, at.width - 2, FRAME_HEIGHT - 3);
    }
    this.detail.replaceChildren(make('span', {}, ...this.describe()));
  }

  matches() {
    const {shown: {total}, found, zoomed} = this;
    if (found === null) return null;
    const cores = outermostHits(found, zoomed).reduce((sum, node) => sum + total[node], 0);
    return make('span', {id: 'matched'},
                `Found in ${percent(cores / total[zoomed] || 0)} of this graph (${cost(cores)}${ofWhole()})`);
  }

  controls() {
    const fn = data.nodeFunctions[this.zoomed];
    return make('div', {class: 'bar'},
      data.comparing && choice([['before', 'Before'], ['after', 'After']], state.side, (side) => update({side})),
      this.zoomed !== 0 && make('div', {class: 'group'}, button({}, () => this.zoom(0), 'Whole graph'),
                                button({}, () => showCallers(fn), 'Callers and callees')),
      this.matches(),
      legend(data.comparing
        ? [[changePaint(1), 'grew'], [changePaint(0), 'the same'], [changePaint(-1), 'shrank']]
        : legendEntries(data)));
  }

  /** @param {HTMLElement} into */
  draw(into) {
    this.cursor = this.cursorPath === null ? -1 : this.nodeAlong(this.cursorPath);
    this.zoomed = this.nodeAlong(state.zoom);
    this.found = foundFunctions();
    if (this.shown.all === 0) {
      into.append(card('', this.controls(), remark('There is nothing to draw.')));
      return;
    }
    into.append(card('', this.controls(), this.detail, this.canvas));
    this.layOut();
    this.paint();
  }
}
