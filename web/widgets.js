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
 * @param {[string, string][]} options each one's value and title
 * @param {string} current
 * @param {(value: string) => void} choose
 */
const choice = (options, current, choose) => make('div', {class: 'group'}, ...options.map(
  ([value, title]) => button({'aria-pressed': String(value === current)}, () => choose(value), title)));

/** @param {string} text @param {() => void} remove */
const chip = (text, remove) => button({class: 'chip', title: `Let go of ${text}`}, remove, `✕ ${text}`);

/** @param {string} text */
const strong = (text) => make('strong', {}, text);

/** @param {string} title @param {...Child} children */
const card = (title, ...children) =>
  make('section', {class: 'card'}, title !== '' && make('h2', {}, title), ...children);

/**
 * The entry after the one at `index`, or before it, round and round. From -1, the first or the last.
 * @template Entry
 * @param {Entry[]} entries
 * @param {number} index
 * @param {number} direction 1 or -1
 */
const nextOf = (entries, index, direction) =>
  entries[(Math.max(index, direction > 0 ? -1 : 0) + direction + entries.length) % entries.length];

/** @param {string} text */
const remark = (text) => make('p', {class: 'faint'}, text);

/** @param {Paint} paint */
const swatch = (paint) => make('span', {class: 'swatch', style: `background: ${paint.fill}`});

/** @param {[Paint, string][]} entries */
const legend = (entries) => make('div', {class: 'legend'},
  ...entries.map(([paint, name]) => make('span', {}, swatch(paint), name)));

/** @param {Dimension} dimension @param {number} number in that column of the report */
function chooser(dimension, number, report = data) {
  const {keys, titles} = report.columns[dimension];
  return button({class: 'link', title: `Show only ${titles[number]}`,
                 'aria-pressed': String(state[dimension] === keys[number])},
                () => toggle(dimension, keys[number]), titles[number]);
}

/** @param {number} place a function, or one line of it */
const functionLink = (place, press = () => showCallers(functionAt(place))) => button(
  {class: `link code${foundFunctions()?.[functionAt(place)] ? ' hit' : ''}`, title: titleOf(place, true)},
  press, titleOf(place));

/** @param {number} place */
const functionName = (place) => make('span', {class: 'code'}, titleOf(place).slice(0, 120));

/** @param {...Child} children */
const cell = (...children) => make('td', {}, ...children);

/** @param {number} module */
const moduleCell = (module) =>
  make('td', {title: `${moduleName(module)}: ${kindName(module)}`}, swatch(modulePaint(module)), moduleName(module));

/**
 * A figure on a bar that shows its share.
 * @param {string} text
 * @param {number} share
 */
const shareCell = (text, share) =>
  make('td', {class: 'figure share', style: `--share: ${Math.min(100, 100 * share || 0)}%`}, text);

/** @param {number} cores */
const coresCell = (cores) => shareCell(cores > 0 ? cost(cores) : '', cores / weights.now.all);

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
  (data.comparing ? ['Before', 'After', 'Change'] : [title]).map((name) => [name, 'figure']);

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
 * How many rows the reader has asked for, by the name of a long table.
 * @type {Map<string, number>}
 */
const rowsAskedFor = new Map();

/**
 * A card with a table of the first few entries, and a button that adds more.
 * @template Entry
 * @param {string} title
 * @param {Heading[]} headings
 * @param {Entry[]} entries
 * @param {number} first
 * @param {(entry: Entry) => HTMLElement} rowOf
 */
function tableCard(title, headings, entries, first, rowOf) {
  if (entries.length === 0) return card(title, remark('None.'));
  const name = `${state.view} ${title}`;
  const shown = table(headings, []);
  const body = shown.tBodies[0];
  const more = button({class: 'link faint'}, () => {
    rowsAskedFor.set(name, body.rows.length + 100);
    extend();
    if (more.hidden) body.lastElementChild?.querySelector('button')?.focus();
  });
  more.dataset.key = name;
  function extend() {
    body.append(...entries.slice(body.rows.length, rowsAskedFor.get(name) ?? first).map(rowOf));
    more.textContent = `${withCommas(entries.length - body.rows.length)} more…`;
    more.hidden = body.rows.length === entries.length;
  }
  extend();
  return card(title, shown, more);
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

/**
 * As much of a name as fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} name
 * @param {number} width
 */
function fitted(pen, name, width) {
  const text = harmless(name.slice(0, 400));
  const whole = pen.measureText(text).width;
  if (whole <= width) return text;
  let length = Math.floor(text.length * width / whole);
  while (length > 0 && pen.measureText(`${text.slice(0, length)}…`).width > width) length--;
  return length > 0 ? `${text.slice(0, length)}…` : '';
}
