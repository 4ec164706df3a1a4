// Puts the page together, and draws it anew whenever the state or the data changes.

const timeline = new Timeline();
const flameGraph = new FlameGraph();

/**
 * By the name that the address takes after #.
 * @type {Map<string, {title: string, draw: (into: HTMLElement) => void}>}
 */
const VIEWS = new Map([
  ['summary', {title: 'Summary', draw: drawSummary}],
  ['flame', {title: 'Flame graph', draw: (into) => flameGraph.draw(into)}],
  ['top-down', {title: 'Top-down', draw: drawTopDown}],
  ['bottom-up', {title: 'Bottom-up', draw: drawBottomUp}],
  ['callers', {title: 'Callers and callees', draw: drawCallers}],
  ['code', {title: 'Code', draw: drawCode}],
]);

const viewNames = () => [...VIEWS.keys()].filter((view) => view !== 'code' || source.hasCode());

/** The state's view, or else the one that this data opens on. */
function shownView() {
  if (viewNames().includes(state.view)) return state.view;
  return data.comparing || !(data.sampled || data.tables.length > 0) ? 'flame' : 'summary';
}

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));

/** @param {Profile} report */
function drawHeader({title, measure: {name, noun, event}, sampled, comparing, coverage, coverages, origin, filters}) {
  const profile = sampled ? 'CPU profile' : event ? name : `${noun.replace(/./, (c) => c.toUpperCase())}s`;
  const subject = comparing ? 'What changed' : profile;
  const [firstHosts, hosts] = [coverages[0].hosts, coverage.hosts || origin.host];
  const where = firstHosts && firstHosts !== hosts ? ` from ${firstHosts} to ${hosts}` : hosts && ` on ${hosts}`;
  document.title = byId('title').textContent = harmless(title || subject + (where ?? ''));
  // The daemon answers for the part of a range that history has, which may be none.
  const range = coverage.to > coverage.from ? coverage : state.range ?? coverage;
  const ranges = comparing
    ? [`Before: ${rangeText(coverages[0])}`, `After: ${rangeText(coverage)}`]
    : [range.to > range.from && `${rangeText(range)} (${duration((range.to - range.from) / 1000)})`];
  byId('subtitle').textContent = harmless([
    title && hosts, ...ranges, coverage.cpus > 0 && countOf(coverage.cpus, 'CPU'),
    origin.kernel && `Linux ${origin.kernel}`, byId('toolbar').hidden && filters.join(' '),
  ].filter(Boolean).join('  ·  '));
}

/** @param {Dimension} dimension @param {string} key */
function titleOfChosen(dimension, key) {
  const {keys, titles} = [data, overview].map((report) => report?.columns[dimension])
    .find((column) => column?.keys.includes(key)) ?? {keys: [key], titles: [`${dimension} ${key}`]};
  return titles[keys.indexOf(key)];
}

function drawSelection() {
  const {span} = state;
  byId('selection').replaceChildren(
    span ? chip(`${clock(span.from)} to ${clock(span.to)}`, () => update({span: null})) : '',
    ...DIMENSIONS.map((dimension) => {
      const key = state[dimension];
      return key === null ? '' : chip(titleOfChosen(dimension, key), () => update({[dimension]: null}));
    }));
  if (searchBox.value !== state.search) searchBox.value = state.search;
}

/** The data and the selection that `weights` is for. */
let weighed = {of: /** @type {Profile | null} */ (null), chosen: ''};

/** Everything that is made from `data`. */
function drawProfile() {
  const chosen = JSON.stringify([state.span, ...DIMENSIONS.map((each) => leftToApply(data)[each])]);
  if (weighed.of !== data || weighed.chosen !== chosen) {
    weighed = {of: data, chosen};
    reweigh();
    drawFinding();
    drawLimits();
  }
  document.body.classList.toggle('comparing', data.comparing);
  byId('tabs').replaceChildren(...viewNames().map((view) => button(
    {role: 'tab', 'aria-selected': String(view === shownView()), 'aria-controls': 'view'},
    () => update({view}), VIEWS.get(view)?.title ?? '')));
  // While the view is empty the page must not get shorter, or it would scroll.
  byId('view').style.minHeight = `${byId('view').offsetHeight}px`;
  byId('view').replaceChildren();
  VIEWS.get(shownView())?.draw(byId('view'));
  byId('view').style.minHeight = '';
}

