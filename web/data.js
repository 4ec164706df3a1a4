// The page's data, as page_data.cpp writes it. The page's scripts share one scope, and every name
// in the data reaches the page as text, never as markup.

/**
 * Moments are in milliseconds since 1970. For each CPU, or for all as -1, a step has the
 * milliseconds that were sampled, and those of them that were stolen, lost or withheld.
 * @typedef {{from: number, to: number}} Span
 * @typedef {Span & {seconds: number, resolution: number, event: string, frequency: number,
 *   rate: string, rateVaries: boolean,
 *   cpus: number, samples: number, idle: number, lost: number, unseen: number, steal: number,
 *   scoped: boolean, kernelHidden: boolean, dropped: string[], bounds: string[],
 *   leftOut: string, interruptsOff: string, hosts: string, hostCount: number}} Coverage
 * @typedef {{name: string, kind: string, kernel: boolean}} Module
 * @typedef {{pid: number, tid: number, process: string, name: string, host: string}} Task
 * @typedef {{subsystem: string, builtin: number, syscall: string}} Work
 * @typedef {Span & {seconds: number, cpus: Record<string, [number, number]>}} Step
 * @typedef {Span & {kind: string, text: string}} Mark
 * @typedef {{offset: number, text: string, source: string, samples: number, version: number,
 *   skipped: number}} Instruction
 * @typedef {{module: string, kind: string, name: string, note: string,
 *   instructions: Instruction[]}} Listing
 * @typedef {{title: string, note: string, columns: string[], rows: string[][]}} PlainTable
 */

/**
 * Functions, nodes of the call tree and cells are kept as columns. Entry 0 of the modules,
 * functions, tasks and works is "none", and node 0 is above the roots. A cell is the samples that
 * share a node, instruction, task, paying module, work, step, CPU and context; -1 is "not known".
 * Its amount is in microseconds, or else in the measure's own unit.
 * Built-ins are among the modules. `scripts` is by function, with its first line. Only nodes of
 * scripts have lines, and `nodeLines` is empty if none has. `queued` are the functions that stand for
 * time on the run queue. If `windowsRead` is not 0, stacks are estimated from so many of `windows`.
 * @typedef {{title: string, findings: string[], lead: string, filters: string[],
 *   origin: Record<string, string>,
 *   measure: {name: string, noun: string, whole: string, time: boolean, event: boolean,
 *     fillsCpus: boolean, contexts: boolean},
 *   coverages: Coverage[], dropped: string[], modules: Module[], tasks: Task[],
 *   steps: Step[], marks: Mark[], listings: Listing[], tables: PlainTable[],
 *   why: Why | null, works: Work[], events: string[],
 *   history: Span | null, recorded: boolean, version: string, windows: number, windowsRead: number,
 *   functionNames: string[], functionModules: number[], functionBuiltins: number[],
 *   scripts: Record<number, {kind: string, file: string, line: number}>, inlined: number[],
 *   queued: number[], nodeParentDistances: number[], nodeFunctions: number[], nodeLines: number[],
 *   cellNodeIncrements: number[], cellOffsets: number[], cellTasks: number[],
 *   cellPayers: number[], cellWorks: number[], cellSteps: number[], cellCpus: number[],
 *   cellContexts: number[], cellSamples: number[], cellAmounts: number[]}} ReportData
 */

/**
 * What a reader can select by. A column has each cell's number in it, or -1, and for each number the
 * key that the address holds and the title that people see.
 * @typedef {'module' | 'subsystem' | 'syscall' | 'process' | 'thread' | 'cpu' | 'host'} Dimension
 * @typedef {{cells: ArrayLike<number>, keys: string[], titles: string[]}} Column
 * @typedef {ReturnType<typeof reportOf>} Profile
 */

/** @type {Dimension[]} */
const DIMENSIONS = ['module', 'subsystem', 'syscall', 'process', 'thread', 'cpu', 'host'];
const CONTEXTS = ['user', 'syscall', 'kthread', 'softirq', 'hardirq', 'guest'];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Several times quicker than Int32Array.from().
 * @param {number[]} numbers
 * @param {(number: number) => number} convert
 */
