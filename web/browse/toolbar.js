// The controls of `kheat web`: which time, which measure, and which filters.

/** @typedef {{name: string, value: string, help: string, choices: string[]}} CommandOption */

const MEASURES = [['', 'CPU time'], ['--measure=waits', 'Waits'], ['--measure=locks', 'Lock waits'],
                  ['--measure=interrupts', 'Interrupts'], ['--measure=vm-exits', 'VM exits']];
/** @type {[string, number][]} */
const LAST_LENGTHS = [['Last day', DAY], ['Last hour', 3600000], ['Last minute', 60000]];
const LIVE_LENGTH = 60000;
const LONGEST_LIVE = 16 * LIVE_LENGTH;

/**
 * The option that selects by each dimension. The daemon takes either that or a clicked name.
 * @type {Record<Dimension, string>}
 */
const OPTION_OF = {module: '--module', subsystem: '--subsystem', syscall: '--syscall', process: '--comm',
                   thread: '--pid', cpu: '--cpu', host: '--host'};

/** @param {string} word */
const dimensionOfOption = (word) => DIMENSIONS.find((each) => word.startsWith(`${OPTION_OF[each]}=`));

/** A clicked name takes the place of the filters of its own kind, so their chips go. */
function dropReplacedOptions() {
  const kept = state.options.filter((word) => {
    const dimension = state.module === 'guest' && word.startsWith('--context=') ? 'module' : dimensionOfOption(word);
    return dimension === undefined || state[dimension] === null;
  });
  if (kept.length === state.options.length) return;
  state.options = kept;
  writeAddress(false);
}

/** @param {string} word */
const choosesMeasure = (word) => /^--(measure|event|off-cpu)(=|$)/.test(word);

/**
 * Moves the span into history, and shows it. All of history needs no range.
 * @param {Span} span
 * @param {Partial<State>} changes
 */
function showRange({from, to}, changes = {}) {
  const all = overview.history ?? {from, to};
  const start = Math.round(Math.max(all.from, Math.min(from, all.to - (to - from))));
  const range = to - from >= all.to - all.from ? null : {from: start, to: Math.round(start + to - from)};
  update({...changes, range, live: 0, exact: false});
}

/**
 * About that many times the length that is shown, in whole steps.
 * @param {number} times
 */
function inSteps(times) {
  const {steps} = overview;
  const {from, to} = steps[Math.floor(steps.length / 2)];
  return Math.ceil(times * steps.length) * (to - from);
}

function zoomOut() {
  const {from, to} = timeline.whole;
  if (state.live > 0) update({live: 4 * state.live});
  else showRange({from: from - inSteps(1.5), to: to + inSteps(3) - inSteps(1.5)});
}

/** @param {number} direction 1 or -1 */
function pan(direction) {
  const {from, to} = timeline.whole;
  showRange({from: from + direction * inSteps(0.5), to: to + direction * inSteps(0.5)});
}

/** @param {string} title @param {string} help @param {boolean} enabled @param {() => void} press */
function tool(title, help, enabled, press, pressed = /** @type {boolean | null} */ (null)) {
  const element = button({title: help, ...(pressed === null ? {} : {'aria-pressed': String(pressed)})}, press, title);
  element.disabled = !enabled;
  return element;
}

/** @param {number} length */
function showLast(length) {
  // The daemon may have gone on since the timeline was fetched.
  const end = (overview.history?.to ?? 0) + (overview.recorded ? 0 : Date.now() - timelineFetchedAt);
  const to = overview.recorded ? end : Math.floor(end / 1000) * 1000;
  update({range: {from: to - length, to}, live: 0, exact: false});
}

/** What is shown stays, when Live is turned off. */
const rangeAtRest = () => (state.live > 0 && hasTimeline() ? timeline.whole : state.range);

const toggleLive = () => update(state.live > 0
  ? {live: 0, range: rangeAtRest()}
  : {live: LIVE_LENGTH, range: null, exact: false, comparing: false, before: null, after: null});

const toggleComparing = () => update(
  {comparing: !state.comparing, before: null, after: null, live: 0, exact: false, range: rangeAtRest()});

/** @param {'before' | 'after'} side */
function sideChip(side) {
  const span = state[side];
  return span && hasTimeline() &&
    chip(`${side}: ${clock(span.from)} (${duration((span.to - span.from) / 1000)})`, () => update({[side]: null}));
}

function timeControls() {
  const all = hasTimeline() ? overview.history : null;
  const isAll = state.range === null && state.live === 0;
  const grows = state.live > 0 || (hasTimeline() && !overview.recorded);
  const lengths = LAST_LENGTHS.filter(([, length]) => all !== null && length < all.to - all.from);
  return [
    make('div', {class: 'group'},
         tool('All', 'All of history', true, () => update({range: null, live: 0, exact: false}), isAll),
         ...lengths.map(([title, length]) => tool(title, '', true, () => showLast(length))),
         grows && tool('Live', 'Follow the present', true, toggleLive, state.live > 0)),
    make('div', {class: 'group'},
         tool('← Earlier', '', all !== null && timeline.whole.from > all.from, () => pan(-1)),
         tool('Zoom out', 'Show four times as long', all !== null && !isAll && state.live < LONGEST_LIVE, zoomOut),
         tool('Later →', '', all !== null && state.range !== null && timeline.whole.to < all.to, () => pan(1))),
    make('div', {class: 'group'},
         tool('Compare two spans', 'Then drag twice across the timeline', all !== null || state.comparing,
              toggleComparing, state.comparing),
         sideChip('before'), sideChip('after')),
  ];
}

