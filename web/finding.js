// The top of the page: what is wrong, or else what costs most.

/**
 * Where a module's time goes, and for whom.
 * @param {number} module
 * @returns {Child[]}
 */
function moduleStory(module) {
  const {chosen, steps} = weights.now;
  const own = new Weights({...chosen, module: data.columns.module.keys[module]}, steps);
  const [context] = ranked(own.contexts);
  const [process] = ranked(own.by.process);
  const [fn] = ranked(own.functionSelf).filter((each) => !isFolded(each));
  if (fn === undefined) return [];
  const name = CONTEXTS[context];
  const bystander = name.endsWith('irq') || !(own.by.process[process] >= own.all / 2);
  const doer = data.columns.process.titles[process];
  // A lock wait or a fault ends in the same few functions, so its last one says nothing.
  if (!data.measure.contexts) {
    return [!bystander && `${percent(own.by.process[process] / own.all)} of that is in ${doer}.`];
  }
  return [
    `${percent(own.contexts[context] / own.all)} of that is in ${name} context`,
    bystander ? '. ' : `, mostly in ${doer}. `,
    'Its hottest function is ', functionName(fn),
    ` (${cost(own.functionSelf[fn])}).`,
  ];
}

/** @param {Weights} now @returns {Child[]} */
function costliestParts(now, except = -1) {
  const module = ranked(now.by.module).find((each) => isLoadable(data.modules[each]));
  const [builtin] = ranked(now.builtins);
  return [
    ...(module === undefined || module === except ? [] : [
      ' The costliest module is ', strong(moduleName(module)), `, with ${cost(now.by.module[module])}.`]),
    ...(builtin === undefined ? [] : [
      ' The costliest built-in is ', strong(moduleName(builtin)), `, with ${cost(now.builtins[builtin])}.`]),
  ];
}

/** @param {Weights} now @returns {Child[][]} */
function profileFinding(now) {
  const [top] = ranked(now.by.module);
  return [[strong(moduleName(top)), ` (${kindName(top)}) costs most: `, strong(cost(now.by.module[top])),
           `${ofWhole()}, out of ${cost(now.all)} in all.`],
          [...moduleStory(top), ...costliestParts(now, top)]];
}

/**
 * Nearly every wait is the core kernel's, so this leads with who waited and why. Causes are known only
 * for the data as a whole.
 * @param {Weights} now
 * @returns {Child[][]}
 */
function waitsFinding(now) {
  const [process] = ranked(now.by.process);
  const longest = process === undefined ? [] : [
    strong(data.columns.process.titles[process]), ' waited longest: ',
    strong(cost(now.by.process[process])), '. '];
  const inAll = [`In all, threads waited for ${cost(now.all)}, in `,
                 `${occurrences(now.samples, now.nodeQueued[0])}.`, ...costliestParts(now)];
  return data.lead !== '' && isWholeShown() ? [[strong(data.lead)], inAll] : [[...longest, ...inAll]];
}

/**
 * The test of kheat diff: three standard deviations of Poisson counts.
 * @param {Weights} now @param {Weights} before @param {number} module
 */
function withinNoise(now, before, module) {
  const [was, is] = [before.by.module[module], now.by.module[module]];
  const [oldGrain, newGrain] = [before, now].map((side, i) => (side.samples > 0
    ? side.grain : 1 / Math.max(data.coverages[i].frequency, 1) / side.seconds));
  return Math.abs(is - was) <= 3 * Math.sqrt(was * newGrain + is * oldGrain);
}

/**
 * A function's cost is a lower bound where history has folded stacks. So if one side is folded much more,
 * every function seems to change.
 * @param {Weights} now @param {Weights} before
 */
