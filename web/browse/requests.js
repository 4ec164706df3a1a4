// What the page asks of `kheat web`. client/web/page_requests.cpp is the other side.

const TOKEN = new URLSearchParams(location.search).get('token') ?? '';

/**
 * Throws an Error whose message says what failed, why, and what to do, a line for each.
 * @param {string} path with its query
 * @param {AbortSignal} [signal]
 */
async function fetchPart(path, signal) {
  const response = await fetch(path, {signal, headers: {Authorization: `Bearer ${TOKEN}`}}).catch(() => {
    throw new Error('error: cannot reach kheat web\ncause: it has stopped, or the tunnel to it has closed\n' +
                    'fix: start it again, and open the address that it prints');
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {Span | null} span @returns {string[][]} */
const spanParameters = (span, prefix = '') =>
  (span === null ? [] : [[`${prefix}from`, String(span.from)], [`${prefix}to`, String(span.to)]]);

/**
 * @param {string} part
 * @param {Dimension[]} applied the parts of the selection to filter by
 * @param {string[][]} parameters
 */
const pathOf = (part, applied, parameters) => `${part}?${new URLSearchParams([
  ...parameters, ...state.options.map((word) => ['option', word]),
  ...applied.flatMap((dimension) => (state[dimension] === null ? [] : [[dimension, state[dimension] ?? '']])),
])}`;

/** Lanes show all of their own dimension, whatever is selected in it. */
const appliedToLanes = () => DIMENSIONS.filter((dimension) => dimension !== state.lanes);

const timelinePath = () => pathOf('timeline', appliedToLanes(), [
  ...(state.live > 0 ? [['last', String(state.live)]] : spanParameters(state.range)), ['lanes', state.lanes]]);

const hasBothSides = () => state.comparing && state.before !== null && state.after !== null;

/**
 * For the time that the timeline shows, and not for "the last minute", which has moved on since.
 * @param {'profile' | 'code' | 'report'} part
 * @param {string[][]} more
 */
const profilePath = (part, more = []) => pathOf(part, DIMENSIONS, [
  ...spanParameters(hasBothSides() ? state.after : overview.coverage),
  ...(hasBothSides() && part !== 'code' ? spanParameters(state.before, 'before-') : []),
  ...(state.exact ? [['exact', 'yes']] : []), ...more]);

/** The newest answer for one part of the page. Asking for another cancels the one before. */
class Fetched {
  constructor() {
    this.path = '';
    /** What went wrong with it, if anything did. */
    this.failure = '';
    /** @type {AbortController | null} */
    this.pending = null;
  }

  /**
   * Does nothing if that path was the last one asked for.
   * @param {string} path
   * @param {(json: ReportData) => void} take
   */
  ask(path, take) {
    if (path === this.path) return;
    this.forget();
    const pending = new AbortController();
    [this.path, this.pending] = [path, pending];
    /** @param {string} failure @param {ReportData} [json] */
    const end = (failure, json) => {
      if (pending.signal.aborted) return;
      [this.failure, this.pending] = [failure, null];
      if (json) take(json);
      source.follow();
    };
    fetchPart(path, pending.signal).then((response) => response.json())
      .then((json) => end('', json), (error) => end(error.message));
  }

  forget() {
    this.pending?.abort();
    [this.path, this.pending] = ['', null];
  }
}
