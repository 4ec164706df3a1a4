// The page of `kheat web`. The daemon applies the range, the filters and the selection: first for the
// timeline, which is quick, and then for the views.

// Live, the page rests this many times as long as the last refresh took, so it costs the host at most a
// fifth of a CPU.
const LIVE_REST = 4;
const LEAST_LIVE_REST = 1000;

// In milliseconds.
const AROUND_A_MOMENT = 60000;
const SECONDS_ARE_KEPT = 3600000;

const controls = new Toolbar();
const fetched = {timeline: new Fetched(), profile: new Fetched(), code: new Fetched()};

let timelineFetchedAt = 0;
/**
 * The newest listing, and what it is of, but for its time.
 * @type {{subject: string, listing: Listing} | null}
 */
let annotated = null;
/** While live: when the refresh under way began, and the timer of the next. */
const live = {began: 0, timer: 0, refreshing: false};
let saving = false;
let saveFailure = '';

const hasTimeline = () => overview !== undefined && fetched.timeline.failure === '';
const hasProfile = () => hasTimeline() && data !== undefined && fetched.profile.failure === '';

function fetchMissing() {
  if (timelinePath() !== fetched.timeline.path) {
    fetched.code.forget();
    if (fetched.profile.pending) fetched.profile.forget();
    live.began = performance.now();
    saveFailure = '';
  }
  const applied = appliedToLanes();
  fetched.timeline.ask(timelinePath(), (json) => {
    overview = reportOf(json, applied);
    timelineFetchedAt = Date.now();
    for (const name of json.events) controls.events.add(name);
    colourCostliest(overview);
    timeline.forgetSteps();
  });
  if (fetched.timeline.pending || !hasTimeline()) return;
  fetched.profile.ask(profilePath('profile'), (json) => {
    data = reportOf(json, DIMENSIONS);
  });
}

/**
 * What failed, why, and what to do, as sentences.
 * @param {string} failure
 */
const sentencesOf = (failure) => failure.trim().split('\n').map(
  (line) => `${line.replace(/^\w+:\s*/, '').replace(/^./, (first) => first.toUpperCase())}.`);

/** @param {string} failure */
function drawFailure(failure) {
  const [what, ...rest] = sentencesOf(failure);
  const isSelected = DIMENSIONS.some((dimension) => state[dimension] !== null);
  /** @param {string} title @param {() => void} press */
  const wayOut = (title, press) => button({class: 'link action'}, press, title);
  byId('finding').classList.remove('calm');
  byId('finding').replaceChildren(
    make('p', {role: 'alert'}, strong(what)), ...rest.map((line) => make('p', {}, line)),
    make('p', {class: 'ways-out'}, isSelected && wayOut('Let go of the selection', () => update(NOTHING_CHOSEN)),
         state.options.some(choosesMeasure) && wayOut('Show CPU time', () => controls.setMeasure('')),
         wayOut('Try again', fetchAgain)));
  for (const id of ['tabs', 'view', 'limits', ...(hasTimeline() ? [] : ['subtitle'])]) byId(id).replaceChildren();
  if (!hasTimeline()) document.title = byId('title').textContent = 'kheat';
  weighed.of = null;
}

function fetchAgain() {
  for (const part of Object.values(fetched)) part.forget();
  source.follow();
}

/** Waits while nobody looks, and while the reader is in the middle of a click, a drag or copying. */
function refreshLive() {
  if (document.hidden || timeline.isMarking || document.querySelector('main :active') ||
      getSelection()?.type === 'Range') {
    live.timer = setTimeout(refreshLive, LEAST_LIVE_REST);
    return;
  }
  [live.timer, live.refreshing] = [0, true];
  fetched.timeline.forget();
  source.follow();
}

/** @param {boolean} busy */
function keepLive(busy) {
  if (busy || state.live === 0) {
    clearTimeout(live.timer);
    live.timer = 0;
  } else if (live.timer === 0) {
    live.timer = setTimeout(refreshLive, Math.max(LEAST_LIVE_REST, LIVE_REST * (performance.now() - live.began)));
  }
  if (!busy || state.live === 0) live.refreshing = false;
}

