// The finding, the summary, and what limits them.

/** @param {string} text */
const strong = (text) => make('strong', {}, text);
/** @param {number} fn */
const functionName = (fn) => make('span', {class: 'code'}, titleOf(fn).slice(0, 120));

/**
 * Where a module's time goes, and for whom.
 * @param {number} module
 * @returns {Child[]}
 */
function moduleStory(module) {
  const own = new Weights({...weights.now.chosen, module});
  const [context] = ranked(own.contexts);
  const [task] = ranked(own.tasks);
  const [fn] = ranked(own.functionSelf);
  if (fn === undefined) return [];
  const name = CONTEXTS[context];
  const bystander = name.endsWith('irq') || task === 0 || own.tasks[task] < own.all / 2;
  // Every wait ends in the scheduler, so its last function says nothing.
  if (!data.measure.contexts) {
    return [!bystander && `${percent(own.tasks[task] / own.all)} of that is in ${taskName(task)}.`];
  }
  return [
    `${percent(own.contexts[context] / own.all)} of that is in ${name} context`,
    bystander ? '. ' : `, mostly in ${taskName(task)}. `,
    'Its hottest function is ', functionName(fn),
    ` (${amount(own.functionSelf[fn])}).`,
  ];
}

/** @param {Weights} now @returns {Child[][]} */
function profileFinding(now) {
  const order = ranked(now.charged);
  const [top] = order;
  const verb = data.measure.name === 'waits' ? 'accounts for most waiting' : 'costs most';
  const lines = [[strong(moduleName(top)), ` (${kindName(top)}) ${verb}: `,
                  strong(amount(now.charged[top])), `${OF_WHOLE}, out of ${amount(now.all)} in all.`],
                 moduleStory(top)];
  const module = order.find(isLoadable);
  if (module !== undefined && module !== top) {
    lines[1].push(' The costliest module is ', strong(moduleName(module)),
                  `, with ${amount(now.charged[module])}.`);
  }
  const [builtin] = ranked(now.builtins);
  if (builtin !== undefined) {
    lines[1].push(' The costliest built-in is ', strong(moduleName(builtin)),
                  `, with ${amount(now.builtins[builtin])}.`);
  }
  return lines;
}

/**
 * The test of kheat diff: three standard deviations of Poisson counts.
 * @param {Weights} now @param {Weights} before @param {number} module
 */
function withinNoise(now, before, module) {
  const [was, is] = [before.charged[module], now.charged[module]];
  const [oldGrain, newGrain] = [before, now].map((side, i) => (side.samples > 0
    ? side.all / side.samples : 1 / Math.max(data.coverages[i].frequency, 1) / side.seconds));
  return Math.abs(is - was) <= 3 * Math.sqrt(was * newGrain + is * oldGrain);
}

/** @param {Weights} now @param {Weights} before @returns {Child[][]} */
function comparisonFinding(now, before) {
  const modules = rankedBy((side) => side.charged);
  const module = modules.find((each) => !withinNoise(now, before, each)) ?? modules[0];
  const [fn] = rankedBy((side) => side.functionSelf);
  const [was, is] = [before.charged[module], now.charged[module]];
  const noise = withinNoise(now, before, module);
  return [
    noise ? [`No module or program changed by more than sampling noise. The largest change is in `,
             strong(moduleName(module)), `, from ${amount(was)} to ${amount(is)}${OF_WHOLE}.`]
          : [strong(moduleName(module)), ` (${kindName(module)}) ${is > was ? 'grew' : 'shrank'} most: `,
             strong(`from ${amount(was)} to ${amount(is)}`), `${OF_WHOLE}.`],
    [`In all, use went from ${amount(before.all)} to ${amount(now.all)}. `,
     'The function that changed most is ', functionName(fn),
     ` (${signedAmount(now.functionSelf[fn] - before.functionSelf[fn])}).`],
  ];
}

/** The marks that touch the selected span, oldest first. */
function selectedMarks() {
  const [first, last] = state.span ?? [0, data.steps.length - 1];
  return data.marks.filter(
    (mark) => !state.span || (mark.to >= data.steps[first].from && mark.from < data.steps[last].to))
    .sort((a, b) => a.from - b.from);
}

