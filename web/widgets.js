// The parts that views are built from.

/** @typedef {Node | string | null | false} Child */

/**
 * Strings become text nodes, which is what keeps names from being markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...Child} children
 */
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) {
    if (child) element.append(typeof child === 'string' ? harmless(child) : child);
  }
  return element;
}

/**
 * `key` lets the focus find the same button again once the page is drawn anew.
 * @param {Record<string, string>} attributes
 * @param {() => void} press
 * @param {...Child} children
 */
function button(attributes, press, ...children) {
  const element = make('button', {type: 'button', ...attributes}, ...children);
  element.dataset.key = `${element.className} ${element.textContent}`;
  element.addEventListener('click', press);
  return element;
}

/**
 * Buttons of which one is pressed.
 * @param {string[]} names
 * @param {string} current
 * @param {(name: string) => void} choose
 */
const choice = (names, current, choose) => make('div', {class: 'group'}, ...names.map(
  (name) => button({'aria-pressed': String(name === current)}, () => choose(name), name)));

/** @param {string} title @param {...Child} children */
const card = (title, ...children) =>
  make('section', {class: 'card'}, title !== '' && make('h2', {}, title), ...children);

/** @param {string} text */
const remark = (text) => make('p', {class: 'faint'}, text);

/** @param {Paint} paint */
const swatch = (paint) => make('span', {class: 'swatch', style: `background: ${paint.fill}`});

/** @param {[Paint, string][]} entries */
const legend = (entries) => make('div', {class: 'legend'},
  ...entries.map(([paint, name]) => make('span', {}, swatch(paint), name)));

/** @param {Dimension} dimension @param {number} value @param {string} name */
const chooser = (dimension, value, name) => button(
  {class: 'link', title: `Show only ${name}`, 'aria-pressed': String(state[dimension] === value)},
  () => toggle(dimension, value), name);

/** @param {number} place a function, or one line of it */
const functionLink = (place) => button({class: 'link code', title: titleOf(place, true)},
                                       () => showCallers(functionAt(place)), titleOf(place));

/** @param {...Child} children */
const cell = (...children) => make('td', {}, ...children);

/** @param {number} module */
const moduleCell = (module) =>
  make('td', {title: kindName(module)}, swatch(modulePaints[module]), moduleName(module));

/**
 * A figure on a bar that shows its share.
 * @param {string} text
 * @param {number} share
 */
const shareCell = (text, share) =>
  make('td', {class: 'figure share', style: `--share: ${Math.min(100, 100 * share || 0)}%`}, text);

/** @param {number} cores */
const coresCell = (cores) => shareCell(cores > 0 ? amount(cores) : '', cores / weights.now.all);

/**
 * The cells of one figure: itself, or in a comparison before, after and the change.
 * @param {(side: Weights) => number} cores
 */
function figureCells(cores) {
  const {now, before} = weights;
  if (before === null) return [coresCell(cores(now))];
  const change = cores(now) - cores(before);
  const mood = Math.abs(change) < 0.005 ? '' : (change > 0 ? 'grew' : 'shrank');
  return [make('td', {class: 'figure'}, amount(cores(before))),
          make('td', {class: 'figure'}, amount(cores(now))),
          make('td', {class: `figure ${mood}`}, signedAmount(change))];
}

/**
 * A column's title, and then its class if it has one: figure or narrow.
 * @typedef {string[]} Heading
 */

/**
 * The headings that go with figureCells().
 * @param {string} title
 * @returns {Heading[]}
 */
const figureHeadings = (title) =>
  (comparing ? [`${title} before`, 'After', 'Change'] : [title]).map((name) => [name, 'figure']);

/** @param {Heading[]} headings @param {HTMLElement[]} rows */
function table(headings, rows) {
  const titles = headings.map(([title, style]) => make('th', {class: style ?? ''}, title));
  const body = make('tbody');
  for (const each of rows) body.append(each);
  return make('table', {}, make('thead', {}, make('tr', {}, ...titles)), body);
}

/** @param {...Child} cells */
const row = (...cells) => make('tr', {}, ...cells);

/**
 * A table of the first few entries, with a button that adds more.
 * @template Entry
 * @param {Heading[]} headings
 * @param {Entry[]} entries
 * @param {number} first
 * @param {(entry: Entry) => HTMLElement} rowOf
 */
function longTable(headings, entries, first, rowOf) {
  if (entries.length === 0) return remark('None.');
  const shown = table(headings, []);
  const body = shown.tBodies[0];
  const more = button({class: 'link faint'}, () => extend(100));
  /** @param {number} count */
  function extend(count) {
    body.append(...entries.slice(body.rows.length, body.rows.length + count).map(rowOf));
    more.textContent = `${withCommas(entries.length - body.rows.length)} more…`;
    more.hidden = body.rows.length === entries.length;
  }
  extend(first);
  return make('div', {}, shown, more);
}

/**
 * Gives a canvas its height and the screen's own pixels, and returns it cleared.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function freshCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '12px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  return pen;
}