function unevenFolding(now, before) {
  const folded = outermostHits(data.functionNames.map((_, fn) => isFolded(fn)), 0);
  const [was, is] = [before, now].map(
    (side) => folded.reduce((sum, node) => sum + side.total[node], 0) / side.all || 0);
  return Math.abs(was - is) > 0.1 &&
    `Compare modules and subsystems here, and not functions: history has folded ${percent(was)} of the time ` +
    `before into [other], and ${percent(is)} after.`;
}

/** @param {Weights} now @param {Weights} before @returns {Child[][]} */
function comparisonFinding(now, before) {
  const modules = rankedBy((side) => side.by.module);
  const module = modules.find((each) => !withinNoise(now, before, each)) ?? modules[0];
  const [fn] = rankedBy((side) => side.functionSelf).filter((each) => !isFolded(each));
  const [was, is] = [before.by.module[module], now.by.module[module]];
  const noise = withinNoise(now, before, module);
  const uneven = unevenFolding(now, before);
  return [
    noise ? [`No module or program changed by more than sampling noise. The largest change is in `,
             strong(moduleName(module)), `, from ${amount(was)} to ${amount(is)}${ofWhole()}.`]
          : [strong(moduleName(module)), ` (${kindName(module)}) ${is > was ? 'grew' : 'shrank'} most: `,
             strong(`from ${amount(was)} to ${amount(is)}`), `${ofWhole()}.`],
    [`In all, use went from ${amount(before.all)} to ${amount(now.all)}. `,
     ...(uneven || fn === undefined ? [uneven && strong(uneven)] : [
       'The function that changed most is ', functionName(fn),
       ` (${signedAmount(now.functionSelf[fn] - before.functionSelf[fn])}).`])],
  ];
}

/** @returns {Child[][]} */
function alertFinding() {
  const alerts = selectedMarks().filter(({kind}) => kind === 'alert');
  if (alerts.length === 0 || data.findings.length > 0 || data.comparing) return [];
  const newest = alerts[alerts.length - 1];
  return [[make('span', {class: 'grew'}, `Alert at ${clock(newest.from)}: `), newest.text,
           alerts.length > 1 && ` (and ${alerts.length - 1} before it)`, ' ',
           button({class: 'link action'}, () => source.goTo(newest, {}), 'Show its time')]];
}

/** @returns {Child[][]} */
function findingLines() {
  const {now, before} = weights;
  if (now.seconds === 0 || before?.seconds === 0) {
    return [[`There is no data for ${data.comparing ? 'one of the ranges' : 'this time'}.`],
            [overview.history && `History runs from ${rangeText(overview.history)}.`]];
  }
  if (now.all + (before?.all ?? 0) === 0) {
    return [[data.sampled ? 'No sample of running code matches.' : `No ${data.measure.noun} matches.`]];
  }
  if (before !== null) return comparisonFinding(now, before);
  if (data.measure.name === 'waits') return waitsFinding(now);
  const why = shownWhy();
  return [...(why === null ? [] : verdictLines(why)), ...(why?.rows.length ? [] : profileFinding(now))];
}

/** @returns {Child[][]} */
const estimateNotice = () => (data.windowsRead === 0 ? [] : [[make(
  'span', {class: 'faint', id: 'estimate'},
  `Stacks, processes and findings are estimated from ${withCommas(data.windowsRead)} of ` +
  `${countOf(data.windows, 'window')}. Charges, subsystems and system calls are exact. `,
  button({class: 'link action'}, () => update({exact: true}), 'Read every window'))]]);

/** Whether the page has nothing to warn of. */
function isCalm() {
  const {now, before} = weights;
  if (before === null) return shownWhy()?.rows.length === 0 && alertFinding().length + data.findings.length === 0;
  return data.modules.every((_, module) => withinNoise(now, before, module));
}

function drawFinding() {
  const lines = [...data.findings.map((text) => [text]), ...alertFinding(), ...findingLines(),
                 ...estimateNotice()];
  byId('finding').replaceChildren(...lines.map((line) => make('p', {}, ...line)));
  byId('finding').classList.toggle('calm', isCalm());
}