const mapped = (numbers, convert) => new Int32Array(numbers).map(convert);

/**
 * Entries of one key become one number, with the title of the heaviest: a thread may be renamed. Entry
 * 0, and those whose key is null, have no number.
 * @template Entry
 * @param {Entry[]} entries
 * @param {number[]} cells each cell's entry
 * @param {number[]} amounts each cell's
 * @param {(entry: Entry) => string | null} keyOf
 * @param {(entry: Entry) => string} [titleOf]
 * @returns {Column}
 */
function columnOf(entries, cells, amounts, keyOf, titleOf) {
  const sums = new Float64Array(entries.length);
  cells.forEach((entry, cell) => {
    sums[entry] += amounts[cell];
  });
  /** @type {Map<string, number>} */
  const known = new Map();
  /** @type {string[]} */
  const titles = [];
  const numbers = new Int32Array(entries.length).fill(-1);
  for (const i of [...entries.keys()].slice(1).sort((a, b) => sums[b] - sums[a])) {
    const key = keyOf(entries[i]);
    if (key === null) continue;
    if (!known.has(key)) known.set(key, titles.push(titleOf?.(entries[i]) ?? key) - 1);
    numbers[i] = known.get(key) ?? -1;
  }
  return {cells: mapped(cells, (entry) => numbers[entry]), keys: [...known.keys()], titles};
}

/** @param {ReportData} json @returns {Record<Dimension, Column>} */
function columnsOf({modules, works, tasks, steps, cellPayers, cellWorks, cellTasks, cellCpus, cellAmounts}) {
  const last = cellCpus.reduce((most, cpu) => Math.max(most, cpu), steps.reduce(
    (most, step) => Math.max(most, ...Object.keys(step.cpus).map(Number)), -1));
  const cpus = Array.from({length: last + 1}, (_, cpu) => String(cpu));
  return {
    // Only a guest's time is charged to no module.
    module: {cells: cellPayers,
             keys: modules.map(({kind, name}, i) => (i === 0 ? 'guest' : `${kind}:${name}`)),
             titles: modules.map(({name}, i) => (i === 0 ? '[guest]' : name))},
    subsystem: columnOf(works, cellWorks, cellAmounts, (work) => work.subsystem),
    syscall: columnOf(works, cellWorks, cellAmounts, (work) => work.syscall),
    process: columnOf(tasks, cellTasks, cellAmounts, (task) => task.process || null),
    thread: columnOf(tasks, cellTasks, cellAmounts, ({pid, tid}) => (tid > 0 ? `${pid}/${tid}` : null),
                     ({name, tid}) => `${name} (${tid})`),
    cpu: {cells: cellCpus, keys: cpus, titles: cpus.map((cpu) => `CPU ${cpu}`)},
    host: columnOf(tasks, cellTasks, cellAmounts, (task) => task.host || null),
  };
}

/**
 * A parent's number is smaller than its children's, and 0 ends a list of children. `outermost` marks
 * the nodes whose function is not also among their callers, so that adding up those counts a
 * recursive stack once.
 * @param {ReportData} json
 */
function treeOf({nodeFunctions, nodeParentDistances, functionNames}) {
  const nodeCount = nodeFunctions.length;
  const [nodeParents, firstChildren, nextSiblings] = [0, 1, 2].map(() => new Int32Array(nodeCount));
  for (let node = nodeCount - 1; node > 0; node--) {
    const parent = node - nodeParentDistances[node];
    nodeParents[node] = parent;
    nextSiblings[node] = firstChildren[parent];
    firstChildren[parent] = node;
  }
  const outermost = new Uint8Array(nodeCount);
  const onPath = new Int32Array(functionNames.length);
  for (let node = firstChildren[0]; node !== 0;) {
    if (onPath[nodeFunctions[node]]++ === 0) outermost[node] = 1;
    if (firstChildren[node] !== 0) {
      node = firstChildren[node];
      continue;
    }
    for (; node !== 0; node = nodeParents[node]) {
      onPath[nodeFunctions[node]]--;
      if (nextSiblings[node] !== 0) break;
    }
    node = nextSiblings[node];
  }
  return {nodeCount, nodeParents, firstChildren, nextSiblings, outermost};
}