function drawTimeline() {
  byId('timeline').hidden = false;
  timeline.draw(byId('timeline'));
}

/**
 * The focus goes back to the element that had it. If that is gone, it goes to the heart of the view,
 * and never drops to the page.
 * @param {() => void} draw
 */
function keepingFocus(draw) {
  const before = document.activeElement;
  const area = before?.closest('section[id], #tabs') ?? document;
  draw();
  if (!(before instanceof HTMLElement) || before === document.activeElement) return;
  const again = [...area.querySelectorAll('[data-key]')].find(
    (each) => each.getAttribute('data-key') === before.dataset.key && !each.matches(':disabled'));
  const next = again ?? document.querySelector('#view [data-home]') ??
               document.querySelector('#tabs [aria-selected=true]');
  if (next instanceof HTMLElement) next.focus({preventScroll: true});
}

/** @param {number} direction 1 or -1 */
function goToHit(direction) {
  if (flameGraph.canvas.isConnected) {
    flameGraph.goToHit(direction);
    return;
  }
  const hits = /** @type {HTMLElement[]} */ ([...document.querySelectorAll('#view .hit')]);
  nextOf(hits, hits.findIndex((hit) => hit === document.activeElement), direction)?.focus();
}

/** @param {KeyboardEvent} event */
function pressAnywhere(event) {
  const {key, target} = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  const tabs = /** @type {HTMLElement[]} */ ([...byId('tabs').children]);
  const leaveSearch = () => tabs.find((tab) => tab.matches('[aria-selected=true]'))?.focus();
  if (target === searchBox && key === 'Enter') {
    event.preventDefault();
    leaveSearch();
    goToHit(1);
  } else if (target.matches('input, select') && (key !== 'Escape' || target !== searchBox)) {
    // The key is the field's own.
  } else if (key === 'Escape') {
    if (target === searchBox) leaveSearch();
    update(state.search === '' ? NOTHING_CHOSEN : {search: ''});
  } else if (key === '/') {
    event.preventDefault();
    searchBox.focus();
  } else if (key === 'n' || key === 'N') {
    goToHit(key === 'n' ? 1 : -1);
  } else if (tabs[Number(key) - 1]) {
    tabs[Number(key) - 1].click();
  } else if (tabs.includes(target) && ['ArrowLeft', 'ArrowRight'].includes(key)) {
    const next = nextOf(tabs, tabs.indexOf(target), key === 'ArrowRight' ? 1 : -1);
    next.focus();
    next.click();
  }
}

/** Tables follow the window and the theme by themselves, so they keep what is open in them. */
function repaintCanvases() {
  if (timeline.canvas.isConnected) timeline.paint();
  if (!flameGraph.canvas.isConnected) return;
  flameGraph.layOut();
  flameGraph.paint();
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  byId('theme').textContent = dark ? 'Light' : 'Dark';
  repaintCanvases();
}

/** @param {Source} from */
function startPage(from) {
  source = from;
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  setTheme(prefersDark.matches);
  prefersDark.addEventListener('change', () => setTheme(prefersDark.matches));
  byId('theme').addEventListener('click', () => setTheme(!isDark()));
  // One search is one step back, however many keys it took.
  searchBox.addEventListener('input', () => update({search: searchBox.value}, state.search === ''));
  document.addEventListener('keydown', pressAnywhere);
  window.addEventListener('resize', repaintCanvases);
  const followAddress = () => {
    readAddress();
    source.follow();
  };
  window.addEventListener('popstate', followAddress);
  followAddress();
}
