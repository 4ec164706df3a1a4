// What the reader has chosen. Every view is a function of this and of the data. It goes by names and
// times, never by the data's numbers, so it holds across a reload and when other data comes.

/**
 * `span` is a part of an offline report's timeline, and each dimension has a key of its column.
 * @typedef {{span: Span | null} & Record<Dimension, string | null>} Chosen
 *
 * `focus` is the key of the function whose callers or code are shown. `zoom` is the flame graph's
 * path, and `flipped` the branches of trees that were opened or closed, in shortHash()es. `side`
 * gives the widths of a comparison's flames.
 * @typedef {{view: string, search: string, focus: string | null, zoom: string, flipped: string[],
 *   side: string, lanes: string, moreLanes: number}} Shown
 *
 * Only for `kheat web`. Without a `range` or the length of a `live` one, all history is shown. While
 * `comparing`, drags give `before` and `after`. `options` are words of a command line.
 * @typedef {{range: Span | null, live: number, comparing: boolean, before: Span | null,
 *   after: Span | null, options: string[], exact: boolean}} Asked
 *
 * @typedef {Chosen & Shown & Asked} State
 */

/** @type {Chosen} */
const NOTHING_CHOSEN = {span: null, module: null, subsystem: null, syscall: null, process: null,
                        thread: null, cpu: null, host: null};

/** @type {State} */
const FIRST_STATE = {
  ...NOTHING_CHOSEN,
  view: '', search: '', focus: null, zoom: '', flipped: [], side: 'after', lanes: 'module', moreLanes: 0,
  range: null, live: 0, comparing: false, before: null, after: null, options: [], exact: false,
};

/** @type {State} */
const state = {...FIRST_STATE};

/**
 * Where the data comes from: the report's own file, or `kheat web`.
 * @typedef {object} Source
 * @property {() => void} follow draws the page for the state, and gets any data that it lacks
 * @property {(span: Span, changes: Partial<State>) => void} goTo shows only that time
 * @property {(span: Span, click: boolean) => void} drag
 * @property {() => string} dragHint
 * @property {() => [string, Span][]} spans those to set off on the timeline, with their titles
 * @property {(dimension: Dimension) => boolean} hasLanes
 * @property {(fn?: number) => boolean} hasCode without a function: whether any may have
 * @property {(fn: number) => Listing | string} listingOf or else what to say in its place
 */

/** @type {Source} */
let source;

/**
 * @param {Partial<State>} changes
 * @param {boolean} isStep whether Back undoes it
 */
function update(changes, isStep = true) {
  Object.assign(state, changes);
  writeAddress(isStep);
  source.follow();
}

/**
 * Chooses a module, a process or the like, or lets go of the one that is chosen.
 * @param {Dimension} dimension
 * @param {string} key
 */
const toggle = (dimension, key) => update({[dimension]: state[dimension] === key ? null : key});

/** @param {number} fn */
const showCallers = (fn) => update({view: 'callers', focus: keyOfPlace(fn), search: ''});
