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
 * A share of WHOLE, or for a measure that counts, a rate.
 * @param {number} cores
 */
const amount = (cores) => (data.measure.time ? percent(cores) : `${COMPACT.format(cores)}/s`);

/** @param {number} change */
const signedAmount = (change) =>
  Math.abs(change) < 0.0005 ? amount(0) : (change < 0 ? '−' : '+') + amount(Math.abs(change));

/** What 100% is. */
const WHOLE = data.measure.whole.replace("'", '’');
const OF_WHOLE = data.measure.time ? ` of ${WHOLE}` : '';

/** The measure is CPU time, and not something that is traced. */
const SAMPLED = data.measure.name === 'cpu';

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 100) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 6000) return `${Number((seconds / 60).toFixed(1))} min`;
  return seconds < 172800 ? `${Number((seconds / 3600).toFixed(1))} h`
                          : `${Number((seconds / 86400).toFixed(1))} days`;
}

// A report is read in many places, so its times are the same in all of them: UTC.
/** @param {number} moment */
const dateAndTime = (moment) => new Date(moment).toISOString().slice(0, 19).replace('T', ' ');

/**
 * With as much of the date, and of the second, as the report's length calls for.
 * @param {number} moment
 */
function clock(moment) {
  const length = coverage.to - coverage.from;
  if (length > 86400000) return dateAndTime(moment).slice(5, 16);
  const fine = data.steps[0].to - data.steps[0].from < 1000;
  return new Date(moment).toISOString().slice(11, fine ? 21 : 19);
}

/** @param {{from: number, to: number}} range */
function rangeText({from, to}) {
  const [start, end] = [dateAndTime(from), dateAndTime(to)];
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end} UTC`;
}

/**
 * Spells out the characters that would break a line or turn the text around.
 * @param {string} text
 */
const harmless = (text) => text.replace(
  /[\u0000-\u0008\u000a-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
  (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`);

/** For each script's file, as few of its path's last parts as tell it from the others. */
const shortPaths = (() => {
  /** @param {string} file */
  const endsOf = (file) => file.split('/').map((_, i, parts) => parts.slice(-i - 1).join('/'));
  const files = [...new Set(Object.values(data.scripts).map(({file}) => file))];
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const end of files.flatMap(endsOf)) uses.set(end, (uses.get(end) ?? 0) + 1);
  return new Map(files.map((file) => [file, endsOf(file).find((end) => uses.get(end) === 1) ?? file]));
})();
const inlinedFunctions = new Set(data.inlined);

/**
 * "knead (bake.py:12)". A whole function of a script has its first line.
 * @param {number} place a function, or what placeOf gives
 * @param {boolean} wholePath
 */
function titleOf(place, wholePath = false) {
  const fn = functionAt(place);
  const name = data.functionNames[fn];
  const script = data.scripts[fn];
  if (!script?.file) return inlinedFunctions.has(fn) ? `${name} (inlined)` : name;
  const line = Math.floor(place / data.functionNames.length) || script.line;
  return `${name} (${wholePath ? script.file : shortPaths.get(script.file)}${line ? `:${line}` : ''})`;
}

/**
 * Only a guest's time is charged to no module.
 * @param {number} module
 */
const moduleName = (module) => (module === 0 ? '[guest]' : data.modules[module].name);

/** @param {number} module */
function kindName(module) {
  if (module === 0) return 'KVM guest';
  /** @type {Record<string, string>} */
  const names = {vmlinux: 'core kernel', module: 'kernel module', bpf: 'BPF program',
                 trampoline: 'trampoline', builtin: 'built-in', user: 'user code'};
  const {kind, kernel} = data.modules[module];
  return names[kind] ?? (kernel ? 'kernel code' : 'user code');
}

/** @param {number} task */
function taskName(task) {
  const {name, pid, tid} = data.tasks[task];
  if (task === 0) return 'all threads';
  return tid || pid ? `${name} (${tid || pid})` : name;
}
