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
 * functions and tasks is "none", and node 0 is above the roots. A cell is the samples that share a
 * node, instruction, task, paying module, step, CPU and context; -1 is "not known".
 * @typedef {{title: string, findings: string[], filters: string[], origin: Record<string, string>,
 *   measure: {name: string, noun: string, whole: string, contexts: boolean},
 *   coverages: Coverage[], dropped: string[], modules: Module[], tasks: Task[],
 *   steps: Step[], marks: Mark[], listings: Listing[], tables: PlainTable[],
 *   functionNames: string[], functionModules: number[],
 *   nodeParentDistances: number[], nodeFunctions: number[],
 *   cellNodeIncrements: number[], cellOffsets: number[], cellTasks: number[],
 *   cellPayers: number[], cellSteps: number[], cellCpus: number[], cellContexts: number[],
 *   cellSamples: number[], cellMicroseconds: number[]}} ReportData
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

/** @param {number} module */
const isLoadable = (module) => ['module', 'bpf', 'trampoline'].includes(data.modules[module].kind);

/**
 * In an interrupt, a cell's task is only a bystander.
 * @param {number} cell
 */
const inInterrupt = (cell) => CONTEXTS[data.cellContexts[cell]].endsWith('irq');