/**
 * For each script's file, as few of its path's last parts as tell it from the others.
 * @param {ReportData} json
 */
function shortPathsOf({scripts}) {
  /** @param {string} file */
  const endsOf = (file) => file.split('/').map((_, i, parts) => parts.slice(-i - 1).join('/'));
  const files = [...new Set(Object.values(scripts).map(({file}) => file))];
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const end of files.flatMap(endsOf)) uses.set(end, (uses.get(end) ?? 0) + 1);
  return new Map(files.map((file) => [file, endsOf(file).find((end) => uses.get(end) === 1) ?? file]));
}

/**
 * @param {ReportData} json
 * @param {Dimension[]} applied the parts of the selection that the daemon has filtered by already
 */
function reportOf(json, applied = []) {
  const cellNodes = new Int32Array(json.cellNodeIncrements);
  for (let cell = 1; cell < cellNodes.length; cell++) cellNodes[cell] += cellNodes[cell - 1];
  return {
    ...json,
    ...treeOf(json),
    applied,
    /** A comparison has two steps, before and after. */
    comparing: json.coverages.length === 2,
    coverage: json.coverages[json.coverages.length - 1],
    /** The measure is CPU time, and not something that is traced. */
    sampled: json.measure.name === 'cpu',
    cellNodes,
    /** A built-in's cells are paid for by vmlinux too. */
    cellBuiltins: mapped(json.cellWorks, (work) => json.works[work].builtin),
    columns: columnsOf(json),
    shortPaths: shortPathsOf(json),
    inlinedFunctions: new Set(json.inlined),
    scriptModules: new Set(Object.keys(json.scripts).map((fn) => json.functionModules[Number(fn)])),
  };
}

/**
 * What the views show, and what the timeline shows. In an offline report they are one.
 * @type {Profile}
 */
let data;
/** @type {Profile} */
let overview;

/**
 * A function's built-in, or else its module.
 * @param {number} fn
 */
const homeOf = (fn) => data.functionBuiltins[fn] || data.functionModules[fn];

/** @param {number} node */
function childrenOf(node) {
  const children = [];
  for (let child = data.firstChildren[node]; child !== 0; child = data.nextSiblings[child]) {
    children.push(child);
  }
  return children;
}

/**
 * A node's function and line as one number. Without a line, that is the function's own.
 * @param {number} node
 */
const placeOf = (node) =>
  data.nodeFunctions[node] + (data.nodeLines[node] ?? 0) * data.functionNames.length;
/** @param {number} place */
const functionAt = (place) => place % data.functionNames.length;

/**
 * What a function, or a line of it, is called in any data: as `kheat annotate` takes it.
 * @param {number} place
 */
function keyOfPlace(place) {
  const fn = functionAt(place);
  if (data.scripts[fn]?.file) return titleOf(place, true);
  return `${data.columns.module.keys[data.functionModules[fn]]}:${titleOf(place)}`;
}

/**
 * Undefined if the data lacks it.
 * @param {string | null} key
 */
function functionWithKey(key) {
  const fn = data.functionNames.findIndex((name, i) => i > 0 && key?.includes(name) && keyOfPlace(i) === key);
  return fn < 0 ? undefined : fn;
}

/**
 * It stands for the functions of a module that history found too light to keep.
 * @param {number} fn
 */
const isFolded = (fn) => data.functionNames[fn] === '[other]';

/** @param {Module} module */
const isLoadable = ({kind}) => ['module', 'bpf', 'trampoline'].includes(kind);

/** @param {Module} module */
const isBuiltin = ({kind}) => kind === 'builtin';

/**
 * In an interrupt, a cell's task is only a bystander.
 * @param {number} cell
 */
const inInterrupt = (cell) => CONTEXTS[data.cellContexts[cell]].endsWith('irq');