class Toolbar {
  constructor() {
    /**
     * Those that have been seen in history.
     * @type {Set<string>}
     */
    this.events = new Set();
    /** @type {CommandOption[]} */
    this.options = [];
    this.time = make('div', {class: 'bar'});
    this.progress = make('span', {id: 'progress', class: 'faint', role: 'status'});
    this.measure = make('select', {id: 'measure'});
    this.kind = make('select', {id: 'filter-kind', 'aria-label': 'Filter by'});
    this.value = make('input', {id: 'filter-value', 'aria-label': 'Value of the filter', list: 'filter-values',
                                spellcheck: 'false', autocomplete: 'off'});
    this.values = make('datalist', {id: 'filter-values'});
    this.chips = make('div', {class: 'group'});
    const form = make('form', {}, make('label', {class: 'faint', for: 'filter-kind'}, 'Filter '), this.kind,
                      this.value, this.values, make('button', {type: 'submit'}, 'Add'));
    form.addEventListener('submit', (event) => {
      event.preventDefault();
      this.addFilter();
    });
    this.kind.addEventListener('change', () => this.offerValues());
    this.value.addEventListener('focus', () => this.offerValues());
    this.measure.addEventListener('change', () => this.setMeasure(this.measure.value));
    byId('toolbar').append(this.time, make('div', {class: 'bar'},
      make('label', {}, make('span', {class: 'faint'}, 'Measure'), this.measure), form, this.chips));
    byId('toolbar').hidden = false;
  }

  /** @param {CommandOption[]} options as `kheat web --help` lists them */
  offer(options) {
    const filters = options.filter(({name}) => !choosesMeasure(name));
    this.options = [...filters.filter(({value}) => value !== ''), ...filters.filter(({value}) => value === ''),
                    ...options.filter(({name}) => name === '--event')];
    this.kind.replaceChildren(...this.options.map(
      ({name, help}) => make('option', {value: name, title: help}, name.slice(2))));
    this.offerValues();
  }

  /** The option's own choices, or else the names in the data. */
  offerValues() {
    const option = this.options[this.kind.selectedIndex];
    if (option === undefined) return;
    const dimension = dimensionOfOption(`${option.name}=`);
    const isNamed = dimension !== undefined && dimension !== 'thread' && dimension !== 'cpu';
    const names = isNamed ? data?.columns[dimension].titles ?? [] : option.choices;
    this.values.replaceChildren(...[...new Set(names)].slice(0, 1000).map((value) => make('option', {value})));
    this.value.disabled = option.value === '';
    this.value.title = option.help;
    this.value.placeholder = option.value.toLowerCase().replace(/.*glob/, 'name or glob');
  }

  /** @param {string} word */
  setMeasure(word) {
    const others = state.options.filter((each) => !choosesMeasure(each));
    update({options: word === '' ? others : [word, ...others], exact: false});
  }

  addFilter() {
    const {name, value} = this.options[this.kind.selectedIndex];
    const text = this.value.value.trim();
    if (value !== '' && text === '') return;
    const word = value === '' ? name : `${name}=${text}`;
    const replaced = dimensionOfOption(word);
    this.value.value = '';
    if (choosesMeasure(word)) this.setMeasure(word);
    else update({options: [...new Set([...state.options, word])], ...(replaced ? {[replaced]: null} : {})});
  }

  drawMeasures() {
    const chosen = (state.options.find(choosesMeasure) ?? '').replace('--off-cpu', '--measure=waits');
    const measures = [...MEASURES, ...[...this.events].map((name) => [`--event=${name}`, name])];
    if (!measures.some(([word]) => word === chosen)) measures.push([chosen, chosen.replace(/^[^=]*=/, '')]);
    // An open list would close if it were made anew.
    if (measures.map(([word]) => word).join() !== [...this.measure.options].map(({value}) => value).join()) {
      this.measure.replaceChildren(...measures.map(([value, title]) => make('option', {value}, title)));
    }
    if (this.measure.value !== chosen) this.measure.value = chosen;
  }

  /** @param {string} progress @param {string} failure */
  draw(progress, failure) {
    this.progress.textContent = progress;
    this.time.replaceChildren(...timeControls(), this.progress,
                              failure && make('span', {class: 'grew', role: 'alert'}, failure));
    this.drawMeasures();
    this.chips.replaceChildren(...state.options.filter((word) => !choosesMeasure(word)).map((word) => chip(
      word.slice(2).replace('=', ' '), () => update({options: state.options.filter((each) => each !== word)}))));
  }
}
