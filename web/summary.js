// The summary: each finding in full, and what costs most by each dimension.

function modulesCard() {
  const selfHeading = data.comparing ? [] : [['Self', 'figure']];
  const builtins = rankedBy((side) => side.builtins);
  const modules = rankedBy((side) => side.by.module).flatMap(
    (module) => (data.modules[module].kind === 'vmlinux' ? [module, ...builtins] : [module]));
  return tableCard(
    'Modules and programs', [...figureHeadings('Charged'), ...selfHeading, ['Name'], ['Kind', 'narrow']],
    modules, 8 + Math.min(builtins.length, 8),
    (module) => row(...figureCells((side) => side.by.module[module] + side.builtins[module]),
                    !data.comparing && coresCell(weights.now.moduleSelf[module]),
                    make('td', {class: isBuiltin(data.modules[module]) ? 'part' : ''},
                         swatch(modulePaint(module)), chooser('module', module)),
                    make('td', {class: 'faint'}, kindName(module))));
}

/** What the figures of a table are, as the title of their column. */
const costHeadings = () => figureHeadings(data.measure.time ? 'Time' : 'Rate');

/**
 * @param {'subsystem' | 'syscall'} dimension
 * @param {string} heading
 */
function workCard(dimension, heading) {
  // Samples that an earlier release stored have no subsystem.
  if (data.columns[dimension].keys.every((name) => name === '[unknown]' || name === '')) return null;
  return tableCard(
    `${data.sampled ? 'Kernel time by' : 'By'} ${heading.toLowerCase()}`, [...costHeadings(), [heading]],
    rankedBy((side) => side.by[dimension]), 8,
    (key) => row(...figureCells((side) => side.by[dimension][key]), cell(chooser(dimension, key))));
}

function functionsCard() {
  const found = foundFunctions();
  const totalHeading = data.comparing ? [] : [['Total', 'figure']];
  // Every wait ends in the scheduler, so its last function says nothing.
  const byTotal = data.measure.name === 'waits';
  /** @param {Weights} side */
  const column = (side) => (byTotal ? side.functionTotal : side.functionSelf);
  const functions = rankedBy(column).filter((fn) => found?.[fn] ?? true);
  const shown = tableCard(
    data.sampled && !data.comparing ? 'Hottest functions' : `Functions, by ${byTotal ? 'total' : 'self'}`,
    [...figureHeadings(byTotal ? 'Total' : 'Self'), ...(byTotal ? [] : totalHeading), ['Function'],
     ['Module', 'narrow']],
    functions.filter((fn) => !isFolded(fn)), 8,
    (fn) => row(...figureCells((side) => column(side)[fn]),
                !data.comparing && !byTotal && coresCell(weights.now.functionTotal[fn]),
                cell(functionLink(fn)), moduleCell(homeOf(fn))));
  const folded = functions.filter(isFolded).reduce((sum, fn) => sum + weights.now.functionSelf[fn], 0);
  if (folded > 0) shown.append(remark(`${cost(folded)} more is in [other]: functions too light for history to keep.`));
  return shown;
}

function hostsCard() {
  if (data.columns.host.keys.length === 0) return null;
  return tableCard('Hosts', [...costHeadings(), ['Host']], rankedBy((side) => side.by.host), 8,
                   (key) => row(...figureCells((side) => side.by.host[key]), cell(chooser('host', key))));
}

/** @param {'process' | 'thread'} dimension */
function tasksCard(dimension) {
  const {cells, keys} = data.columns[dimension];
  if (keys.length === 0) return null;
  const interrupts = new Float64Array(keys.length);
  /** @type {string[]} */
  const processes = [];
  weights.now.eachCell((each, cores) => {
    if (inInterrupt(each)) interrupts[cells[each]] += cores;
    const {name, process, tid} = data.tasks[data.cellTasks[each]];
    if (data.columns.thread.titles[cells[each]] === `${name} (${tid})`) processes[cells[each]] = process;
  });
  const showsInterrupts = !data.comparing && data.sampled;
  const ofThreads = dimension === 'thread';
  return tableCard(
    ofThreads ? 'Threads' : 'Processes, by name',
    [...costHeadings(), ...(showsInterrupts ? [['Interrupts', 'figure']] : []),
     ...(ofThreads ? [['Thread'], ['Process', 'narrow']] : [['Process']])],
    rankedBy((side) => side.by[dimension]), 8,
    (key) => row(...figureCells((side) => side.by[dimension][key]),
                 showsInterrupts && coresCell(interrupts[key]), cell(chooser(dimension, key)),
                 ofThreads && make('td', {class: 'faint'}, processes[key])));
}

function contextsCard() {
  const meanings = ['a process in its own code', 'a process in the kernel', 'a kernel thread',
                    'a soft interrupt', 'a device or timer interrupt', 'inside a KVM guest'];
  return tableCard(
    'Contexts', [...costHeadings(), ['Context', 'narrow'], ['Meaning']],
    rankedBy((side) => side.contexts), CONTEXTS.length,
    (context) => row(...figureCells((side) => side.contexts[context]), cell(CONTEXTS[context]),
                     make('td', {class: 'faint'}, meanings[context])));
}

function eventsCard() {
  const marks = selectedMarks();
  if (data.comparing || marks.length === 0) return null;
  return tableCard(
    'Events', [['Time (UTC)', 'narrow'], ['Event', 'narrow'], ['What']], marks, 8,
    (mark) => row(cell(button({class: 'link', title: 'Show its time'}, () => source.goTo(mark, {}),
                              clock(mark.from))),
                  make('td', {class: mark.kind === 'alert' ? 'grew' : ''}, mark.kind),
                  make('td', {title: mark.text}, mark.text)));
}

/** @param {PlainTable} plain */
function plainCard({title, note, columns, rows}) {
  const figures = columns.map((_, i) => rows.every((cells) => /^([<\d]|$)/.test(cells[i] ?? '')));
  const shown = table(columns.map((name, i) => [name, figures[i] ? 'figure' : '']), rows.map(
    (cells) => row(...cells.map((text, i) => make('td', {class: figures[i] ? 'figure' : ''}, text)))));
  shown.className = 'fitted';
  return card(title, make('div', {class: 'scrolls'}, shown),
              remark(isWholeShown() ? note : `${note} This table is for the whole report, whatever is selected.`));
}

/** @param {HTMLElement} into */
function drawSummary(into) {
  const traces = data.tables.map(plainCard);
  into.append(...findingCards(), ...(data.sampled ? [] : traces),
              make('div', {class: 'columns'}, modulesCard(), functionsCard(),
                   workCard('subsystem', 'Subsystem'), workCard('syscall', 'System call'),
                   hostsCard(), tasksCard('process'), tasksCard('thread'),
                   data.measure.contexts && contextsCard(), eventsCard()),
              ...(data.sampled ? traces : []));
}
