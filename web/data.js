// The report's data, as page_data.cpp writes it. The page's scripts share one scope, and every
// name in the data reaches the page as text, never as markup.

/**
 * Moments are in milliseconds since 1970. A step has the milliseconds for which each CPU was
 * sampled, and those of them that were stolen, lost or withheld.
 * @typedef {{from: number, to: number, seconds: number, event: string, frequency: number,
 *   cpus: number, samples: number, idle: number, lost: number, unseen: number, steal: number,
 *   scoped: boolean, kernelHidden: boolean, dropped: string[], bounds: string[],
 *   leftOut: string, interruptsOff: string}} Coverage
 * @typedef {{name: string, kind: string, kernel: boolean}} Module
 * @typedef {{pid: number, tid: number, process: string, name: string}} Task
 * @typedef {{subsystem: string, builtin: number, syscall: string}} Work
 * @typedef {{from: number, to: number, seconds: number, cpus: Record<string, number>,
 *   unknown: Record<string, number>}} Step
 * @typedef {{from: number, to: number, kind: string, text: string}} Mark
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
 * scripts have lines, and `nodeLines` is empty if none has.
 * @typedef {{title: string, findings: string[], filters: string[], origin: Record<string, string>,
 *   measure: {name: string, noun: string, whole: string, time: boolean, event: boolean,
 *     contexts: boolean},
 *   coverages: Coverage[], dropped: string[], modules: Module[], tasks: Task[],
 *   steps: Step[], marks: Mark[], listings: Listing[], tables: PlainTable[],
 *   why: Why | null, works: Work[],
 *   functionNames: string[], functionModules: number[], functionBuiltins: number[],
 *   scripts: Record<number, {kind: string, file: string, line: number}>, inlined: number[],
 *   nodeParentDistances: number[], nodeFunctions: number[], nodeLines: number[],
 *   cellNodeIncrements: number[], cellOffsets: number[], cellTasks: number[],
 *   cellPayers: number[], cellWorks: number[], cellSteps: number[], cellCpus: number[],
 *   cellContexts: number[], cellSamples: number[], cellAmounts: number[]}} ReportData
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {ReportData} */
const data = JSON.parse(byId('data').textContent ?? '');

const CONTEXTS = ['user', 'syscall', 'kthread', 'softirq', 'hardirq', 'guest'];

/** A comparison has two steps, before and after, in place of a timeline. */
const comparing = data.coverages.length === 2;
const coverage = data.coverages[data.coverages.length - 1];

const cellCount = data.cellSamples.length;
const cellNodes = new Int32Array(data.cellNodeIncrements);
for (let cell = 1; cell < cellCount; cell++) cellNodes[cell] += cellNodes[cell - 1];

/**
 * The names in one field of the works, and each cell's number among them: -1 if it has no work.
 * @param {'subsystem' | 'syscall'} field
 */
function workColumn(field) {
  const names = [...new Set(data.works.slice(1).map((work) => work[field]))];
  const numbers = data.works.map((work, i) => (i === 0 ? -1 : names.indexOf(work[field])));
  return {names, cells: data.cellWorks.map((work) => numbers[work])};
}
const subsystems = workColumn('subsystem');
const syscalls = workColumn('syscall');
/** A built-in's cells are paid for by vmlinux too. */
const cellBuiltins = data.cellWorks.map((work) => data.works[work].builtin);

/**
 * A function's built-in, or else its module.
 * @param {number} fn
 */
const homeOf = (fn) => data.functionBuiltins[fn] || data.functionModules[fn];

// A parent's number is smaller than its children's. 0 ends a list of children.
const nodeCount = data.nodeFunctions.length;
const nodeParents = new Int32Array(nodeCount);
const firstChildren = new Int32Array(nodeCount);
const nextSiblings = new Int32Array(nodeCount);
for (let node = nodeCount - 1; node > 0; node--) {
  const parent = node - data.nodeParentDistances[node];
  nodeParents[node] = parent;
  nextSiblings[node] = firstChildren[parent];
  firstChildren[parent] = node;
}

/** @param {number} node */
function childrenOf(node) {
  const children = [];
  for (let child = firstChildren[node]; child !== 0; child = nextSiblings[child]) {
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

/** @param {number} module */
const isLoadable = (module) => ['module', 'bpf', 'trampoline'].includes(data.modules[module].kind);

/** @param {number} module */
const isBuiltin = (module) => data.modules[module].kind === 'builtin';

/**
 * In an interrupt, a cell's task is only a bystander.
 * @param {number} cell
 */
const inInterrupt = (cell) => CONTEXTS[data.cellContexts[cell]].endsWith('irq');
