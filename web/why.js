// What `kheat why` says of the data's whole range.

/**
 * As in why.proto. Moments are in RFC 3339.
 * @typedef {{name: string, cores: number, pid?: number, of_own_time?: number, file?: string,
 *   line?: number}} Share
 * @typedef {{title: string, summary: string, cores: number, usual_cores?: number, since: string,
 *   since_at_least: boolean, until?: string, subsystem: string, syscalls: Share[],
 *   functions: Share[], processes: Share[], cgroups: Share[], suffering_processes: Share[],
 *   suffering_cgroups: Share[], changes: {time: string, what: string}[], evidence: string[],
 *   advice: string, command: string[], script_lines: Share[]}} Finding
 * @typedef {{summary: string, omitted: number, rows: Finding[], notices: string[]}} Why
 */

/** Null while the page itself applies a selection, since only the daemon can judge a part. */
const shownWhy = () => (isWholeShown() ? data.why : null);

/** @param {Finding} finding */
function costAndTime({cores, usual_cores: usual, since, since_at_least: sooner, until}) {
  const began = clock(Date.parse(since)) + (sooner ? ' or before' : '');
  return `${percent(cores)} of ${wholeText()}${usual === undefined ? '' : ` (usually ${percent(usual)})`}, ` +
         (until === undefined ? `since ${began}` : `from ${began} to ${clock(Date.parse(until))}`);
}

/**
 * An all-clear is only for all of the host, and only if every window was read.
 * @param {string} verdict
 */
function qualified(verdict) {
  if (verdict !== 'Nothing is wrong.') return verdict;
  return `${data.windowsRead > 0 ? 'The estimate shows nothing wrong' : 'Nothing is wrong'}` +
         `${data.filters.length > 0 ? ' in what is selected' : ''}.`;
}

/** @param {Why} why @returns {Child[][]} */
const verdictLines = ({summary, rows, omitted, notices}) => [
  [strong(qualified(summary))],
  ...rows.map((finding) => [
    strong(finding.title), `: ${costAndTime(finding)}. `,
    button({class: 'link action'}, () => source.goTo(spanOf(finding), {}), 'Show that time')]),
  ...(omitted > 0 ? [[`kheat why --limit 0 shows ${countOf(omitted, 'lesser finding')} too.`]] : []),
  ...notices.map((notice) => [make('span', {class: 'faint'}, notice)]),
];

/** @param {Share[]} shares @param {(share: Share) => Child[]} describe @returns {Child[]} */
const listedShares = (shares, describe) =>
  shares.slice(0, 3).flatMap((share, i) => [i > 0 && ', ', ...describe(share)]);

/** @param {Share} share */
const withCost = ({name, pid, cores, of_own_time: part}) => [
  name, pid !== undefined && ` (pid ${pid})`,
  part === undefined ? ` ${percent(cores)}` : ` (${Math.round(100 * part)}% of its time)`];

/** @param {Share} share */
function linkedFunction({name, cores, file, line}) {
  if (file) return [make('span', {class: 'code'}, `${name} (${file}:${line})`), ` ${percent(cores)}`];
  const fn = data.functionNames.indexOf(name);
  const unique = fn > 0 && fn === data.functionNames.lastIndexOf(name);
  return [unique ? functionLink(fn) : name, ` ${percent(cores)}`];
}

/**
 * The root cgroup alone says nothing.
 * @param {Share[]} processes @param {Share[]} cgroups
 */
const tasksLine = (processes, cgroups) => [
  ...listedShares(processes, withCost),
  ...(cgroups.some(({name}) => name.length > 1)
    ? [processes.length > 0 && '; in ', ...listedShares(cgroups, ({name}) => [name])] : [])];

/** @param {string} word */
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`);

/**
 * The time in which it went on, as far as it is shown.
 * @param {Finding} finding
 * @returns {Span}
 */
const spanOf = ({since, until}) => ({from: Math.max(Date.parse(since), data.coverage.from),
                                     to: until === undefined ? data.coverage.to : Date.parse(until)});

/** @param {Finding} finding */
function deeperCommand(finding) {
  const {from, to} = spanOf(finding);
  /** @param {number} moment */
  const spelt = (moment) => `${new Date(moment).toISOString().slice(0, 19)}Z`;
  // A trace has only the time to come.
  const range = finding.command[0] === 'latency' ? [] : ['--since', spelt(from), '--until', spelt(to)];
  const file = data.recorded ? ['--file', 'RECORDING'] : [];
  return ['kheat', ...finding.command, ...file, ...range].map(shellWord).join(' ');
}

/** @param {Finding} finding */
function findingCard(finding) {
  /** @type {[string, Child[]][]} */
  const facts = [
    ['Caused by', tasksLine(finding.processes, finding.cgroups)],
    ['Called at', listedShares(finding.script_lines, linkedFunction)],
    ['Suffering', tasksLine(finding.suffering_processes, finding.suffering_cgroups)],
    ['Where', finding.syscalls.length === 0 ? [] : [
      `${finding.subsystem} subsystem, from `, ...listedShares(finding.syscalls, withCost)]],
    ['Running', listedShares(finding.functions, linkedFunction)],
    ['Before it', finding.changes.map(
      ({time, what}) => make('div', {}, `${clock(Date.parse(time))} ${what}`))],
    ['Evidence', finding.evidence.map((sentence) => `${sentence} `)],
    ['Try', [finding.advice]],
    ['Deeper', [make('span', {class: 'code'}, deeperCommand(finding)),
                ', or ', button({class: 'link'}, () => source.goTo(spanOf(finding), {view: 'flame'}),
                       'the flame graph of its time')]],
  ];
  const entries = facts.filter(([, parts]) => parts.length > 0).flatMap(
    ([label, parts]) => [make('dt', {class: 'faint'}, label), make('dd', {}, ...parts)]);
  return card(finding.title, make('p', {}, finding.summary), make('dl', {class: 'facts'}, ...entries));
}

const findingCards = () => shownWhy()?.rows.map(findingCard) ?? [];