/** @returns {Child[][]} */
function alertFinding() {
  const alerts = selectedMarks().filter(({kind}) => kind === 'alert');
  if (alerts.length === 0 || data.findings.length > 0) return [];
  return [[make('span', {class: 'grew'}, `Alert at ${clock(alerts[0].from)}: `), alerts[0].text,
           alerts.length > 1 && `, and ${alerts.length - 1} more`]];
}

function drawFinding() {
  const {now, before} = weights;
  /** @type {Child[][]} */
  const lines = [...data.findings.map((text) => [text]), ...alertFinding()];
  if (now.seconds === 0 || before?.seconds === 0) {
    lines.push([`There is no data for ${comparing ? 'one of the ranges' : 'this time'}.`]);
  } else if (now.all + (before?.all ?? 0) === 0) {
    lines.push([SAMPLED ? 'No sample of running code matches.' : `No ${data.measure.noun} matches.`]);
  } else if (before !== null) {
    lines.push(...comparisonFinding(now, before));
  } else {
    const why = shownWhy();
    if (why !== null) lines.push(...verdictLines(why));
    if (why === null || why.rows.length === 0) lines.push(...profileFinding(now));
  }
  byId('finding').replaceChildren(...lines.map((line) => make('p', {}, ...line)));
}

function modulesCard() {
  const selfHeading = comparing ? [] : [['Self', 'figure']];
  const builtins = rankedBy((side) => side.builtins);
  const modules = rankedBy((side) => side.charged).flatMap(
    (module) => (data.modules[module].kind === 'vmlinux' ? [module, ...builtins] : [module]));
  return card('Modules and programs', longTable(
    [...figureHeadings('Charged'), ...selfHeading, ['Name'], ['Kind', 'narrow']],
    modules, 8 + Math.min(builtins.length, 8),
    (module) => row(...figureCells((side) => side.charged[module] + side.builtins[module]),
                    !comparing && coresCell(weights.now.moduleSelf[module]),
                    make('td', {class: isBuiltin(module) ? 'part' : ''}, swatch(modulePaints[module]),
                         chooser('module', module, moduleName(module))),
                    make('td', {class: 'faint'}, kindName(module)))));
}

/**
 * @param {'subsystem' | 'syscall'} dimension
 * @param {string} title
 * @param {string} heading
 */
function workCard(dimension, title, heading) {
  const {names} = dimension === 'subsystem' ? subsystems : syscalls;
  /** @param {Weights} side */
  const column = (side) => (dimension === 'subsystem' ? side.subsystems : side.syscalls);
  // Samples that an earlier release stored have no subsystem.
  if (names.every((name) => name === '[unknown]')) return null;
  return card(title, longTable(
    [...figureHeadings('Time'), [heading]], rankedBy(column), 8,
    (key) => row(...figureCells((side) => column(side)[key]), cell(chooser(dimension, key, names[key])))));
}

function functionsCard() {
  const found = foundFunctions();
  const totalHeading = comparing ? [] : [['Total', 'figure']];
  return card(comparing || !SAMPLED ? 'Functions' : 'Hottest functions', longTable(
    [...figureHeadings('Self'), ...totalHeading, ['Function'], ['Module', 'narrow']],
    rankedBy((side) => side.functionSelf).filter((fn) => found?.[fn] ?? true), 8,
    (fn) => row(...figureCells((side) => side.functionSelf[fn]),
                !comparing && coresCell(weights.now.functionTotal[fn]), cell(functionLink(fn)),
                moduleCell(homeOf(fn)))));
}

function tasksCard() {
  const interrupts = new Float64Array(data.tasks.length);
  eachCell(weights.now.chosen, (each) => {
    if (!inInterrupt(each)) return;
    interrupts[data.cellTasks[each]] += data.cellAmounts[each] * weights.now.scale;
  });
  const showsInterrupts = !comparing && SAMPLED;
  const headings = [...(showsInterrupts ? [['Interrupts', 'figure']] : []),
                    ...(comparing ? [['Process']] : [['Thread'], ['Process', 'narrow']])];
  return card(comparing ? 'Processes' : 'Threads', longTable(
    [...figureHeadings('Time'), ...headings], rankedBy((side) => side.tasks), 8,
    (task) => row(...figureCells((side) => side.tasks[task]),
                  showsInterrupts && coresCell(interrupts[task]),
                  cell(chooser('task', task, taskName(task))),
                  !comparing && make('td', {class: 'faint'}, data.tasks[task].process))));
}

