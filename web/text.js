// Numbers, times and names as people read them.

/** @param {number} count */
const withCommas = (count) => Math.round(count).toLocaleString('en-US');

/** @param {number} count @param {string} noun */
const countOf = (count, noun) => `${withCommas(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} share */
function percent(share) {
  const value = 100 * share;
  if (value > 0 && value < 0.05) return '<0.1%';
  return `${value.toFixed(value < 999.95 ? 1 : 0)}%`;
}

const COMPACT = new Intl.NumberFormat('en-US', {notation: 'compact', maximumSignificantDigits: 3});

/**
 * A share of the measure's whole, or for a measure that counts, a rate.
 * @param {number} cores
 */
const amount = (cores, {measure} = data) => (measure.time ? percent(cores) : `${COMPACT.format(cores)}/s`);

/** @param {number} change */
const signedAmount = (change) =>
  Math.abs(change) < 0.0005 ? amount(0) : (change < 0 ? '−' : '+') + amount(Math.abs(change));

/** What 100% is. */
const wholeText = () => data.measure.whole.replace("'", '’');

/** Traced time is read as lengths, except in a comparison, whose sides may differ in length. */
const showsDurations = () => data.measure.time && !data.sampled && !data.measure.event && !data.comparing;

/**
 * A cost within what is shown: "12 ms" or "3.1%".
 * @param {number} cores
 */
const cost = (cores) => (showsDurations() ? duration(cores * weights.now.seconds) : amount(cores));

/** What follows a cost in a sentence. */
const ofWhole = () => (data.measure.time && !showsDurations() ? ` of ${wholeText()}` : '');

/**
 * After each wait for something else, a thread waits for a CPU too. That is not counted as another.
 * @param {number} count
 * @param {number} queued how many of them were on the run queue
 */
function occurrences(count, queued) {
  if (queued === 0) return (data.windowsRead > 0 ? 'about ' : '') + countOf(count, data.measure.noun);
  if (queued === count) return `${countOf(queued, 'wait')} for a CPU`;
  return `${countOf(count - queued, 'wait')}, and ${withCommas(queued)} more for a CPU`;
}

/** @param {number} seconds */
function duration(seconds) {
  /** @param {number} value */
  const rounded = (value) => Number(value.toPrecision(3));
  if (seconds < 0.0009995) return seconds > 0 ? `${rounded(seconds * 1e6)} us` : '0 ms';
  if (seconds < 0.9995) return `${rounded(seconds * 1000)} ms`;
  if (seconds < 100) return `${rounded(seconds)} s`;
  if (seconds < 6000) return `${Number((seconds / 60).toFixed(1))} min`;
  return seconds < 172800 ? `${Number((seconds / 3600).toFixed(1))} h`
                          : `${Number((seconds / 86400).toFixed(1))} days`;
}

// A report is read in many places, so its times are the same in all of them: UTC.
/** @param {number} moment */
const dateAndTime = (moment) => new Date(moment).toISOString().slice(0, 19).replace('T', ' ');

const DAY_OF_MONTH = new Intl.DateTimeFormat('en-GB', {day: 'numeric', month: 'short', timeZone: 'UTC'});

/**
 * With as much of the date, and of the second, as the timeline calls for.
 * @param {number} moment
 */
function clock(moment) {
  const {coverage: {from, to, resolution}} = overview;
  const end = resolution >= 59 ? 16 : (resolution > 0 && resolution < 0.6 ? 22 : 19);
  const time = new Date(moment).toISOString().slice(11, end);
  const day = DAY_OF_MONTH.format(moment);
  return to - from > 43200000 || day !== DAY_OF_MONTH.format(to) ? `${day} ${time}` : time;
}

/** @param {Span} range */
function rangeText({from, to}) {
  const digits = to - from < 950 ? 23 : 19;
  const [start, end] = [from, to].map((moment) => new Date(moment).toISOString().slice(0, digits).replace('T', ' '));
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end} UTC`;
}

/**
 * Spells out the characters that would break a line or turn the text around.
 * @param {string} text
 */
const harmless = (text) => text.replace(
  /[\u0000-\u0008\u000a-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
  (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`);

/**
 * "knead (bake.py:12)". A whole function of a script has its first line.
 * @param {number} place a function, or what placeOf gives
 * @param {boolean} wholePath
 */
function titleOf(place, wholePath = false) {
  const fn = functionAt(place);
  const name = data.functionNames[fn];
  const script = data.scripts[fn];
  if (!script?.file) return data.inlinedFunctions.has(fn) ? `${name} (inlined)` : name;
  const line = Math.floor(place / data.functionNames.length) || script.line;
  return `${name} (${wholePath ? script.file : data.shortPaths.get(script.file)}${line ? `:${line}` : ''})`;
}

/** @param {number} module */
const moduleName = (module) => data.columns.module.titles[module];

/** @param {number} module */
function kindName(module) {
  if (module === 0) return 'KVM guest';
  /** @type {Record<string, string>} */
  const names = {vmlinux: 'core kernel', module: 'kernel module', bpf: 'BPF program',
                 trampoline: 'trampoline', builtin: 'built-in', user: 'user code'};
  const {kind, kernel} = data.modules[module];
  return names[kind] ?? (kernel ? 'kernel code' : 'user code');
}