function drawBrowsed() {
  const busy = fetched.timeline.pending !== null || fetched.profile.pending !== null;
  keepLive(busy);
  const waiting = busy && !live.refreshing;
  byId('timeline').setAttribute('aria-busy', String(waiting && fetched.timeline.pending !== null));
  for (const id of ['finding', 'view']) byId(id).setAttribute('aria-busy', String(waiting));
  byId('timeline').hidden = !hasTimeline();
  if (hasTimeline() && !timeline.isMarking) drawTimeline();
  controls.draw( saving ? 'Making the report…' : (waiting ? 'Reading history…' : ''), saveFailure);
  drawSelection();
  if (hasTimeline()) drawHeader(hasProfile() && !busy ? data : overview);
  const failure = fetched.timeline.failure || fetched.profile.failure;
  if (failure !== '' && !busy) drawFailure(failure);
  else if (hasProfile()) drawProfile();
  else if (data === undefined) byId('finding').replaceChildren(remark('Reading history…'));
  document.body.dataset.loading = String(busy || fetched.code.pending !== null);
}

async function saveReport() {
  if (saving || !hasTimeline()) return;
  const name = `kheat-${overview.origin.host ?? 'report'}-${dateAndTime(overview.coverage.from)}.html`;
  [saving, saveFailure] = [true, ''];
  source.follow();
  try {
    const address = URL.createObjectURL(await (await fetchPart(profilePath('report'))).blob());
    make('a', {href: address, download: name.replace(/[^\w.-]+/g, '-')}).click();
    setTimeout(() => URL.revokeObjectURL(address), 60000);
  } catch (error) {
    saveFailure = `The report was not saved. ${sentencesOf(/** @type {Error} */ (error).message).join(' ')}`;
  }
  saving = false;
  source.follow();
}

/** @type {Source} */
const KHEAT_WEB = {
  follow() {
    state.span = null;
    dropReplacedOptions();
    fetchMissing();
    keepingFocus(drawBrowsed);
  },
  goTo({from, to}, changes) {
    // Where only roll-ups are kept, a range shorter than one would be empty.
    const isRecent = overview.recorded || (overview.history?.to ?? to) - from < SECONDS_ARE_KEPT;
    const shortest = Math.max(to > from ? 0 : AROUND_A_MOMENT, isRecent ? 0 : 2000 * overview.coverage.resolution);
    const pad = Math.max(0, shortest - (to - from)) / 2;
    showRange({from: from - pad, to: to + pad}, {...changes, comparing: false, before: null, after: null});
  },
  drag(span) {
    if (!state.comparing) showRange(span);
    else update({[state.before === null ? 'before' : 'after']: span, exact: false});
  },
  dragHint() {
    if (state.comparing) return `Drag across the time ${state.before === null ? 'before' : 'after'} the change.`;
    const {resolution, dropped} = overview.coverage;
    if (dropped.includes(state.lanes)) {
      const lacking = state.lanes === 'cpu' ? 'CPUs' : 'threads';
      return `History this old keeps no ${lacking}. Drag to zoom in on a later time.`;
    }
    return overview.steps.length === 1 && resolution > 0
      ? `This is one window of ${duration(resolution)}, the finest that is kept of this time.` : 'Drag to zoom in.';
  },
  spans: () => /** @type {[string, Span][]} */ (
    [['Before', state.before], ['After', state.after]].filter(([, span]) => state.comparing && span)),
  hasLanes(dimension) {
    const {hostCount, dropped} = overview.coverage;
    if (dimension === state.lanes) return true;
    if (dimension === 'host') return hostCount > 0;
    return !(hostCount > 1 ? ['thread', 'cpu'] : dropped).includes(dimension);
  },
  hasCode: (fn) => (data.sampled || data.measure.event) &&
    (fn === undefined || (!data.inlinedFunctions.has(fn) && !/^\[.*\]$/.test(data.functionNames[fn]))),
  listingOf(fn) {
    if (data.coverage.hostCount > 1) return 'Code is of one host. Click one, in the summary or among the lanes.';
    const subject = pathOf('code', DIMENSIONS, [['function', keyOfPlace(fn)]]);
    if (fetched.timeline.pending === null && fetched.profile.pending === null) {
      fetched.code.ask(profilePath('code', [['function', keyOfPlace(fn)]]), (json) => {
        annotated = {subject, listing: json.listings[0]};
      });
    }
    const {pending, failure} = fetched.code;
    if (pending === null && failure !== '') return sentencesOf(failure).join('\n');
    // Live, the listing of the moment before stays until the next has come.
    const isCurrent = state.live > 0 || pending === null;
    return isCurrent && annotated?.subject === subject ? annotated.listing : 'Reading its code…';
  },
};

byId('actions').prepend(button({id: 'save', title: 'One file that opens offline'}, saveReport, 'Save report'));
// The finding's height changes with each zoom, which must not move the timeline from under the pointer.
byId('timeline').after(byId('finding'));
startPage(KHEAT_WEB);
fetchPart('options').then((response) => response.json()).then((options) => controls.offer(options), () => {});