function contextsCard() {
  const meanings = ['a process in its own code', 'a process in the kernel', 'a kernel thread',
                    'a soft interrupt', 'a device or timer interrupt', 'inside a KVM guest'];
  return card('Contexts', longTable(
    [...figureHeadings('Time'), ['Context', 'narrow'], ['Meaning']],
    rankedBy((side) => side.contexts), CONTEXTS.length,
    (context) => row(...figureCells((side) => side.contexts[context]), cell(CONTEXTS[context]),
                     make('td', {class: 'faint'}, meanings[context]))));
}

function eventsCard() {
  const marks = selectedMarks();
  if (comparing || marks.length === 0) return null;
  return card('Events', longTable(
    [['Time (UTC)', 'narrow'], ['Event', 'narrow'], ['What']], marks, 8,
    (mark) => row(cell(clock(mark.from)),
                  make('td', {class: mark.kind === 'alert' ? 'grew' : ''}, mark.kind),
                  make('td', {title: mark.text}, mark.text))));
}

/** @param {PlainTable} plain */
function plainCard({title, note, columns, rows}) {
  const figures = columns.map((_, i) => rows.every((cells) => /^([<\d]|$)/.test(cells[i] ?? '')));
  const shown = table(columns.map((name, i) => [name, figures[i] ? 'figure' : '']), rows.map(
    (cells) => row(...cells.map((text, i) => make('td', {class: figures[i] ? 'figure' : ''}, text)))));
  shown.className = 'fitted';
  return card(title, make('div', {class: 'scrolls'}, shown),
              remark(`${note} This table is for the whole report, whatever is selected.`));
}

/** @param {HTMLElement} into */
function drawSummary(into) {
  into.append(...findingCards(),
              make('div', {class: 'columns'}, modulesCard(), functionsCard(),
                   workCard('subsystem', 'Kernel time by subsystem', 'Subsystem'),
                   workCard('syscall', 'Kernel time by system call', 'System call'), tasksCard(),
                   data.measure.contexts && contextsCard()),
              eventsCard() ?? '', ...data.tables.map(plainCard));
}

/** @param {Coverage} range */
function limitsOf(range) {
  const missing = (range.to - range.from) / 1000 - range.seconds;
  const sampling = !SAMPLED ? [
    `${countOf(range.samples, data.measure.noun)}: ${range.lost > 0 ? withCommas(range.lost) : 'none'} lost.`,
  ] : [
    `${countOf(range.samples, 'sample')} of ${range.event || 'nothing'} at ${range.frequency} Hz: ` +
      `${range.scoped ? '' : `${withCommas(range.idle)} idle, `}` +
      `${range.lost > 0 ? withCommas(range.lost) : 'none'} lost.`,
    range.unseen > 10 + range.samples / 50 &&
      `The kernel withheld up to ${withCommas(range.unseen)} more.`,
    range.interruptsOff,
    range.leftOut,
  ];
  return [
    ...sampling,
    ...range.bounds,
    missing > 1 && `${duration(missing)} of the range has no data; figures are for the rest.`,
    range.scoped && 'Only one process tree was recorded.',
    range.kernelHidden && 'The kernel hid its addresses, so its code is [unknown].',
    range.steal > 0.02 && `The hypervisor kept ${percent(range.steal)} of a CPU from this machine.`,
    range.dropped.length > 0 && `History this old keeps no ${range.dropped.join(' or ')}.`,
  ].filter(Boolean).join(' ');
}

function drawLimits() {
  const sides = comparing ? ['Before: ', 'After: '] : [''];
  byId('limits').append(
    ...data.coverages.map((range, i) => make('p', {}, sides[i] + limitsOf(range))),
    make('p', {},
         data.dropped.length > 0 &&
           `To keep this file small, ${data.dropped.join(' and ')} are not told apart. `,
         data.measure.time && `100% is ${WHOLE}. `,
         'Self is what falls in the code itself, and total is all with it anywhere on ' +
         'the stack. Charged is a module’s own code and the core kernel work that it asks for.'),
    make('p', {}, `Keys: 1 to ${VIEWS.size} choose a view, / searches, Esc lets go. In the timeline, ` +
                  'the flame graph and the trees, the arrows move and Enter chooses. ',
         `Made by kheat ${data.origin.version ?? ''}.`));
}
