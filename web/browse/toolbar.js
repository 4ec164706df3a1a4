// The controls of `kheat web`: which time, which measure, and which filters.

/** @typedef {{name: string, value: string, help: string, choices: string[]}} CommandOption */

const MEASURES = [['', 'CPU time'], ['--measure=waits', 'Waits'], ['--measure=locks', 'Lock waits'],
                  ['--measure=interrupts', 'Interrupts'], ['--measure=vm-exits', 'VM exits']];
const LIVE_LENGTH = 60000;
const LONGEST_LIVE = 3600000;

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
  if (state.live > 0 && 4 * state.live <= LONGEST_LIVE) update({live: 4 * state.live});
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

/** @param {boolean} hasTimeline */
function timeControls(hasTimeline) {
  const all = hasTimeline ? overview.history : null;
  const isAll = state.range === null && state.live === 0;
  /** @type {[string, number][]} */
  const lengths = [['Last day', DAY], ['Last hour', 3600000], ['Last minute', 60000]];
  return [
    make('div', {class: 'group'},
      tool('All', 'All of history', true, () => update({range: null, live: 0, exact: false}), isAll),
      ...lengths.filter(([, length]) => all !== null && length < all.to - all.from).map(([title, length]) => {
        // The daemon may have gone on since the timeline was fetched.
        const end = () => (overview.history?.to ?? 0) + (overview.live ? Date.now() - timelineFetchedAt : 0);
        return tool(title, '', true, () => {
          const to = Math.floor(end() / 1000) * 1000;
          update({range: {from: to - length, to}, live: 0, exact: false});
        });
      }),
      (state.live > 0 || (hasTimeline && overview.live)) && tool('Live', 'Follow the present', true, () => (state.live > 0
        ? update({live: 0, range: hasTimeline ? timeline.whole : null})
        : update({live: LIVE_LENGTH, range: null, exact: false, comparing: false, before: null, after: null})),
      state.live > 0)),
    make('div', {class: 'group'},
      tool('← Earlier', '', all !== null && timeline.whole.from > all.from, () => pan(-1)),
      tool('Zoom out', 'Show four times as long', all !== null && !isAll, zoomOut),
      tool('Later →', '', all !== null && state.range !== null && (overview.live || timeline.whole.to < all.to),
           () => pan(1))),
    make('div', {class: 'group'},
      tool('Compare two spans', 'Then drag twice across the timeline', all !== null || state.comparing,
           () => update({comparing: !state.comparing, before: null, after: null, live: 0, exact: false,
                         range: state.live > 0 ? timeline.whole : state.range}), state.comparing),
      .../** @type {const} */ (['before', 'after']).map((side) => {
        const span = state[side];
        return hasTimeline && span && chip(`${side}: ${clock(span.from)} (${duration((span.to - span.from) / 1000)})`, () => update({[side]: null}));
      })),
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
    /** @type {Record<string, Dimension>} */
    const named = {'--module': 'module', '--subsystem': 'subsystem', '--syscall': 'syscall', '--comm': 'process'};
    const names = option.choices.length > 0 ? option.choices : data?.columns[named[option.name]]?.titles ?? [];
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
    this.value.value = '';
    if (choosesMeasure(word)) this.setMeasure(word);
    else update({options: [...new Set([...state.options, word])]});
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

  /** @param {boolean} hasTimeline @param {string} progress */
  draw(hasTimeline, progress) {
    this.progress.textContent = progress;
    this.time.replaceChildren(...timeControls(hasTimeline), this.progress);
    this.drawMeasures();
    this.chips.replaceChildren(...state.options.filter((word) => !choosesMeasure(word)).map((word) => chip(
      word.slice(2).replace('=', ' '), () => update({options: state.options.filter((each) => each !== word)}))));
  }
}
