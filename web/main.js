// Puts the page together, and draws it anew whenever the selection changes.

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
// Only samples have instruction addresses, so a traced measure has no code view.
if (!SAMPLED) VIEWS.delete('code');

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));

function drawHeader() {
  const {name, noun, event} = data.measure;
  const profile = SAMPLED ? 'CPU profile' : event ? name : `${noun.replace(/./, (c) => c.toUpperCase())}s`;
  const subject = comparing ? 'What changed' : profile;
  const title = data.title || (data.origin.host ? `${subject} on ${data.origin.host}` : subject);
  document.title = byId('title').textContent = harmless(title);
  const ranges = comparing
    ? [`Before: ${rangeText(data.coverages[0])}`, `After: ${rangeText(coverage)}`]
    : [`${rangeText(coverage)} (${duration((coverage.to - coverage.from) / 1000)})`];
  byId('subtitle').textContent = harmless([
    data.title && data.origin.host, ...ranges, coverage.cpus > 0 && countOf(coverage.cpus, 'CPU'),
    data.origin.kernel && `Linux ${data.origin.kernel}`, data.filters.join(' '),
  ].filter(Boolean).join('  ·  '));
}

function drawTabs() {
  byId('tabs').replaceChildren(...[...VIEWS].map(([view, {title}]) => button(
    {role: 'tab', 'aria-selected': String(view === state.view), 'aria-controls': 'view'},
    () => update({view}), title)));
}

function drawSelection() {
  const {span, module, task, cpu, subsystem, syscall} = state;
  /** @type {[keyof Chosen, string | null][]} */
  const chips = [
    ['span', span && `${clock(data.steps[span[0]].from)} to ${clock(data.steps[span[1]].to)}`],
    ['module', module === null ? null : moduleName(module)],
    ['subsystem', subsystem === null ? null : subsystems.names[subsystem]],
    ['syscall', syscall === null ? null : syscalls.names[syscall]],
    ['task', task === null ? null : taskName(task)],
    ['cpu', cpu === null ? null : `CPU ${cpu}`],
  ];
  byId('selection').replaceChildren(...chips.filter(([, text]) => text !== null).map(
    ([dimension, text]) => button({class: 'chip', title: 'Let go of this'},
                                  () => update({[dimension]: null}), `✕ ${text}`)));
}

/** @param {Partial<State>} changes */
function drawPage(changes) {
  const focused = document.activeElement instanceof HTMLElement && document.activeElement.dataset.key;
  const {scrollY} = window;
  if (Object.keys(changes).some((name) => name in NOTHING_CHOSEN)) {
    reweigh();
    drawFinding();
    drawSelection();
  }
  if (searchBox.value !== state.search) searchBox.value = state.search;
  byId('theme').textContent = isDark() ? 'Light' : 'Dark';
  if (!comparing) timeline.draw(byId('timeline'));
  drawTabs();
  byId('view').replaceChildren();
  VIEWS.get(state.view)?.draw(byId('view'));

  window.scrollTo({top: scrollY});
  for (const element of focused ? document.querySelectorAll('[data-key]') : []) {
    if (element instanceof HTMLElement && element.dataset.key === focused) {
      element.focus({preventScroll: true});
    }
  }
  if (changes.view && location.hash !== `#${state.view}`) location.replace(`#${state.view}`);
}

/** @param {KeyboardEvent} event */
function pressAnywhere(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const views = [...VIEWS.keys()];
  const onTab = /** @type {Element} */ (event.target).getAttribute('role') === 'tab';
  if (event.key === 'Escape') {
    searchBox.blur();
    update(state.search === '' ? NOTHING_CHOSEN : {search: ''});
  } else if (event.target === searchBox) {
    if (event.key === 'Enter') searchBox.blur();
  } else if (event.key === '/') {
    event.preventDefault();
    searchBox.focus();
  } else if (views[Number(event.key) - 1]) {
    update({view: views[Number(event.key) - 1]});
  } else if (onTab && ['ArrowLeft', 'ArrowRight'].includes(event.key)) {
    const step = event.key === 'ArrowRight' ? 1 : views.length - 1;
    const next = (views.indexOf(state.view) + step) % views.length;
    update({view: views[next]});
    /** @type {HTMLElement} */ (byId('tabs').children[next]).focus();
  }
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  if (state.view !== '') update({});
}

function viewInAddress() {
  const view = location.hash.slice(1);
  return VIEWS.has(view) ? view : (comparing || !SAMPLED ? 'flame' : 'summary');
}

function start() {
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  setTheme(prefersDark.matches);
  prefersDark.addEventListener('change', () => setTheme(prefersDark.matches));
  byId('theme').addEventListener('click', () => setTheme(!isDark()));
  byId('timeline').hidden = comparing;
  searchBox.addEventListener('input', () => update({search: searchBox.value}));
  document.addEventListener('keydown', pressAnywhere);
  window.addEventListener('resize', () => update({}));
  window.addEventListener('hashchange', () => {
    if (viewInAddress() !== state.view) update({view: viewInAddress()});
  });

  drawHeader();
  drawLimits();
  state.view = viewInAddress();
  stateListeners.push(drawPage);
  update(NOTHING_CHOSEN);
}

start();
